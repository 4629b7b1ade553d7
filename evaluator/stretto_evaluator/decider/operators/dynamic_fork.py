"""FORK_JOIN_DYNAMIC: cuts its children into chunks once, then schedules a chunk per step."""

from collections.abc import Iterator

from msgspec import Struct, msgpack

from stretto_evaluator.blueprint import Node
from stretto_evaluator.blueprint.compiler import default_task_def, read_task_def, with_defaults
from stretto_evaluator.blueprint.notes import (
    FanOut,
    chunk_note,
    fan_out_note,
    prefix_note,
    ref_note,
)
from stretto_evaluator.blueprint.view import SLICE
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.header import Enter, Expand
from stretto_evaluator.decider.operators import fork, worker
from stretto_evaluator.decider.operators.fan_out_forms import Child, read_child_node, read_children
from stretto_evaluator.decider.outcomes import conclude
from stretto_evaluator.decider.wiring import encode_payload, resolve
from stretto_model import payloads
from stretto_model.definitions import TaskDef, TaskNode
from stretto_model.errors import InvalidArgument
from stretto_model.keys import Place
from stretto_model.paths import UnsupportedPath
from stretto_model.payloads import EMPTY, JsonObject
from stretto_model.policy import Policy
from stretto_model.records import Outcome
from stretto_model.statuses import TaskStatus, WorkflowStatus
from stretto_model.steps import NeedPause, NeedTaskDefinitions, Reading
from stretto_model.templates import Template

_DESCRIBED_TYPES = 10


class _Chunk(Struct, array_like=True):
    nodes: list[bytes]
    # Each child's ref, position in `nodes` and input.
    children: list[tuple[str, int, bytes]]


class _ChildKind(Struct):
    spec: TaskNode
    policy: Policy
    inputs: JsonObject
    defaults: JsonObject


def enter(draft: Draft, node: Node, place: Place) -> Reading[None]:
    stored = EMPTY
    try:
        inputs = yield from resolve(draft, node.inputs, "Its input")
        stored = encode_payload(inputs, "Its input")
        yield from _plan(draft, node, place, inputs)
    except InvalidArgument as error:
        refusal = Outcome(TaskStatus.FAILED_WITH_TERMINAL_ERROR, draft.now, reason=str(error))
        yield from conclude(draft, fork.add_row(draft, node, place, stored), refusal, fatal=True)
        return
    row = fork.add_row(draft, node, place, stored)
    yield from conclude(draft, row, Outcome(TaskStatus.COMPLETED, draft.now))
    draft.then(Expand(place, 0))


def _plan(draft: Draft, node: Node, place: Place, inputs: JsonObject) -> Reading[None]:
    """Checks every child before any runs, so that a bad list starts no work."""
    children = read_children(node, inputs)
    chunks: list[bytes] = []
    task_types: dict[str, None] = {}
    refs: set[str] = set()
    for batch in _slices(children.each):
        _check_refs(draft, [child.ref for child in batch if child.ref], refs)
        nodes: dict[bytes, int] = {}
        rows = [(each.ref, nodes.setdefault(each.node, len(nodes)), each.input) for each in batch]
        for raw in nodes:
            if len(task_types) < _DESCRIBED_TYPES:
                task_types[_read_node(raw)[0].task_type] = None
        chunks.append(msgpack.encode(_Chunk(list(nodes), rows)))
        if len(batch) < children.count:
            yield NeedPause()

    prefix = ""
    if children.shared_name:
        # Conductor names the children of a run's later dynamic forks after the fork as well.
        after_another = f"_{node.ref}" if draft.header.has_fanned_out else ""
        prefix = f"{after_another}_{children.shared_name}_"
        draft.write_note(prefix_note(prefix), msgpack.encode(place))
    for number, chunk in enumerate(chunks):
        draft.write_note(chunk_note(place, number), chunk)
    fan_out = FanOut(children.count, prefix, list(task_types))
    draft.write_note(fan_out_note(place), msgpack.encode(fan_out))
    draft.header.has_fanned_out = True
    draft.header.total_tasks += children.count


