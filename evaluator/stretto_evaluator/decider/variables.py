"""Sets variables. A write costs its own values, and a line for each of the others."""

from collections.abc import Iterator

from msgspec import Raw, json, msgpack, structs

from stretto_blueprint.notes import Variable, value_note
from stretto_blueprint.order import Fate, fate
from stretto_blueprint.variables import decode_variables, shared_variables
from stretto_evaluator.decider.draft import Draft
from stretto_model import payloads
from stretto_model.definition.definitions import TRY
from stretto_model.limits import MAX_VARIABLES_BYTES
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place, place_in
from stretto_model.run.records import Task, TaskRow
from stretto_model.run.steps import Query

_SMALL_BYTES = 256
# Every state replaces its machine's data, and a note of its own would be one more row each time.
_SMALL_STATE_BYTES = 1024

_decode_values = json.Decoder(dict[str, Raw]).decode

Variables = dict[str, Variable]
Snapshot = dict[str, Variable | None]


def find(draft: Draft, name: str, near: Place | None) -> Query[Variable | None]:
    """The variable as a task at `near` sees it, or None if it still has the definition's value."""
    for item in _items_declaring(draft, name, near):
        if variable := (yield from draft.scope(item)).variables.get(name):
            return variable
    return (yield from shared_variables(draft)).get(name)


def all_at(draft: Draft, near: Place | None) -> Query[Variables]:
    variables = dict((yield from shared_variables(draft)))
    for item in reversed(list(draft.items_around(near))):
        variables |= (yield from draft.scope(item)).variables
    return variables


def assign(draft: Draft, task: Task, *, is_repeat: bool = False) -> Query[None]:
    """Sets those in the task's input. It raises before it changes any."""
    values = _decode_values((yield from blob_refs.resolved(task.input)))
    if draft.blueprint.program:
        yield from _set_for_state(draft, task, _variables_from(draft, task, values))
        return
    changes: dict[Place | None, Variables] = {}
    overtaken: list[tuple[str, Variable, Variable]] = []
    for position, (name, value) in enumerate(values.items()):
        if is_repeat and _was_an_items(draft, name, task.place):
            continue
        item = next(_items_declaring(draft, name, task.place), None)
        before = (yield from _holder(draft, item)).get(name)
        variable = Variable(bytes(value), len(value), task.key, task.seq, position)
        # Repeats come in the order of the rows, and a value from a row still to come may not stay.
        is_settled = before and not (is_repeat and before.seq > task.seq)
        if before and is_settled and _is_from_later_work(draft, before, task.place):
            overtaken.append((name, variable, before))
        else:
            changes.setdefault(item, {})[name] = variable
    for item, changed in changes.items():
        after = (yield from _holder(draft, item)) | changed
        sizes = {} if item else {k: len(v) for k, v in draft.blueprint.variables.items()}
        sizes |= {name: variable.size for name, variable in after.items()}
        # As one JSON object, with each name's quotes, colon and comma.
        size = 1 + sum(len(name.encode()) + 4 + size for name, size in sizes.items())
        payloads.check_size(size, "The total of the variables", MAX_VARIABLES_BYTES)
    for item, changed in changes.items():
        (holder := (yield from _holder_to_change(draft, item))).update(changed)
        _move_large_ones_out(draft, holder)
    for name, variable, later in overtaken:
        yield from _keep_for_retry(draft, name, variable, later)


def own_at(draft: Draft, place: Place) -> Query[Variables]:
    """The variables of the innermost item around the place, or else the shared ones."""
    return _holder(draft, _innermost_item(draft, place))


def assign_with(draft: Draft, task: Task, values: bytes) -> Query[bytes]:
    """Sets variables as a state's task ends. It gives what the outcome must keep for a replay."""
    assigned = _variables_from(draft, task, _decode_values(values))
    yield from _set_for_state(draft, task, assigned)
    return msgpack.encode(assigned)


