"""Runs task functions for a server."""

import asyncio
import contextvars
import inspect
import logging
import os
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from stretto._client import Client
from stretto._link import Link
from stretto._tasks import Task, TerminalError, current_attempt
from stretto_model import payloads
from stretto_model.clock import now_ms
from stretto_model.errors import InvalidArgument
from stretto_model.limits import (
    MAX_LOG_LINE_LENGTH,
    MAX_LOG_LINES,
    MAX_REASON_LENGTH,
    MAX_WORKER_SLOTS,
)
from stretto_model.messages import queue_name
from stretto_proto.v1 import records_pb2
from stretto_proto.v1 import tasks_pb2 as pb

logger = logging.getLogger("stretto.worker")

DEFAULT_CONCURRENCY = 32
THREAD_NAME = "stretto-task"
_HEARTBEATS_PER_TIMEOUT = 3
_GOODBYE_SECONDS = 5


class _Attempt:
    __slots__ = ("canceled", "delivery", "handler", "heartbeat", "job", "logged")

    def __init__(self, delivery: pb.Delivery, handler: Task[..., Any]) -> None:
        self.delivery = delivery
        self.handler = handler
        self.canceled = False
        self.logged = 0
        self.heartbeat: asyncio.TimerHandle | None = None
        self.job: asyncio.Task[None]

    def cancel(self) -> None:
        # A thread cannot be stopped, so a plain function keeps its slot until it returns.
        if self.handler.is_async and not self.canceled:
            self.job.cancel()
        self.canceled = True


