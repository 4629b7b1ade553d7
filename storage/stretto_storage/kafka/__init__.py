"""The change log on Kafka. The driver is loaded only with `kafka.log`."""
