"""Compares two versions of a definition, for moving runs from one to the other."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from stretto_blueprint.identities import call_of, identities, path_to
from stretto_blueprint.renamings import renamed
from stretto_blueprint.sources import Source, read_source
from stretto_blueprint.staleness import COMPUTED, Version, find_stale
from stretto_model import payloads
from stretto_model.definition import definitions as types
from stretto_model.definition.definitions import TaskDef, TaskNode, WorkflowDef
from stretto_model.definition.fields import Findings, read
from stretto_model.definition.origin import origin_of, without_origin
from stretto_model.definition.outline import Entry, outline
from stretto_model.errors import WrongState
from stretto_model.run.upgrades import Difference


class Comparison:
    def __init__(self, older: bytes, newer: bytes) -> None:
        before, after = read_source(older), read_source(newer)
        old, new = (read(WorkflowDef, each.definition, "", Findings()) for each in (before, after))
        self._old, self._new = outline(old.tasks, Findings()), outline(new.tasks, Findings())
        old_names, new_names = identities(self._old), identities(self._new)
        known = before.identities or old_names
        if origin_of(before.definition) and origin_of(after.definition):
            heirs = self._heirs(old_names, new_names, known)
            known, old_names = ([heirs.get(it, it) for it in each] for each in (known, old_names))
        known = list(dict.fromkeys([*known, *new_names]))
        ids = {identity: id for id, identity in enumerate(known)}
        self._ids = [ids[identity] for identity in old_names]
        old_by_name = dict(zip(old_names, self._old, strict=True))
        # The older entry for each of the newer's, if there is one.
        self._twins = [old_by_name.get(identity) for identity in new_names]
        kept = {twin.index for twin in self._twins if twin}
        self._gone = [entry for entry in self._old if entry.index not in kept]
        self._added = [entry for entry in self._new if not self._twins[entry.index]]
        self.added = [_ref(entry) for entry in self._added]
        self.dropped = [_ref(entry) for entry in self._gone]
        # The newer source, in which every node that both have keeps its id.
        self.source = payloads.encode(structs.replace(after, identities=known))
        self.is_same = _meaning(before) == _meaning(after)
        newest = {old.index: new for old, new in self._pairs()}
        shown = (each for each in self._old if not each.node.is_helper)
        self.refs = {self._id(each): _ref(newest.get(each.index, each)) for each in shown}
        self.difference = Difference(gone={self._id(entry) for entry in self._gone})
        self._find_doubts()
        if before.machine or after.machine:
            # A state's input lies in a variable that later states overwrite, so no task of a
            # machine can be computed again, or be added behind the run.
            if list(map(_flow, self._old)) != list(map(_flow, self._new)):
                raise WrongState(
                    "A state machine's run can move only to a version with the same states and "
                    "transitions. Restart it on the new version instead."
                )
            return
        self._find_changes(before, after)
        new_ids = [ids[identity] for identity in new_names]
        find_stale(
            Version(old, self._old, self._ids), Version(new, self._new, new_ids), self.difference
        )

    def _heirs(
        self, old_names: list[str], new_names: list[str], known: list[str]
    ) -> dict[str, str]:
        """For each renamed node's identity, the one that takes over its id."""
        staying, seen = set(new_names), set(known)
        gone = [entry for entry in self._old if old_names[entry.index] not in staying]
        added = [entry for entry in self._new if new_names[entry.index] not in seen]
        pairs = renamed(self._old, gone, self._new, added)
        return {old_names[old.index]: new_names[new.index] for old, new in pairs}

    def _id(self, older: Entry) -> int:
        return self._ids[older.index]

    def _pairs(self) -> Iterator[tuple[Entry, Entry]]:
        return ((old, new) for old, new in zip(self._twins, self._new, strict=True) if old)

    def _find_changes(self, before: Source, after: Source) -> None:
        for old, new in self._pairs():
            cases = {case for case in old.cases.keys() ^ new.cases.keys() if case is not None}
            if cases:
                self.difference.cases[self._id(old)] = cases
            is_redefined = _task_def(before, old) != _task_def(after, new)
            if cases or is_redefined or _settings(old.node) != _settings(new.node):
                self.difference.changed.add(self._id(old))

    def _find_doubts(self) -> None:
        """Work that a run has done could be done again under another name, or be misattributed."""
        doubts = self.difference.doubts
        by_ref = {_ref(entry): entry for entry in self._new}
        added = {call_of(entry.node): entry for entry in reversed(self._added)}
        gone = {call_of(entry.node): entry for entry in self._gone}
        for old in self._gone:
            if other := by_ref.get(_ref(old)):
                is_same = call_of(other.node) == call_of(old.node)
                how = "into another scope or case" if is_same else "to another task"
                why = f"the new version moves its reference name {how}"
                doubts[self._id(old)] = why, self._shared_scopes(old, other)
            elif (other := added.get(call_of(old.node))) and _is_a_call(old.node):
                why = f"the new version may repeat it as {_ref(other)!r}"
                doubts[self._id(old)] = why, self._shared_scopes(old, other)
        inputs = defaultdict[tuple[str, bytes], list[Entry]](list)
        for old in self._old:
            inputs[call_of(old.node), _inputs(old)].append(old)
        for old, new in self._pairs():
            if _inputs(old) != _inputs(new) and _is_a_call(old.node):
                call = call_of(old.node)
                swapped = next(iter(inputs.get((call, _inputs(new)), ())), None)
                if other := added.get(call) or gone.get(call) or swapped:
                    why = (
                        f"it has other inputs now, and may have changed places with {_ref(other)!r}"
                    )
                    doubts[self._id(old)] = why, len(old.scopes)

    def _shared_scopes(self, old: Entry, new: Entry) -> int:
        shared = 0
        for ours, theirs in zip(path_to(old, self._old), path_to(new, self._new), strict=False):
            if ours != theirs:
                break
            shared += ours[1] in types.SCOPES
        return shared


def _ref(entry: Entry) -> str:
    return entry.node.task_reference_name


def _meaning(source: Source) -> Source:
    """A typed workflow is the same when only its lines have moved."""
    return structs.replace(source, definition=without_origin(source.definition), identities=[])


def _task_def(source: Source, entry: Entry) -> TaskDef | None:
    """The registered one, less the fields that only describe it."""
    given = source.task_definitions.get(entry.node.name)
    return None if given is None else read(TaskDef, given, "", Findings())


def _inputs(entry: Entry) -> bytes:
    return payloads.encode(dict(sorted(entry.node.input_parameters.items())))


def _is_a_call(node: TaskNode) -> bool:
    """Whether it has an effect, which repeating would double. Waits and computations have none."""
    if node.type == types.FORK_JOIN_DYNAMIC:
        return True
    is_harmless = node.task_type in (*COMPUTED, types.WAIT, types.HUMAN, types.THROW)
    return not (is_harmless or node.type in types.OPERATORS)


def _flow(entry: Entry) -> tuple[object, ...]:
    return _ref(entry), entry.node.machine_step, entry.parent, entry.cases


def _settings(node: TaskNode) -> TaskNode:
    """The node, less its label and the tasks inside it."""
    return structs.replace(node.without_tasks(), name="")
