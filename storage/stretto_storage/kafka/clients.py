"""The driver's producer and consumer, whose calls block, each in a thread of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from stretto_model.errors import Unavailable

T = TypeVar("T")

_POLL_SECONDS = 0.25
_SENT_AT_ONCE = 5_000
_SEND_SECONDS = 10


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


def unavailable(cause: object) -> Unavailable:
    error = cause.args[0] if isinstance(cause, KafkaException) else cause
    return Unavailable(f"Kafka failed: {error.str() if isinstance(error, KafkaError) else error}")


class Sender:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._producer = Producer(
            {
                **options,
                "acks": "all",
                "compression.type": "lz4",
                "delivery.timeout.ms": 3000,
                "delivery.report.only.error": True,
            }
        )
        self._thread = ThreadPoolExecutor(1, "kafka-send")

    async def send(self, records: Sequence[Record]) -> None:
        """Returns once every replica in step has them."""
        loop = asyncio.get_running_loop()
        for start in range(0, len(records), _SENT_AT_ONCE):
            some = records[start : start + _SENT_AT_ONCE]
            await loop.run_in_executor(self._thread, self._send, some)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _send(self, records: Sequence[Record]) -> None:
        failures: list[object] = []

        def failed(error: KafkaError | None, _: Message) -> None:
            failures.append(error)

        try:
            for topic, key, value, headers in records:
                self._producer.produce(topic, value, key, headers=[*headers], on_delivery=failed)
        except (BufferError, KafkaException) as error:
            failures.append(error)
        if self._producer.flush(_SEND_SECONDS) or failures:
            raise unavailable(failures[0] if failures else "it did not answer")


class Receiver:
    """A member of a group. Its position moves only past what it has called done."""

    def __init__(self, consumer: Consumer, thread: ThreadPoolExecutor) -> None:
        self._consumer = consumer
        self._thread = thread
        self._next: dict[tuple[str, int], int] = {}

    async def subscribe(self, topics: Sequence[str]) -> None:
        await self._call(lambda: self._consumer.subscribe(list(topics)))

    async def receive(self, most: int) -> list[Message]:
        """What has piled up, or nothing after a short wait."""
        return await self._call(lambda: self._receive(most))

    async def done(self) -> None:
        await self._call(self._store_positions)

    def _receive(self, most: int) -> list[Message]:
        if (first := self._consumer.poll(_POLL_SECONDS)) is None:
            return []
        polled = [first, *self._consumer.consume(most - 1, 0)]
        if not (messages := [each for each in polled if not each.error()]):
            raise unavailable(first.error())
        for each in messages:
            self._next[each.topic() or "", each.partition() or 0] = (each.offset() or 0) + 1
        return messages

    def _store_positions(self) -> None:
        for (topic, partition), offset in self._next.items():
            # A partition that has gone to another member is read again by that one.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=[TopicPartition(topic, partition, offset)])
        self._next.clear()

    async def _call(self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, call)
        except KafkaException as error:
            raise unavailable(error) from error


@asynccontextmanager
async def receiver(options: Mapping[str, Any], group: str) -> AsyncIterator[Receiver]:
    consumer = Consumer(
        {
            **options,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 500,
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 1000,
            # It may wait for a backend between two polls, or work through a very large run.
            "max.poll.interval.ms": 3_600_000,
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 50,
            "fetch.wait.max.ms": 500,
        }
    )
    thread = ThreadPoolExecutor(1, "kafka-receive")
    try:
        yield Receiver(consumer, thread)
    finally:
        # Leaving the group hands its partitions on at once.
        await asyncio.wait([asyncio.wrap_future(thread.submit(consumer.close))], timeout=3)
        thread.shutdown(wait=False)
