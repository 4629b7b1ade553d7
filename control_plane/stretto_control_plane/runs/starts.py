"""Starts runs."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import islice

from msgspec import Struct, structs

from stretto_blueprint.services import Services
from stretto_blueprint.slots import last_slot
from stretto_control_plane.admission.overload import Overload
from stretto_control_plane.runs.details import RunDetails
from stretto_control_plane.runs.queries import Queries
from stretto_control_plane.runs.sender import Sender, request_id_or_new
from stretto_control_plane.runs.waits import Waits
from stretto_model import bare_values, payloads
from stretto_model.arguments import check_domains, check_range, check_text
from stretto_model.definition.origin import Origin
from stretto_model.errors import AlreadyExists, Exhausted, NotFound, WrongState
from stretto_model.limits import MAX_PRIORITY
from stretto_model.misspellings import did_you_mean
from stretto_model.run import chains
from stretto_model.run.commands import Idempotency, Start
from stretto_model.run.keys import RunKey, keyed_run_id, run_id_for
from stretto_model.run.records import REJECTION, Lineage, Run
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import BlueprintRef
from stretto_storage.backends import Backends
from stretto_storage.ports.responses import complete
from stretto_telemetry import hooks

_MOST_COMPARED = 100
_MOST_SOURCES = 1_000


class StartRequest(Struct):
    name: str
    version: int | None = None
    input: bytes = payloads.EMPTY
    request_id: str = ""
    idempotency_key: str = ""
    idempotency: Idempotency = Idempotency.RETURN_EXISTING
    correlation_id: str = ""
    priority: int = 0
    task_to_domain: dict[str, str] = {}
    # To run without registering it. Its own name and version count.
    definition: bytes | None = None
    # Given when a run's event leads to the start.
    root_id: str = ""
    lineage: Lineage | None = None
    masked_fields: tuple[str, ...] = ()
    # By name and version: what the caller's code expects to be registered.
    sources: dict[tuple[str, int], Origin] = {}


class Starts:
    def __init__(
        self,
        backends: Backends,
        services: Services,
        sender: Sender,
        queries: Queries,
        waits: Waits,
        overload: Overload,
    ) -> None:
        self._backends = backends
        self._services = services
        self._sender = sender
        self._queries = queries
        self._waits = waits
        self._overload = overload

    async def start(
        self, namespace: str, request: StartRequest, warnings: list[str] | None = None
    ) -> tuple[RunKey, bool]:
        """The run, and whether this request made it. An overloaded server refuses it.

        What the caller should know of its request is added to `warnings`.
        """
        with self._overload.admit(namespace, len(request.input)):
            return await self._start(namespace, request, warnings)

    async def start_for_a_run(self, namespace: str, request: StartRequest) -> tuple[RunKey, bool]:
        """A run that was accepted must not fail for overload, so this one is never refused."""
        return await self._start(namespace, request, None)

    async def _start(
        self, namespace: str, request: StartRequest, warnings: list[str] | None
    ) -> tuple[RunKey, bool]:
        if not bare_values.is_object(request.input):
            request = await self._wrapped(namespace, request)
        request_id, idempotency_key = check_start(request), request.idempotency_key
        key, slot = RunKey(namespace, run_id_for(request_id)), 0
        if idempotency_key:
            slot = await complete(self._backends, key, last_slot(request.name, idempotency_key))
            key = RunKey(namespace, keyed_run_id(request.name, idempotency_key, slot))
        found = await self._resolve(key, request)
        if warnings is not None:
            warnings += _idle_domains(request, found)
        command = _command(request, request_id, found)
        while (answer := await self._sender.send(key, _rooted(command, key))).spent:
            if await self._goes_on(key, request):
                return key, False
            slot += 1
            key = RunKey(namespace, keyed_run_id(request.name, idempotency_key, slot))
        if found.may_be_rejected and answer.took_effect:
            run = await self._waits.until(key, lambda run: not run.queued)
            if run.reason == REJECTION:
                raise Exhausted(f"{REJECTION} Try again later, with a new request id.")
        return key, answer.took_effect

    async def _wrapped(self, namespace: str, request: StartRequest) -> StartRequest:
        """Wraps an input that is no object, if the workflow is a state machine.

        No other takes one.
        """
        with suppress(NotFound):
            if (await self.resolve(namespace, request)).is_machine:
                input = bare_values.wrap_json(request.input, "The workflow's input")
                return structs.replace(request, input=input)
        return request

    async def outcome(self, key: RunKey) -> RunDetails:
        return await self._queries.run(key, with_output=True, wait=True)

    async def resolve(self, namespace: str, request: StartRequest) -> BlueprintRef:
        """What the request would run. Raises if that is missing, or is not the caller's code."""
        found = await self._services.resolver.resolve(
            namespace, request.name, request.version, request.definition
        )
        await self._check_sources(namespace, request, found)
        return found

    async def _goes_on(self, key: RunKey, request: StartRequest) -> bool:
        """Whether a successor has the key that this run has given up. Raises if that is refused."""
        newest, run = await self._waits.newest(key)
        if run is None or (newest == key and not run.successor_id):
            return False
        if request.idempotency is Idempotency.FAIL_ON_RUNNING and chains.is_over(run):
            return False
        if request.idempotency is not Idempotency.RETURN_EXISTING:
            raise AlreadyExists(f"The workflow {newest.id} already has this idempotency key.")
        return True

    async def _resolve(self, key: RunKey, request: StartRequest) -> BlueprintRef:
        try:
            return await self.resolve(key.namespace, request)
        except (NotFound, WrongState):
            # A repeated start still finds its run if the definition has gone or changed meanwhile.
            may_repeat = request.idempotency is not Idempotency.FAIL_ON_RUNNING
            if may_repeat and (run := (await self._queries.records([key]))[key]):
                return BlueprintRef(run.name, run.version, run.blueprint)
            raise

    async def _check_sources(
        self, namespace: str, request: StartRequest, started: BlueprintRef
    ) -> None:
        for (name, version), expected in request.sources.items():
            found = started
            if (name, version) != (started.name, started.version):
                found = await self._services.resolver.resolve(namespace, name, version)
            if found.origin and not found.origin.agrees_with(expected):
                raise WrongState(
                    f"The code of the workflow {name!r} differs from its registered version "
                    f"{version}, which is what would run. Give it a new `version` and register "
                    "it, or replace this version with `overwrite=True` or `stretto register "
                    "--overwrite`. To run what is registered, start it by name."
                )


