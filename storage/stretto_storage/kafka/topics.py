"""Workflows' own topics, on the one Kafka cluster that the operator has named for them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase

from confluent_kafka import KafkaError, KafkaException, Producer

from stretto_model.limits import KAFKA_SEND_SECONDS
from stretto_storage.kafka.clients import Receiver, receiver, unavailable
from stretto_storage.kafka.settings import TopicSettings
from stretto_storage.ports.topics import Received, Subscription

_RECEIVED_AT_ONCE = 100
_FIRST_LOOK_SECONDS = 0.002
_LAST_LOOK_SECONDS = 0.1


class KafkaTopics:
    def __init__(self, settings: TopicSettings, reserved: Collection[str] = ()) -> None:
        """No pattern opens a `reserved` topic."""
        self._settings = settings
        self._reserved = reserved
        self.brokers: Sequence[str] = settings.brokers
        self.namespaces: Collection[str] = settings.topics.keys()
        self._producer = Producer(
            {
                **settings.client_options(),
                "acks": "all",
                "linger.ms": 0,
                "delivery.timeout.ms": KAFKA_SEND_SECONDS * 1000,
                # A key goes where Java's clients would send it.
                "partitioner": "murmur2_random",
            }
        )

    def allows(self, namespace: str, topic: str) -> bool:
        if topic in self._reserved or topic.startswith("__"):
            return False
        return any(fnmatchcase(topic, each) for each in self._settings.topics.get(namespace, ()))

    async def send(self, topic: str, key: bytes, value: bytes, headers: Mapping[str, str]) -> None:
        reports: list[KafkaError | None] = []
        try:
            self._producer.produce(
                topic, value, key, headers={**headers}, on_delivery=lambda e, _: reports.append(e)
            )
        except (BufferError, KafkaException) as error:
            raise unavailable(error) from error
        # The driver reports only when asked, and a thread for each waiting task would be too many.
        pause = _FIRST_LOOK_SECONDS
        while not reports:
            await asyncio.sleep(pause)
            self._producer.poll(0)
            pause = min(2 * pause, _LAST_LOOK_SECONDS)
        if reports[0]:
            raise unavailable(reports[0])

    @asynccontextmanager
    async def subscribe(self, namespace: str, topic: str) -> AsyncIterator[Subscription]:
        # The topic may be made after its handler.
        options = self._settings.client_options() | {"topic.metadata.refresh.interval.ms": 5000}
        async with receiver(options, f"{self._settings.group}/{namespace}/{topic}") as source:
            await source.subscribe([topic])
            yield _Subscription(source)


class _Subscription:
    def __init__(self, source: Receiver) -> None:
        self._source = source
        self.done = source.done

    async def receive(self) -> list[Received]:
        # The time tells it from a message of an earlier topic with the same name.
        return [
            Received(
                f"{m.topic()}/{m.partition()}/{m.offset()}/{m.timestamp()[1]}", m.value() or b""
            )
            for m in await self._source.receive(_RECEIVED_AT_ONCE)
        ]
