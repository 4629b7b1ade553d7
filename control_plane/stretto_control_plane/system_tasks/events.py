"""EVENT: runs the handlers that listen to its queue, or sends its message to a Kafka topic.

The task stays open until they have acted, so no event is lost, and each action's request id comes
from the task's, so none counts twice.
"""

from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import Any

import msgspec
from async_lru import alru_cache

from stretto_blueprint.external import run_script
from stretto_blueprint.long_paths import LongPaths
from stretto_control_plane.dispatch.deliveries import Delivery
from stretto_control_plane.runs.commands import Commands
from stretto_control_plane.runs.logs import Logs
from stretto_control_plane.runs.queries import Queries
from stretto_control_plane.runs.starts import StartRequest, Starts
from stretto_control_plane.runs.updates import Update, Updates
from stretto_control_plane.system_tasks.kafka import MESSAGE_ID, Kafka
from stretto_control_plane.system_tasks.results import SystemResult
from stretto_model import payloads
from stretto_model.arguments import with_ids_as_text
from stretto_model.definition import event_handlers
from stretto_model.definition.definitions import (
    KAFKA_PREFIX,
    VALUE_PARAM,
    Count,
    language_of,
    refusal_of_event,
)
from stretto_model.definition.event_handlers import EventHandler, read_handler
from stretto_model.errors import InvalidArgument, StrettoError, Unavailable
from stretto_model.expressions import pacing
from stretto_model.expressions.templates import Template
from stretto_model.limits import MAX_PAGE_SIZE
from stretto_model.payloads import JsonObject, is_true
from stretto_model.run.keys import RunKey, run_key
from stretto_model.run.records import LogLine
from stretto_model.run.statuses import TaskStatus
from stretto_model.run.steps import NeedScript
from stretto_model.run.trees import lineage_below, root_of
from stretto_sandbox import Sandbox
from stretto_storage.ports import Catalog, DefinitionKind


class _Arguments(msgspec.Struct, rename="camel"):
    """The arguments of an event handler's action, of any kind."""

    name: str = ""
    version: Count | None = None
    input: JsonObject = {}
    correlation_id: str = ""
    task_to_domain: dict[str, str] = {}
    workflow_id: str = ""
    task_ref_name: str = ""
    task_id: str = ""
    output: JsonObject = {}
    reason_for_incompletion: str = ""
    termination_reason: str = ""


class _Event(msgspec.Struct):
    namespace: str
    queue: str
    # The EVENT task's, or the Kafka message's.
    id: str
    message: JsonObject
    # The run whose EVENT task it is.
    source: RunKey | None = None

    @property
    def marks(self) -> JsonObject:
        return {"conductor.event.messageId": self.id, "conductor.event.name": self.queue}