def check_start(request: StartRequest) -> str:
    """Gives the request id."""
    check_text("The workflow's name", request.name)
    check_text("The idempotency key", request.idempotency_key)
    check_text("The correlation id", request.correlation_id)
    check_range("The priority", request.priority, 0, MAX_PRIORITY)
    check_domains(request.task_to_domain)
    check_range("The number of sources", len(request.sources), 0, _MOST_SOURCES)
    payloads.parse_object(request.input, "The workflow's input")
    return request_id_or_new(request.request_id)


def _idle_domains(request: StartRequest, found: BlueprintRef) -> Iterator[str]:
    if (known := found.task_types) is None:
        return
    for task_type in request.task_to_domain:
        if task_type != "*" and task_type not in known:
            question = did_you_mean(task_type, islice(known, _MOST_COMPARED))
            yield (
                f"The workflow {found.name!r} gives workers no task of the type {task_type!r}, so "
                "its domain has no effect. " + (question or "Use a task's name, and not its ref.")
            )


def _rooted(start: Start, key: RunKey) -> Start:
    if start.run.root_id:
        return start
    return structs.replace(start, run=structs.replace(start.run, root_id=key.id))


def _command(request: StartRequest, request_id: str, found: BlueprintRef) -> Start:
    run = Run(
        found.name,
        found.version,
        found.digest,
        WorkflowStatus.RUNNING,
        request.correlation_id,
        request.priority,
        started_at=0,
        task_to_domain=request.task_to_domain,
        idempotency_key=request.idempotency_key,
        masked_fields=tuple(sorted({*request.masked_fields, *found.masked_fields})),
        traceparent=hooks.traceparent(),
        root_id=request.root_id,
        lineage=request.lineage,
    )
    fingerprint = blake2b(payloads.encode(request.name), digest_size=8)
    fingerprint.update(request.input)
    return Start(request_id, fingerprint.digest(), run, request.input, request.idempotency)
