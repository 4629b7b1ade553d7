"""Kafka: the change log, and workflows' own topics. Only `settings` works without the driver."""
