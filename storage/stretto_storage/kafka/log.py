"""The change log as a topic, keyed by run. Each consumer is a group."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from functools import cached_property

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from msgspec import DecodeError, msgpack, structs

from stretto_model.changes import Change
from stretto_model.errors import StoreRefused
from stretto_storage.codec import encode
from stretto_storage.kafka.clients import Receiver, Record, Sender, receiver, unavailable
from stretto_storage.kafka.settings import KafkaSettings
from stretto_storage.ports.changes import Feed

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FORMAT = "stretto-format"
_HEADERS = ((_FORMAT, b"%d" % FORMAT_VERSION),)
_TASKS_PER_RECORD = 1_000
_TAKEN_AT_ONCE = 5_000
_ASKING_SECONDS = 3
_KEPT_MS = 7 * 24 * 3_600_000

_decode = msgpack.Decoder(Change).decode


class KafkaChangeLog:
    def __init__(self, settings: KafkaSettings, sender: Sender) -> None:
        self._settings = settings
        self._sender = sender
        self._set_aside_topic = settings.set_aside_topic
        self._has_topics = False

    async def publish(self, changes: Sequence[Change]) -> None:
        await self.make_topics()
        topic = self._settings.topic
        await self._sender.send([_record(topic, part) for each in changes for part in _parts(each)])

    @asynccontextmanager
    async def follow(self, consumers: Sequence[str]) -> AsyncIterator[list[Feed]]:
        async with AsyncExitStack() as stack:
            feeds: list[Feed] = []
            for name in consumers:
                group = f"{self._settings.topic}.{name}"
                opening = receiver(self._settings.client_options(), group)
                source = await stack.enter_async_context(opening)
                feeds.append(_Feed(self, source, self._settings.topic, group))
            yield feeds

    async def make_topics(self) -> None:
        """Before any use, or a broker might make one with a single partition."""
        if not self._has_topics:
            await asyncio.to_thread(self._make_topics)
            self._has_topics = True

    async def set_aside(self, key: bytes | None, value: bytes, group: str, cause: str) -> None:
        headers = (("consumer", group.encode()), ("cause", cause[:2000].encode(errors="replace")))
        await self._sender.send([Record(self._set_aside_topic, key, value, headers)])

    def lag(self, group: str) -> int:
        """It blocks."""
        admin, topic, seconds = self._admin, self._settings.topic, _ASKING_SECONDS
        try:
            numbers = admin.list_topics(topic, seconds).topics[topic].partitions
            if not (partitions := [TopicPartition(topic, number) for number in numbers]):
                raise unavailable(f"it has no topic {topic}")
            [asked] = admin.list_consumer_group_offsets(
                [ConsumerGroupTopicPartitions(group, partitions)], request_timeout=seconds
            ).values()
            firsts, ends = (
                admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=seconds)
                for spec in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
            )
            return sum(
                max(ends[at].result().offset - max(at.offset, firsts[at].result().offset), 0)
                for at in asked.result().topic_partitions
            )
        except KafkaException as error:
            raise unavailable(error) from error

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient(dict(self._settings.client_options()))

    def _make_topics(self) -> None:
        settings, config = self._settings, {"retention.ms": str(_KEPT_MS)}
        wanted = {settings.topic: settings.partitions, self._set_aside_topic: 1}
        try:
            # Asking first lets an operator make them, and give Stretto no right to.
            known = self._admin.list_topics(timeout=_ASKING_SECONDS).topics
            for name in wanted.keys() - known.keys():
                topic = NewTopic(name, wanted[name], settings.replicas or -1, config=config)
                failure = self._admin.create_topics([topic], request_timeout=10)[name].exception()
                if failure and failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise failure
        except KafkaException as error:
            raise unavailable(error) from error


class _Feed:
    def __init__(self, log: KafkaChangeLog, source: Receiver, topic: str, group: str) -> None:
        self._log = log
        self._source = source
        self._topic = topic
        self._group = group
        self._subscribed = False
        # Kept across a failure to set one aside, since they would not be received again.
        self._unread: list[Message] = []
        self._changes: list[Change] = []
        self.set_aside_count = 0

    async def take(self) -> list[Change]:
        if not self._subscribed:
            await self._log.make_topics()
            await self._source.subscribe([self._topic])
            self._subscribed = True
        while self._unread or not self._changes:
            self._unread = self._unread or (await self._source.receive(_TAKEN_AT_ONCE))[::-1]
            if self._unread:
                await self._read_all()
                if not self._changes:
                    await self.commit()
        changes, self._changes = self._changes, []
        return changes

    async def commit(self) -> None:
        await self._source.done()

    async def set_aside(self, change: Change, cause: str) -> None:
        _, key, value, _ = _record("", structs.replace(change, tasks=[], whole=True))
        await self._log.set_aside(key, value, self._group, cause)
        self.set_aside_count += 1

    async def lag(self) -> int:
        return await asyncio.to_thread(self._log.lag, self._group)

    async def _read_all(self) -> None:
        while self._unread:
            message = self._unread[-1]
            _check_format(message)
            try:
                self._changes.append(_decode(message.value() or b""))
            except (DecodeError, UnicodeError, RecursionError) as error:
                logger.error("A record of %s was set aside: %s", self._topic, error)
                beginning = (message.value() or b"")[:100_000]
                await self._log.set_aside(None, beginning, self._group, str(error))
                self.set_aside_count += 1
            self._unread.pop()


def _check_format(message: Message) -> None:
    version = dict(message.headers() or ()).get(_FORMAT)
    if isinstance(version, bytes) and version.isdigit() and int(version[:9]) > FORMAT_VERSION:
        raise StoreRefused(
            f"The topic {message.topic()} has records of format {int(version[:9])}, and this "
            f"Stretto reads up to {FORMAT_VERSION}. Upgrade Stretto."
        )


def _parts(change: Change) -> Iterator[Change]:
    keys = change.tasks
    if len(keys) <= _TASKS_PER_RECORD:
        yield change
        return
    for start in range(0, len(keys), _TASKS_PER_RECORD):
        yield structs.replace(change, tasks=keys[start : start + _TASKS_PER_RECORD])


def _record(topic: str, change: Change) -> Record:
    key = f"{change.run.namespace}/{change.run.id}".encode()
    return Record(topic, key, encode(change), _HEADERS)


@contextmanager
def open_kafka(settings: KafkaSettings) -> Iterator[KafkaChangeLog]:
    """It does not wait for a broker."""
    with closing(Sender(settings.client_options())) as sender:
        yield KafkaChangeLog(settings, sender)