class Events:
    def __init__(
        self,
        catalog: Catalog,
        sandbox: Sandbox,
        starts: Starts,
        queries: Queries,
        commands: Commands,
        updates: Updates,
        logs: Logs,
        kafka: Kafka,
    ) -> None:
        self._catalog = catalog
        self._sandbox = sandbox
        self._starts = starts
        self._queries = queries
        self._commands = commands
        self._updates = updates
        self._logs = logs
        self._kafka = kafka
        self._long_paths = LongPaths()
        self._handlers = alru_cache(maxsize=256)(self._read_handlers)

    async def publish(self, delivery: Delivery, inputs: JsonObject) -> SystemResult:
        task, namespace = delivery.row.task, delivery.address.run.namespace
        sink = str(inputs.get("sink"))
        if refusal := refusal_of_event(sink):
            return SystemResult(TaskStatus.FAILED, {}, refusal)
        event_id = delivery.address.id
        if sink.startswith(KAFKA_PREFIX):
            topic, message = sink.removeprefix(KAFKA_PREFIX), inputs | {"event_produced": sink}
            key = delivery.address.run.id.encode()
            await self._kafka.send(namespace, topic, key, message, {MESSAGE_ID: event_id})
            return SystemResult(TaskStatus.COMPLETED, message)
        queue = f"conductor:{task.workflow_name}:{sink.partition(':')[2] or task.display_ref}"
        message = inputs | {"event_produced": queue}
        lines = await self.handle(namespace, queue, event_id, message, delivery.address.run)
        await self._logs.append(namespace, [(event_id, LogLine(0, line)) for line in lines])
        return SystemResult(TaskStatus.COMPLETED, message)

    async def handle(
        self,
        namespace: str,
        queue: str,
        event_id: str,
        message: JsonObject,
        source: RunKey | None = None,
    ) -> list[str]:
        """Gives what each handler did."""
        event = _Event(namespace, queue, event_id, message, source)
        handlers = await self._handlers(namespace, await self._catalog.revision(namespace))
        return [line for each in handlers.get(queue, ()) for line in await self._run(each, event)]

    async def topics_heard(self, namespace: str) -> list[str]:
        """The topics that have an active handler and that the namespace may use, by name."""
        queues = await self._handlers(namespace, await self._catalog.revision(namespace))
        topics = (q.removeprefix(KAFKA_PREFIX) for q in queues if q.startswith(KAFKA_PREFIX))
        return sorted(topic for topic in topics if not self._kafka.refusal(namespace, topic))

    async def _read_handlers(self, namespace: str, _revision: str) -> dict[str, list[EventHandler]]:
        by_queue: dict[str, list[EventHandler]] = {}
        after = ("", 0)
        while page := await self._catalog.page(
            namespace, DefinitionKind.EVENT_HANDLERS, after, MAX_PAGE_SIZE
        ):
            names, after = [name for name, _ in page], page[-1]
            sources = await self._catalog.get_each(namespace, DefinitionKind.EVENT_HANDLERS, names)
            for source in sources.values():
                if (handler := read_handler(payloads.decode(source))).active:
                    by_queue.setdefault(handler.event, []).append(handler)
        return by_queue

    async def _run(self, handler: EventHandler, event: _Event) -> list[str]:
        """Gives what happened, for the task's log. A handler's fault does not fail the task."""
        try:
            if not await self._applies(handler, event):
                return [f"Handler {handler.name!r} was skipped: its condition is false."]
        except InvalidArgument as error:
            return [f"Handler {handler.name!r} failed: {error}"]
        lines = []
        for number, action in enumerate(handler.actions):
            request_id = blake2b(f"{event.id}/{number}/{handler.name}".encode(), digest_size=16)
            try:
                outcome = await self._act(action, event, request_id.hexdigest())
            except Unavailable:
                raise
            except (StrettoError, msgspec.ValidationError) as error:
                outcome = f"failed: {error}"
            lines.append(f"Handler {handler.name!r}, {action['action']}: {outcome}")
        return lines

    async def _applies(self, handler: EventHandler, event: _Event) -> bool:
        if not handler.condition:
            return True
        message = _expanded(event.message)
        if handler.evaluator_type == VALUE_PARAM:
            return is_true(message.get(handler.condition))
        language = language_of(handler.evaluator_type)
        need = NeedScript(language, handler.condition, payloads.encode(message))
        answer = await run_script(self._sandbox, f"{event.namespace}/{handler.name}", need)
        if answer.error:
            raise InvalidArgument(answer.error)
        return is_true(payloads.decode(answer.value))

    async def _act(self, action: JsonObject, event: _Event, request_id: str) -> str:
        kind = action["action"]
        message = _expanded(event.message) if action.get("expandInlineJSON") else event.message
        fill = partial(Template(action[kind]).fill_from, message)
        try:
            filled = fill(pacing.quick())
        except pacing.TooLong:
            filled = (await self._long_paths.run(f"{event.namespace}/{event.queue}", fill)).result()
        given = {key: value for key, value in filled.items() if value is not None}
        if kind == event_handlers.START_WORKFLOW and not given.get("taskToDomain"):
            given["taskToDomain"] = event.message.get("taskToDomain") or {}
        arguments = msgspec.convert(with_ids_as_text(given), _Arguments, strict=False)
        if kind == event_handlers.START_WORKFLOW:
            request = StartRequest(
                arguments.name,
                arguments.version or None,
                payloads.encode(arguments.input | event.marks),
                request_id,
                correlation_id=arguments.correlation_id,
                task_to_domain=arguments.task_to_domain,
            )
            if source := event.source:
                run = await self._queries.record(source)
                request.root_id = root_of(source.id, run)
                request.lineage = lineage_below(source.id, run, waits=False)
                request.masked_fields = run.masked_fields
            key, _ = await self._starts.start_for_a_run(event.namespace, request)
            return f"started {key.id}"
        if kind == event_handlers.TERMINATE_WORKFLOW:
            key = run_key(event.namespace, arguments.workflow_id)
            await self._commands.terminate(key, request_id, arguments.termination_reason)
            return f"terminated {key.id}"
        status = TaskStatus.COMPLETED if kind == event_handlers.COMPLETE_TASK else TaskStatus.FAILED
        target = {name: filled.get(name) for name in ("workflowId", "taskId", "taskRefName")}
        output = payloads.encode(arguments.output | target | event.marks)
        update = Update(status, output, arguments.reason_for_incompletion, request_id)
        return await self._end_task(event.namespace, arguments, update)

    async def _end_task(self, namespace: str, arguments: _Arguments, update: Update) -> str:
        if arguments.task_id:
            await self._updates.by_id(namespace, arguments.task_id, update)
            return f"ended {arguments.task_id}"
        if not arguments.task_ref_name:
            raise InvalidArgument("It needs a taskId, or a workflowId and a taskRefName.")
        key = run_key(namespace, arguments.workflow_id)
        task_id = await self._updates.signal(key, update, arguments.task_ref_name)
        return (
            f"ended {task_id}" if task_id else f"kept for {arguments.task_ref_name!r} in {key.id}"
        )


def _expanded(value: Any) -> Any:
    """Parses the JSON that strings hold."""
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(InvalidArgument):
            return payloads.parse_document(value.encode(), "")
    return value
