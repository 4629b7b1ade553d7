"""Starts and steers runs. Each command is a signal, answered once its step is committed."""

import asyncio
from contextlib import suppress
from hashlib import blake2b

from msgspec import Struct

from stretto_control_plane.definitions import Definitions, Frozen
from stretto_control_plane.listeners import Listeners
from stretto_control_plane.queries import Queries, RunDetails
from stretto_model import payloads
from stretto_model.arguments import check_range, check_text
from stretto_model.clock import now_ms
from stretto_model.errors import NotFound, Unavailable, error_from_code
from stretto_model.keys import RunKey, new_id, run_id_for
from stretto_model.limits import MAX_PRIORITY, MAX_REASON_LENGTH
from stretto_model.messages import Answer, Command, Pause, Resume, Signal, Start, Terminate
from stretto_model.records import Run
from stretto_model.statuses import WorkflowStatus
from stretto_storage.ports import SignalQueue

_ANSWER_SECONDS = 15


class StartRequest(Struct):
    name: str
    version: int | None = None
    input: bytes = payloads.EMPTY
    request_id: str = ""
    idempotency_key: str = ""
    fail_if_exists: bool = False
    correlation_id: str = ""
    priority: int = 0


class Commands:
    def __init__(
        self, signals: SignalQueue, listeners: Listeners, definitions: Definitions, queries: Queries
    ) -> None:
        self._signals = signals
        self._listeners = listeners
        self._definitions = definitions
        self._queries = queries

    async def start(self, namespace: str, request: StartRequest) -> tuple[RunKey, bool]:
        """The run, and whether this request made it."""
        key, start = await self._prepare(namespace, request)
        return key, (await self._send(key, start)).created

    async def execute(self, namespace: str, request: StartRequest) -> RunDetails:
        key, _ = await self.start(namespace, request)
        return await self._queries.run(key, with_output=True, wait=True)

    async def pause(self, key: RunKey, request_id: str) -> None:
        await self._send(key, Pause(_request_id(request_id)))

    async def resume(self, key: RunKey, request_id: str) -> None:
        await self._send(key, Resume(_request_id(request_id)))

    async def terminate(self, key: RunKey, request_id: str, reason: str) -> None:
        await self._send(key, Terminate(_request_id(request_id), reason[:MAX_REASON_LENGTH]))
        # A wide run takes further steps to cancel its tasks.
        await self._queries.run(key, wait=True)

    async def _prepare(self, namespace: str, request: StartRequest) -> tuple[RunKey, Start]:
        check_text("The idempotency key", request.idempotency_key)
        check_text("The correlation id", request.correlation_id)
        check_range("The priority", request.priority, 0, MAX_PRIORITY)
        request_id = _request_id(request.request_id)
        payloads.parse_object(request.input, "The workflow's input")
        key = RunKey(namespace, run_id_for(request.name, request_id, request.idempotency_key))
        frozen = await self._freeze(key, request)
        run = Run(
            request.name,
            frozen.version,
            frozen.digest,
            WorkflowStatus.RUNNING,
            request.correlation_id,
            request.priority,
            started_at=0,
        )
        fingerprint = blake2b(payloads.encode(request.name), digest_size=8)
        fingerprint.update(request.input)
        return key, Start(
            request_id, fingerprint.digest(), run, request.input, request.fail_if_exists
        )

    async def _freeze(self, key: RunKey, request: StartRequest) -> Frozen:
        try:
            return await self._definitions.freeze(key.namespace, request.name, request.version)
        except NotFound:
            # A repeated start still finds its run if the definition has gone meanwhile.
            with suppress(NotFound):
                run = (await self._queries.run(key)).run
                return Frozen(run.version, run.blueprint)
            raise

    async def _send(self, key: RunKey, command: Command) -> Answer:
        # Repeats share a subject, so they do not pile up while no evaluator runs.
        digest = command.fingerprint.hex() if isinstance(command, Start) else ""
        subject = f"!{key.namespace}/{key.id}/{type(command).__name__}{digest}/{command.request_id}"
        if not digest:
            await self._queries.run(key)
        answer = None
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                while answer is None:
                    with self._listeners.answer(subject) as pending:
                        await self._signals.send([Signal(key, subject, command=command)])
                        answer = await pending
        except TimeoutError:
            raise Unavailable(
                f"No evaluator answered within {_ANSWER_SECONDS} s. The request may still take "
                "effect; repeat it with the same request id."
            ) from None
        if answer.error_code:
            raise error_from_code(answer.error_code, answer.error_message)
        return answer


def _request_id(given: str) -> str:
    return check_text("The request id", given) or new_id(now_ms())