class Worker:
    """Serves tasks inside `async with`, `concurrency` at a time.

    It reconnects and sends heartbeats by itself. On leaving it takes no new tasks, and gives those
    that are running `drain_seconds` to finish. With a `domain` it gets only the tasks routed to it.
    """

    def __init__(
        self,
        client: Client,
        tasks: Iterable[Task[..., Any]],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        worker_id: str | None = None,
        domain: str | None = None,
        drain_seconds: float = 30,
    ) -> None:
        if not 1 <= concurrency <= MAX_WORKER_SLOTS:
            raise InvalidArgument(f"concurrency must be from 1 to {MAX_WORKER_SLOTS:,}.")
        self._handlers = _by_name(tasks)
        # By queue, since the type `blue:encode` shares one with `encode` in the domain `blue`.
        self._by_queue = {
            queue_name(name, domain or ""): each for name, each in self._handlers.items()
        }
        self._concurrency = concurrency
        self._drain_seconds = drain_seconds
        self._threads = ThreadPoolExecutor(concurrency, THREAD_NAME)
        self._attempts: dict[str, _Attempt] = {}
        self._link = Link(
            client,
            worker_id or f"{socket.gethostname()}:{os.getpid()}",
            domain or "",
            running=lambda: {key: each.handler.name for key, each in self._attempts.items()},
            on_response=self._receive,
        )
        self._linking: asyncio.Task[None] | None = None
        self._draining = False

    async def __aenter__(self) -> Self:
        """Returns once connected."""
        if self._linking:
            raise RuntimeError("A Worker runs once. Make another.")
        slots = dict.fromkeys(self._handlers, self._concurrency)
        self._link.grant(pb.Credit(slots=slots, total_slots=self._concurrency))
        self._linking = asyncio.create_task(self._link.run())
        connected = asyncio.create_task(self._link.connected.wait())
        try:
            await asyncio.wait([self._linking, connected], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            self._linking.cancel()
            raise
        finally:
            connected.cancel()
        if self._linking.done():
            self._linking.result()
        return self

    async def serve_forever(self) -> None:
        """Waits until cancelled. Raises if the server turns this worker away."""
        if self._linking is None:
            raise RuntimeError("Call serve_forever() inside `async with`.")
        await asyncio.shield(self._linking)

    async def __aexit__(self, *_: object) -> None:
        assert self._linking is not None
        self._draining = True
        self._link.grant(pb.Credit())
        try:
            if jobs := [attempt.job for attempt in self._attempts.values()]:
                await asyncio.wait(jobs, timeout=self._drain_seconds)
            self._link.leave(self._abandon())
            if self._link.connected.is_set() or self._link.owes_results:
                await asyncio.wait([self._linking], timeout=_GOODBYE_SECONDS)
        finally:
            self._abandon()
            self._linking.cancel()
            self._threads.shutdown(wait=False)
        if self._link.owes_results:
            logger.warning("Some results did not reach the server. Their tasks will time out.")
        await asyncio.wait([self._linking])
        if not self._linking.cancelled():
            self._linking.result()

    def _abandon(self) -> list[str]:
        attempts, self._attempts = self._attempts, {}
        for attempt in attempts.values():
            attempt.canceled = True
            attempt.job.cancel()
        return list(attempts)

    def _receive(self, response: pb.StreamTasksResponse) -> None:
        # What arrives while draining is left alone, and the goodbye hands it back.
        for delivery in () if self._draining else response.deliveries:
            if older := self._attempts.get(delivery.task_id):
                older.cancel()
            queue = queue_name(delivery.task_type, delivery.domain)
            attempt = _Attempt(delivery, self._by_queue[queue])
            self._attempts[delivery.task_id] = attempt
            attempt.job = asyncio.create_task(self._run(attempt))
        for task_id in response.canceled_task_ids:
            if canceled := self._attempts.get(task_id):
                # A job that is cancelled before it starts would never release its slot.
                asyncio.get_running_loop().call_soon(canceled.cancel)

    async def _run(self, attempt: _Attempt) -> None:
        delivery = attempt.delivery
        current_attempt.set((delivery, partial(self._log, attempt)))
        self._beat_later(attempt)
        result = None
        try:
            result = await self._result(attempt)
        finally:
            if attempt.heartbeat:
                attempt.heartbeat.cancel()
            if self._attempts.get(delivery.task_id) is attempt:
                del self._attempts[delivery.task_id]
                if result is None:
                    self._link.release(delivery.task_id)
                else:
                    self._link.report(result, attempt.handler.name)

    async def _result(self, attempt: _Attempt) -> pb.TaskResult | None:
        delivery = attempt.delivery
        result = pb.TaskResult(task_id=delivery.task_id, token=delivery.token)
        try:
            value = await self._call(attempt.handler, payloads.decode(delivery.input_json))
            result.output_json = attempt.handler.output_json(value)
            result.status = records_pb2.TASK_STATUS_COMPLETED
        except TerminalError as error:
            logger.error("%s failed for good: %s", _describe(delivery), error)
            result.status = records_pb2.TASK_STATUS_FAILED_WITH_TERMINAL_ERROR
            result.reason = _sendable(str(error))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if attempt.canceled:
                return None
            logger.exception("%s failed", _describe(delivery))
            result.status = records_pb2.TASK_STATUS_FAILED
            result.reason = _sendable(f"{type(error).__name__}: {error}".removesuffix(": "))
        return result

    async def _call(self, handler: Task[..., Any], inputs: dict[str, Any]) -> object:
        call = partial(handler.function, **handler.arguments(inputs))
        if handler.is_async:
            return await call()
        in_context = partial(contextvars.copy_context().run, _without_stop_iteration, call)
        value = await asyncio.get_running_loop().run_in_executor(self._threads, in_context)
        # A plain decorator around an async function hides that it is one.
        return await value if inspect.isawaitable(value) else value

    def _log(self, attempt: _Attempt, text: str) -> None:
        # The server would drop the rest, and this bounds what piles up while it is away.
        if attempt.logged < MAX_LOG_LINES:
            attempt.logged += 1
            text = _sendable(text, MAX_LOG_LINE_LENGTH)
            line = pb.LogLine(task_id=attempt.delivery.task_id, at_ms=now_ms(), text=text)
            self._link.log(line, attempt.job.get_loop())

    def _beat_later(self, attempt: _Attempt) -> None:
        if timeout := attempt.delivery.response_timeout_seconds:
            delay = timeout / _HEARTBEATS_PER_TIMEOUT
            attempt.heartbeat = asyncio.get_running_loop().call_later(delay, self._beat, attempt)

    def _beat(self, attempt: _Attempt) -> None:
        self._link.beat(attempt.delivery)
        self._beat_later(attempt)


def _by_name(tasks: Iterable[Task[..., Any]]) -> dict[str, Task[..., Any]]:
    handlers: dict[str, Task[..., Any]] = {}
    for each in tasks:
        if not isinstance(each, Task):
            raise InvalidArgument(f"{each!r} is not a task. Decorate it with @task.")
        if handlers.setdefault(each.name, each) is not each:
            raise InvalidArgument(f"Two functions handle the task {each.name!r}. Rename one.")
    if not handlers:
        raise InvalidArgument("A worker needs at least one @task function.")
    return handlers


def _without_stop_iteration(call: partial[object]) -> object:
    try:
        return call()
    except StopIteration as error:
        # A future cannot carry it, and would never finish.
        raise RuntimeError("The task raised StopIteration") from error


def _describe(delivery: pb.Delivery) -> str:
    return f"Attempt {delivery.attempt} of {delivery.ref!r} in {delivery.workflow_id}"


def _sendable(text: str, length: int = MAX_REASON_LENGTH) -> str:
    # File names can put lone surrogates into a message, and protobuf refuses those.
    return text[:length].encode(errors="backslashreplace").decode()