def _variables_from(draft: Draft, task: Task, values: dict[str, Raw]) -> Variables:
    made = {}
    for position, (name, value) in enumerate(values.items()):
        made[name] = variable = Variable(bytes(value), len(value), task.key, task.seq, position)
        if len(value) > _SMALL_STATE_BYTES:
            draft.write_note(value_note(variable), variable.value)
            made[name] = structs.replace(variable, value=b"")
    return made


def _set_for_state(draft: Draft, task: Task, assigned: Variables) -> Query[None]:
    """Sets a state's variables in its innermost item. They have no limit but a payload's."""
    (yield from _holder_to_change(draft, _innermost_item(draft, task.place))).update(assigned)


def _assigned_by(row: TaskRow) -> Variables | None:
    assigned = row.sealed and row.sealed.assigned
    return decode_variables(assigned) if assigned else None


def _innermost_item(draft: Draft, place: Place) -> Place | None:
    depth = place.rounds and draft.blueprint.by_id[place.node].item_depth
    return draft.blueprint.scope_of(place, depth - 1) if depth else None


def repeat(draft: Draft, row: TaskRow) -> Query[None]:
    """Sets a finished task's variables again, unless a retry has put them back."""
    blueprint, place = draft.blueprint, row.task.place
    node = blueprint.by_id.get(place.node)
    for depth, index in enumerate(node.scopes if node else ()):
        if blueprint.nodes[index].type == TRY:
            trial = yield from draft.trial(blueprint.owner_of(place, depth))
            if any(first <= place.rounds[depth] <= last for first, last in trial.undone):
                return
    if not (assigned := _assigned_by(row)):
        yield from assign(draft, row.task, is_repeat=True)
    elif node:
        yield from _set_for_state(draft, row.task, assigned)


def take_back(draft: Draft, row: TaskRow) -> Query[None]:
    """Unsets those that still have this task's values, also where a retry would restore them."""
    task, blueprint = row.task, draft.blueprint
    snapshots = []
    for depth, index in enumerate(blueprint.node(task.place).scopes):
        if blueprint.nodes[index].type == TRY:
            snapshots.append(
                (yield from draft.trial(blueprint.owner_of(task.place, depth))).after_body
            )
    for name in _assigned_by(row) or _decode_values((yield from blob_refs.resolved(task.input))):
        item = next(_items_declaring(draft, name, task.place), None)
        holder = yield from _holder_to_change(draft, item)
        if name in holder and holder[name].seq in (0, task.seq):
            del holder[name]
        held = holder.get(name)
        for kept in snapshots:
            if (variable := kept.get(name)) and variable.seq == task.seq:
                kept[name] = held if held and held.seq < task.seq else None


def put_back(draft: Draft, task: Task) -> Query[None]:
    """Undoes `take_back`, but for those that later work or another branch has set since.

    It checks no size, since clean-up must be able to run.
    """
    values = _decode_values((yield from blob_refs.resolved(task.input)))
    for position, (name, value) in enumerate(values.items()):
        item = next(_items_declaring(draft, name, task.place), None)
        holder = yield from _holder_to_change(draft, item)
        held, ours = (
            holder.get(name),
            Variable(bytes(value), len(value), task.key, task.seq, position),
        )
        if held and _is_from_later_work(draft, held, task.place):
            yield from _keep_for_retry(draft, name, ours, held)
        elif not held or held.seq < task.seq or _is_from_earlier_task(draft, held, task.place):
            holder[name] = ours
            _move_large_ones_out(draft, holder)


def clear(draft: Draft) -> None:
    draft.variables, draft.variables_changed = {}, True


def snapshot(draft: Draft, trial: Place) -> Query[Snapshot]:
    """The variables that a TRY may set, as they are now. A large one is only pointed at."""
    found: Snapshot = {}
    for name in draft.blueprint.assigned.get(draft.blueprint.node(trial).index, ()):
        holder = yield from _holder(draft, next(_items_declaring(draft, name, trial), None))
        found[name] = holder.get(name)
    return found