def _slices(children: Iterator[Child]) -> Iterator[list[Child]]:
    least = payloads.BATCH_BYTES // SLICE
    return payloads.batches(children, lambda child: max(len(child.node) + len(child.input), least))


def _check_refs(draft: Draft, refs: list[str], seen: set[str]) -> None:
    for ref in refs:
        if ref in seen or ref in draft.blueprint.by_ref:
            raise InvalidArgument(_taken(ref))
        seen.add(ref)


def _taken(ref: str) -> str:
    return f"The reference name {ref!r} is used twice in this run. Give each task its own."


def expand(draft: Draft, job: Expand) -> Reading[None]:
    place = job.fork
    node = draft.blueprint.nodes[place.node]
    fan_out = yield from draft.fan_out(place)
    assert fan_out is not None and node.next is not None
    tally = yield from draft.tally(place.at(node.next))
    if tally.created == fan_out.size:
        draft.then(Enter(place.at(node.next)))
        return
    draft.then(Expand(place, job.chunk + 1))
    chunk = yield from draft.decoded_note(chunk_note(place, job.chunk), _Chunk)
    assert chunk is not None
    kinds = yield from _kinds(chunk.nodes)
    yield from draft.load_notes([ref_note(ref) for ref, _, _ in chunk.children if ref])
    for ref, kind_number, data in chunk.children:
        if not draft.advancing:
            return
        child = Place(place.node, place.rounds, tally.created)
        if ref:
            if draft.notes[ref_note(ref)]:
                draft.end(WorkflowStatus.FAILED, f"Task {node.ref!r} failed: {_taken(ref)}")
                return
            draft.write_note(ref_note(ref), msgpack.encode(child))
        kind = kinds[kind_number]
        input, error = (yield from _input(draft, kind, child, data)) if kind.inputs else (data, "")
        ref = ref or f"{fan_out.prefix}{tally.created}"
        tally.created += 1
        name, task_type = kind.spec.name, kind.spec.task_type
        yield from worker.schedule(draft, child, ref, name, task_type, kind.policy, input, error)


def _read_node(raw: bytes) -> tuple[TaskNode, TaskDef | None]:
    return read_child_node(payloads.decode(raw) | {"taskReferenceName": "child"}, "")


def _kinds(nodes: list[bytes]) -> Reading[list[_ChildKind]]:
    specs = [_read_node(raw) for raw in nodes]
    stored = yield NeedTaskDefinitions(sorted({spec.name for spec, _ in specs}))
    registered = {name: read_task_def(payloads.decode(raw)) for name, raw in stored.items()}
    kinds = []
    for spec, embedded in specs:
        task_def = embedded or registered.get(spec.name) or default_task_def(spec, dynamic=True)
        source = with_defaults(spec.input_parameters, task_def.input_template)
        kinds.append(_ChildKind(spec, spec.policy(task_def), source, task_def.input_template))
    return kinds


def _input(draft: Draft, kind: _ChildKind, child: Place, data: bytes) -> Reading[tuple[bytes, str]]:
    task_id = draft.task_id(child.key(0, draft.header.generation))
    try:
        template = Template(kind.inputs, _refuse_unsupported)
        inputs = yield from resolve(draft, template, "Its input", task_id)
        given = payloads.decode(data)
        # A null in the data leaves room for the task definition's default.
        filled = {key: inputs[key] for key in kind.defaults if given.get(key) is None}
        merged = with_defaults(inputs | given | filled, kind.defaults)
        return encode_payload(merged, "Its input"), ""
    except InvalidArgument as error:
        return EMPTY, str(error)


def _refuse_unsupported(place: str, error: InvalidArgument) -> None:
    if isinstance(error, UnsupportedPath):
        raise error
