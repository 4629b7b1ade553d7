"""Follows a run's rows through its definition, and says whether that allows them.

Where timing had a choice, it takes the one that the rows show. It shares no code with the engine.
This file has the tasks and Conductor's operators, and `oracle` adds the scopes and the run's end.
"""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field

from simulation.families import brief
from simulation.leaves import ENDLESS_RETRIES
from simulation.oracle import SUCCESSFUL, Walk
from simulation.plans import SOME_ID, Act, bare
from simulation.scopes.chronicle import last_moment
from simulation.scopes.outline import SCOPES, entries, is_clean_up, parts, ref_of

TIMEOUT = "TimeoutError"
# An upgrade computes these again if what they read has changed.
_COMPUTED = ("INLINE", "LAMBDA", "JSON_JQ_TRANSFORM", "SET_VARIABLE")
_PASSIVE = (*SCOPES, "FORK_JOIN", "FORK_JOIN_DYNAMIC", "JOIN", "EXCLUSIVE_JOIN")


class Complaint(Exception):
    pass


@dataclass
class End:
    """How a list of tasks ended. One that is not well and has no error was stopped from outside."""

    is_well: bool = True
    # The names that it may have raised.
    errors: set = field(default_factory=set)
    # Its last task's output.
    result: object = None


class Reading(Walk):
    def __init__(self, family, chronicle, input, circumstances):
        self.version = family.run.version
        super().__init__(chronicle.versions[self.version], input, circumstances, ())
        self.end = End()
        # The names that clean-up has failed with, which come late to whatever stopped it.
        self.late = []
        # The TERMINATE and CONTINUE_AS_NEW tasks that were reached, with their inputs.
        self.enders = []
        self._family, self._chronicle = family, chronicle
        self._lives = {life.task.key: life for life in chronicle.lives}
        self._attempts = {self._lives[each.row.task.key].key: each for each in family.last_attempts}
        self._unread = dict(self._attempts)
        self._shown, self._caught = (), set()

    def require(self, holds, node, complaint):
        if not holds:
            raise Complaint(f"{self._key(node)} {complaint}")

    def simple(self, node, input):
        row, (playbook, faults) = self._row(node), self._chances
        act = playbook.act(input, ENDLESS_RETRIES)
        if row.status == "COMPLETED" and act not in (Act.FAIL, Act.REFUSE, Act.GO_SILENT):
            return self._ended(node, playbook.output(input))
        names = set()
        if act in (Act.FAIL, Act.REFUSE, Act.WAVER):
            names.add(input.get("error") or "TaskFailed")
        if act is Act.GO_SILENT or (act is Act.FAIL and faults):
            names.add(TIMEOUT)
        if row.status != "FAILED_WITH_TERMINAL_ERROR" and self._has_retries_left(node):
            # It would have had another attempt, had its scope not been stopped.
            return self._stopped()
        return self._raised(node, names)

    dynamic = simple

    def event(self, node, input):
        is_done = self._row(node).status == "COMPLETED"
        return self._ended(node, self._output(node)) if is_done else self._stopped()

    def throw(self, node, input):
        row = self._row(node)
        if row.task.attempt and row.status == "CANCELED" and not row.sealed.error:
            # Only a first attempt throws as it is made, so a stop can overtake a later one.
            return self._stopped()
        return self._raised(node, {input["error"]} if input else self._caught)

    def terminate(self, node, input):
        self.enders.append((node["type"], input))
        return self._stopped()

    continue_as_new = terminate

    def do_while(self, node, input):
        ref, items = ref_of(node), self.fill(node.get("items"))
        output, last = {"iteration": 0}, input["rounds"]
        for number in range(1, 1 + (last if items is None else min(last, len(items)))):
            output = output | {"iteration": number}
            if items:
                output |= {"loopItem": items[number - 1], "loopIndex": number - 1}
            self.scope[ref] = {"output": output}
            with self._part(node, "body", number) as (end, _):
                output[str(number)] = self._round
            output.pop(str(number - input.get("keepLastN", number)), None)
            if not end.is_well:
                self.end.errors |= end.errors
                return self._stopped()
            if "watched" in input and self.scope[input["watched"]]["output"].get("side") == "left":
                break
        return self._ended(node, output)

    def sub_workflow(self, node, input):
        row = self._row(node)
        child = self._family.children.get(row.task.key)
        if child is None:
            self.require(row.status == "CANCELED", node, f"is {row.status}, and has no child")
            return self._stopped()
        ended_itself = self._read_child(child, input, may_be_stopped=row.status == "CANCELED")
        last = child.newest
        if last.run.status == "COMPLETED":
            return self._ended(node, {"subWorkflowId": SOME_ID} | bare(last.output))
        if last.run.status != "TERMINATED":
            is_stopped = self._has_retries_left(node)
            return self._stopped() if is_stopped else self._raised(node, {last.run.error.name})
        return self._raised(node, {"TaskCanceled"}) if ended_itself else self._stopped()

    def _read_child(self, child, input, *, may_be_stopped):
        raise NotImplementedError

    @property
    def _chances(self):
        return self._circumstances.playbook, self._circumstances.faults

    def _visit(self, node, input):
        key, kind = self._key(node), node.get("type", "SIMPLE")
        if key not in self._attempts and not self._recall(key):
            return self._stopped()
        self._unread.pop(key, None)
        row = self._row(node)
        if kind not in _PASSIVE:
            input = self._checked_input(node, input)
        if row.status == "CANCELED" and kind not in (*_PASSIVE, "SUB_WORKFLOW", "THROW"):
            goes_on = self._stopped()
        else:
            goes_on = super()._visit(node, input)
        if not goes_on and kind in _PASSIVE:
            is_right = row.status not in SUCCESSFUL or self._is_put_back(node)
            self.require(is_right, node, "succeeded, and its tasks did not")
            self.end.is_well = False
        if self._position is None:
            self.scope[key[0]] = {"output": self._output(node)}
        # A permissive task that is run again does not hold up what had followed it.
        return goes_on or row.task.followed

    def _recall(self, key):
        """Finds the row that stood here until an upgrade, in a part that has not moved since."""
        version_at = self._chronicle.version_at
        for attempt in () if self._is_live else self._family.set_aside:
            life = self._lives[attempt.row.task.key]
            stood = version_at(life.born) <= self.version <= version_at(life.set_aside_at)
            # A sub-workflow that was set aside had not completed, and is no longer in the family.
            if life.key == key and stood and life.task.kind != "CHILD" and not life.sealed.retried:
                self._attempts[key] = attempt
        return key in self._attempts

    def _checked_input(self, node, wanted):
        """The row's own. That is the wanted one, unless it was made under an older version."""
        attempt, kind = self._attempts[self._key(node)], node.get("type")
        input = bare(json.loads(attempt.input))
        if kind == "SUB_WORKFLOW":
            input = input["workflowInput"]
        elif "decisionCases" in node:
            input = {"value": input["value"]}
        # A fan-out's children get their inputs from the fork.
        maker = self._lives[self._attempts[ref_of(node), self._rounds, None].row.task.key]
        is_new = self._chronicle.version_at(maker.born) == self.version
        is_computed = kind in _COMPUTED and not self._is_put_back(node)
        is_checked = self._is_live and (is_new or is_computed) and kind != "EVENT"
        complaint = f"had the input {brief(input)}, not {brief(wanted)}"
        self.require(not is_checked or input == wanted, node, complaint)
        return input

    def _is_put_back(self, node):
        """A stop puts back the rows that an upgrade had yet to compute again."""
        return self._lives[self._row(node).task.key].set_aside_at is not None

    @property
    def _was_replayed(self):
        return bool(self._family.run.versions or self._family.run.reopen_count)

    @property
    def _is_live(self):
        return self.version == self._family.run.version

    def _ended(self, node, output, statuses=frozenset({"COMPLETED"})):
        row, actual = self._row(node), self._output(node)
        if row.status == "CANCELED":
            return self._stopped()
        self.require(row.status in statuses, node, f"is {row.status}, not {sorted(statuses)}")
        # These show the tasks of the newest version.
        is_gathered = node.get("type") in ("DO_WHILE", "JOIN") and self._family.run.versions
        complaint = f"has the output {brief(actual)}, not {brief(output)}"
        self.require(is_gathered or actual == output, node, complaint)
        return super()._ended(node, actual, statuses)

    def _failed(self, node, statuses, output=None):
        """A join, for a permissive task."""
        return self._stopped()

    def _raised(self, node, names):
        row = self._row(node)
        name = row.error and row.error.name
        self.require(name in names, node, f"is {row.status} with {name}, not {sorted(names)}")
        is_fatal = name == TIMEOUT and "timeoutPolicy" in node.get("taskDefinition", {})
        if node.get("optional") and row.status == "COMPLETED_WITH_ERRORS":
            return super()._ended(node, self._output(node), {row.status})
        self.require(row.status not in SUCCESSFUL, node, f"is {row.status} though it raised")
        if is_fatal or not node.get("optional"):
            self.end.errors.add(name)
        self.end.is_well = False
        goes_on = node.get("permissive") and not is_fatal
        return bool(goes_on) and super()._ended(node, self._output(node), {row.status})

    def _stopped(self):
        self.end.is_well = False
        return False

    def _has_retries_left(self, node):
        task = self._row(node).task
        rules = node.get("taskDefinition") or {
            "retryCount": ENDLESS_RETRIES * (task.kind != "CHILD")
        }
        is_held = self._row(node).sealed.held_back and "timeoutPolicy" not in rules
        return is_held and task.attempt < rules["retryCount"]

    @contextmanager
    def _part(self, node, name, number):
        """Reads one round, item, pass or branch, under the version in which it last moved.

        Gives its end and its owner's node in that version. The block runs while it is still inside.
        """
        ref, chronicle = ref_of(node), self._chronicle
        outer = self._rounds, self._shown, self._round, self.end, self.version
        lives = chronicle.inside(ref, self._rounds).get(number, [])
        if lives:
            self.version = min(self.version, chronicle.version_at(last_moment(lives)))
            node = self._node(ref)
        self._rounds, self._round, self.end = (*self._rounds, number), {}, End()
        self._shown += (number,) if node["type"] in ("DO_WHILE", "FOR_EACH") else ()
        tasks = parts(node)[name]
        self.sequence(tasks)
        if self.end.is_well and tasks:
            self.end.result = self.scope[ref_of(tasks[-1])]["output"]
        elif self._was_replayed:
            self._read_the_rest(lives)
        yield self.end, node
        self._rounds, self._shown, self._round, self.end, self.version = outer

    def _read_the_rest(self, lives):
        """A task that is added or retried can keep the run from coming to rows that it has."""
        for life in lives:
            if (attempt := self._unread.pop(life.key, None)) and life.key[2] is None:
                self.scope[life.key[0]] = {"output": bare(json.loads(attempt.output))}
                if attempt.row.error and any(is_clean_up(*each) for each in life.around):
                    self.late.append(attempt.row.error.name)

    def _node(self, ref):
        nodes = entries(self._chronicle.versions[self.version]["tasks"])
        return next(node for node, _ in nodes if ref_of(node) == ref)

    def _row(self, node):
        return self._attempts[self._key(node)].row

    def _output(self, node):
        return bare(json.loads(self._attempts[self._key(node)].output))

    def _shown_rounds(self):
        return self._shown