def renew_snapshot(draft: Draft, trial: Task) -> Query[None]:
    """Mends a TRY's snapshot while variables are set again, so that a retry brings back no value
    that was taken back.
    """
    earlier = (yield from draft.trial(trial.place)).before_body
    for name, variable in earlier.items():
        row = (yield from draft.row(variable.key)) if variable and variable.key else None
        if row and row.sealed and row.sealed.superseded:
            item = next(_items_declaring(draft, name, trial.place), None)
            held = (yield from _holder(draft, item)).get(name)
            earlier[name] = held if held and held.seq < trial.seq else None


def restore(draft: Draft, trial: Place, earlier: Snapshot) -> Query[None]:
    """Puts back the variables of a TRY's snapshot.

    One that another branch has set since is left alone.
    """
    for name, variable in earlier.items():
        item = next(_items_declaring(draft, name, trial), None)
        holder = yield from _holder_to_change(draft, item)
        if name in holder and _was_set_inside(draft, holder[name], trial):
            if variable:
                holder[name] = variable
            else:
                del holder[name]


def _keep_for_retry(draft: Draft, name: str, variable: Variable, later: Variable) -> Query[None]:
    """Keeps a value for each TRY that has since set the variable, in case its body runs again."""
    blueprint, place, setter = draft.blueprint, place_in(variable.key), place_in(later.key)
    for depth, index in enumerate(blueprint.node(setter).scopes):
        owner = blueprint.owner_of(setter, depth)
        if blueprint.nodes[index].type == TRY and not blueprint.is_inside(place, owner):
            earlier = (yield from draft.trial(owner)).before_body
            if not ((held := earlier.get(name)) and _is_from_later_work(draft, held, place)):
                _move_large_ones_out(draft, kept := {name: variable})
                earlier.update(kept)


def _holder(draft: Draft, item: Place | None) -> Query[Variables]:
    return (
        (yield from draft.scope(item)).variables if item else (yield from shared_variables(draft))
    )


def _holder_to_change(draft: Draft, item: Place | None) -> Query[Variables]:
    draft.variables_changed |= item is None
    return _holder(draft, item)


def _items_declaring(draft: Draft, name: str, near: Place | None) -> Iterator[Place]:
    for item in draft.items_around(near):
        if name in draft.blueprint.node(item).call.spec.item_variables:
            yield item


def _was_an_items(draft: Draft, name: str, place: Place) -> bool:
    """Whether the variable may have been an item's, for a task that an upgrade has dropped and
    whose scopes are no longer known.
    """
    is_dropped = bool(place.rounds) and place.node not in draft.blueprint.by_id
    return is_dropped and any(
        name in node.call.spec.item_variables for node in draft.blueprint.nodes
    )


def _move_large_ones_out(draft: Draft, holder: Variables) -> None:
    for position, (name, variable) in enumerate(holder.items()):
        if len(variable.value) > _SMALL_BYTES:
            moved = structs.replace(variable, value=b"")
            if not variable.key:
                moved = structs.replace(moved, position=position)
            draft.write_note(value_note(moved), variable.value)
            holder[name] = moved


def _setter(draft: Draft, variable: Variable) -> Place | None:
    place = place_in(variable.key) if variable.key else None
    return place if place and place.node in draft.blueprint.by_id else None


def _is_from_later_work(draft: Draft, variable: Variable, place: Place) -> bool:
    """Whether a later task set the variable.

    After an upgrade a task can run behind finished ones, whose values must stand.
    """
    if variable.seq > draft.state.upgraded_through or not (setter := _setter(draft, variable)):
        return False
    is_known = place.node in draft.blueprint.by_id
    return is_known and setter != place and fate(draft.blueprint, place, setter) is Fate.SUPERSEDED


def _is_from_earlier_task(draft: Draft, variable: Variable, place: Place) -> bool:
    setter = _setter(draft, variable)
    return setter is not None and fate(draft.blueprint, setter, place) is Fate.SUPERSEDED


def _was_set_inside(draft: Draft, variable: Variable, trial: Place) -> bool:
    setter = _setter(draft, variable)
    return draft.blueprint.is_inside(setter, trial) if setter else bool(variable.key)
