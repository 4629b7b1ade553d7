"""Reads TRY, RACE and FOR_EACH, and says whether a run was right to end as it did."""

from collections import Counter
from dataclasses import dataclass

from simulation.families import brief
from simulation.oracle import SUCCESSFUL
from simulation.plans import BASES, bare
from simulation.scopes.chronicle import does_work, last_moment
from simulation.scopes.invariants import part_of, passes_of
from simulation.scopes.outline import BODY, ENDERS, FINALLY, entries, is_clean_up, ref_of, tolerance
from simulation.scopes.reading import TIMEOUT, Complaint, End, Reading


@dataclass
class Circumstances:
    playbook: object
    faults: bool
    # Takes a run's key.
    chronicle_of: object
    # Takes a moment.
    was_terminated: object
    # The keys of the runs that a client has canceled or terminated.
    stopped: set


def check(family, input, circumstances, *, may_be_stopped=False):
    """Raises a Complaint. Gives whether the chain ended for another reason than its parent's."""
    was_told = family.key in circumstances.stopped
    reading = _ScopeReading(family, circumstances.chronicle_of(family.key), input, circumstances)
    try:
        reading.read_run(may_be_stopped=may_be_stopped or was_told)
    except Complaint as complaint:
        raise Complaint(f"{family.run.name} ({family.key.id}): {complaint}") from None
    if not family.successor:
        return was_told or bool(reading.enders) or "TaskCanceled" in reading.end.errors
    [given, *_] = (each for kind, each in reading.enders if kind == "CONTINUE_AS_NEW")
    return was_told | check(
        family.successor, given, circumstances, may_be_stopped=may_be_stopped or was_told
    )


class _ScopeReading(Reading):
    def read_run(self, *, may_be_stopped):
        run, end = self._family.run, self.end
        definition = self._chronicle.versions[run.version]
        self.sequence(definition["tasks"])
        if not all(each.row.sealed for each in self._family.attempts):
            raise Complaint(f"is {run.status} with an open task")
        known = {ref_of(node) for node, _ in entries(definition["tasks"])}
        unread = [key for key in self._unread if key[0] in known and not self._is_stale(key)]
        if unread and (end.is_well or not self._was_replayed):
            raise Complaint(f"ran {unread}, which are not to be reached")
        asked = {given.get("terminationStatus", "COMPLETED") for _, given in self.enders}
        name = run.error and run.error.name
        if run.status == "COMPLETED":
            is_right = end.is_well or run.status in asked
            wanted = self.fill(definition.get("outputParameters"))
            if end.is_well and wanted not in (None, output := bare(self._family.output)):
                raise Complaint(f"has the output {brief(output)}, not {brief(wanted)}")
        else:
            # A permissive failure turns an early success into a failure.
            asked |= {"FAILED"} if "COMPLETED" in asked else set()
            is_right = run.status in asked or name in {*end.errors, *(self.late if asked else ())}
            is_right |= run.status == "TERMINATED" and may_be_stopped
            is_right |= run.status == "TIMED_OUT" and "timeoutSeconds" in definition
        if not is_right or "could not be evaluated" in run.reason:
            raise Complaint(f"is {run.status} with {name} ({run.reason}), and came to {end}")

    def race(self, node, input):
        self._forget(node["forkTasks"])
        ends, late = [], len(self.late)
        for position in range(len(node["forkTasks"])):
            with self._part(node, position, position + 1) as (end, _):
                ends.append(end)
        if self._was_stopped(node):
            return self._stopped()
        winner = self._output(node).get("winner")
        if self._row(node).status not in SUCCESSFUL:
            # A CANCELED row has no output.
            errors = {"TaskCanceled"} if winner is None else ends[winner].errors
            return self._raised(node, errors | {*self.late[late:]})
        self.require(ends[winner].is_well, node, "was won by a branch that did not succeed")
        return self._ended(node, {"winner": winner, "result": ends[winner].result})

    def for_each(self, node, input):
        ref, variables, ends = ref_of(node), self.scope["workflow"]["variables"], []
        for index, item in enumerate(node["items"]):
            self._forget([node["loopOver"]])
            for name in node.get("itemVariables", ()):
                variables.pop(name, None)
            self.scope[ref] = {"output": {"loopItem": item, "loopIndex": index}}
            with self._part(node, BODY, index + 1) as (end, its_node):
                if end.is_well and "itemOutput" in its_node:
                    wanted = self.fill(its_node["itemOutput"])
                    end.result = wanted if self._is_live else ...
                ends.append(end)
        if self._was_stopped(node):
            return self._stopped()
        failed, tolerated = [end for end in ends if end.errors], tolerance(node)
        if self._row(node).status not in SUCCESSFUL:
            self.require(len(failed) > tolerated, node, f"failed for only {len(failed)} items")
            own = {name for end in failed for name in end.errors}
            return self._raised(node, {"TooManyFailures"} if tolerated else own)
        output = self._output(node)
        errors = {each["index"]: each["name"] for each in output["errors"]}
        self.require(len(errors) <= tolerated, node, f"completed with {len(errors)} failed items")
        for index, (end, result) in enumerate(zip(ends, output["results"], strict=True)):
            is_right = index not in errors if end.is_well else errors.get(index) in end.errors
            complaint = f"has {errors.get(index)} and {brief(result)} for item {index}, not {end}"
            self.require(is_right and end.result in (..., result), node, complaint)
        return self._ended(node, output)

    def attempt(self, node, input):
        *earlier, last = (life for life in self._chronicle.lives if life.key == self._key(node))
        # Any before those belong to a TRY that an upgrade has set aside.
        earlier = earlier[len(earlier) - last.task.attempt :]
        before, used = dict(self.scope["workflow"]["variables"]), Counter()
        enders = len(self.enders)
        for attempt in earlier:
            if self._is_undone(attempt):
                self._read_try(node, attempt, used)
                self._restore(node, before)
                is_reopened = self._turn_of(attempt) > self._chronicle.turn_at(attempt.born)
                self.require(is_reopened, node, "ran its body again after its clean-up")
                continue
            name, raised = attempt.sealed.error.name, self._read_body(node, attempt).errors
            rule = self._rule_for(node, name, self._turn_of(attempt), used)
            self.require(name in raised and rule, node, f"tried again after {name}, of {raised}")
            used[rule] += 1
        # The run went on after those tries, so no task of theirs has ended it for good.
        del self.enders[enders:]
        results, names = self._read_try(node, last, used)
        row, output = self._row(node), self._output(node)
        if self._was_stopped(node):
            return self._stopped()
        if row.status != "COMPLETED":
            return self._raised(node, names)
        complaint = f"completed with {brief(output)}, not by one of {brief(list(results.items()))}"
        self.require(results.get(output["handler"], ...) == output["result"], node, complaint)
        return self._ended(node, output)

    def _read_try(self, node, attempt, used):
        """The results that it may have, by handler, and the names that it may fail with."""
        body = self._read_body(node, attempt)
        passes = {part: n for part, n in self._passes(attempt).items() if part != BODY}
        results, names = {None: body.result} if body.is_well else {}, set()
        # The body's own rows do not tell when it ended: a deadline can pass before it has any.
        inside = passes_of(self._chronicle, attempt)
        ended = min((inside[number][0].born for number in passes.values()), default=attempt.last)
        turn = self._chronicle.turn_at(ended)
        caught = {name for name in body.errors if not self._rule_for(node, name, turn, used)}
        for name in caught:
            if (position := _first_match(node["catch"], name)) is None:
                names.add(name)
            elif not node["catch"][position]["tasks"]:
                results[position] = None
        was_stopped = not (body.is_well or body.errors)
        for part in (part for part in passes if not is_clean_up(node, part)):
            ours = {name for name in caught if _first_match(node["catch"], name) == part}
            self.require(ours, node, f"ran its handler {part} for {sorted(body.errors)}")
            end = self._read_handler(node, part, passes[part], ours)
            results, names = {part: end.result} if end.is_well else {}, end.errors
            was_stopped = not (end.is_well or end.errors)
        is_excused = self._circumstances.was_terminated(attempt.last)
        for part in (*range(len(node["catch"])), FINALLY):
            if not is_clean_up(node, part):
                continue
            if part not in passes:
                is_canceled = was_stopped and not self._may_have_returned()
                is_owed = bool(node["finallyTasks"]) if part == FINALLY else is_canceled
                self.require(is_excused or not is_owed, node, f"did not run its part {part!r}")
                continue
            with self._part(node, part, passes[part]) as (end, _):
                self.late += end.errors
            self.require(end.is_well or end.errors or is_excused, node, "had its clean-up cut off")
            if part != FINALLY:
                results, names = {}, end.errors
            elif not end.is_well:
                is_first = results or was_stopped or self._may_be_stopped(attempt)
                results, names = {}, names | end.errors if is_first else names
        return results, names

    def _read_body(self, node, attempt):
        self._forget([node["tryTasks"], node["finallyTasks"], *(h["tasks"] for h in node["catch"])])
        end = End(is_well=False)
        if number := self._passes(attempt).get(BODY):
            with self._part(node, BODY, number) as (end, _):
                pass
        lasted = attempt.sealed.ended_at - attempt.task.available_at
        if "timeoutSeconds" in node and (
            self._circumstances.faults or lasted >= 1000 * node["timeoutSeconds"]
        ):
            end.errors.add(TIMEOUT)
        return end

    def _read_handler(self, node, position, number, caught):
        """Where several names are possible, what the handler read tells which it was."""
        outer, unread, complaint = self._caught, dict(self._unread), None
        state = self._rounds, self._shown, self._round, self.end, self.version
        # A FOR_EACH around it holds on to the variables, so they are put back in place.
        variables = self.scope["workflow"]["variables"]
        scope, values = dict(self.scope), dict(variables)
        late, enders = len(self.late), len(self.enders)
        for name in sorted(caught):
            self._caught, self.scope[ref_of(node)] = caught, {"output": {"error": {"name": name}}}
            try:
                with self._part(node, position, number) as (end, _):
                    self._caught = outer
                return end
            except Complaint as error:
                complaint, self._unread, self.scope = error, dict(unread), dict(scope)
                variables.clear()
                variables.update(values)
                del self.late[late:], self.enders[enders:]
                self._rounds, self._shown, self._round, self.end, self.version = state
        raise complaint

    def _passes(self, attempt):
        """By part, the number of its pass. A retry that resumes an earlier part outdates it."""
        passes, turn_at = passes_of(self._chronicle, attempt), self._chronicle.turn_at
        found = {}
        for number, lives in passes.items():
            moved = [
                last_moment(each) if n < number else each[0].born for n, each in passes.items()
            ]
            is_outdated = turn_at(max(moved)) > turn_at(last_moment(lives)) and not does_work(lives)
            if (part := part_of(attempt, lives)) == BODY or not is_outdated:
                found[part] = number
        return found

    def _is_stale(self, key):
        """Whether it is in a pass that a retry has outdated."""
        life = self._lives[self._attempts[key].row.task.key]
        return any(
            life.number_in(*attempt.key[:2])
            in passes_of(self._chronicle, attempt).keys() - self._passes(attempt).values()
            for attempt in self._chronicle.lives
            if attempt.node.get("type") == "TRY"
        )

    def _is_undone(self, attempt):
        passes = passes_of(self._chronicle, attempt).values()
        return any(does_work(lives) and part_of(attempt, lives) != BODY for lives in passes)

    def _rule_for(self, node, name, turn, used):
        """The rule that has it try again, if one does. Each retry of the run counts afresh."""
        position = _first_match(node.get("retry", ()), name)
        rule = position, turn
        has_more = position is not None and used[rule] < node["retry"][position]["retryCount"]
        return rule if has_more else None

    def _may_have_returned(self):
        """A TRY that a task leaves by completing the run is not canceled."""
        return any(life.node.get("type") in ENDERS for life in self._chronicle.lives)

    def _turn_of(self, attempt):
        return self._chronicle.turn_at(attempt.last)

    def _may_be_stopped(self, attempt):
        """A TRY that is stopped shows its clean-up's error, since the first is not its own."""
        endings = (moment for moment, run in self._chronicle.records if run.stopping)
        if attempt.around or any(attempt.born <= at < attempt.last for at in endings):
            return True
        # A stop that is over within one entry shows only in that the run ends for another cause.
        run, sealed = self._chronicle.record_at(attempt.last), attempt.sealed
        has_failed = sealed.status not in SUCCESSFUL and sealed.error
        return bool(has_failed and run.error and run.error.key != sealed.error.key)

    def _was_stopped(self, node):
        """A scope is also CANCELED when it passes on the error of a child that was."""
        sealed = self._row(node).sealed
        is_passed_on = sealed.error and sealed.error.name == "TaskCanceled"
        return sealed.status == "CANCELED" and not is_passed_on

    def _forget(self, lists):
        """A task sees only its own try and item."""
        for node, _ in entries([node for tasks in lists for node in tasks]):
            self.scope.pop(ref_of(node), None)

    def _restore(self, node, before):
        variables = self.scope["workflow"]["variables"]
        for name in (ref_of(each) for each, _ in entries([node])):
            variables[name] = before.get(name)

    def _read_child(self, child, input, *, may_be_stopped):
        return check(child, input, self._circumstances, may_be_stopped=may_be_stopped)


def _first_match(rules, name):
    names = {name, *BASES.get(name, ())}
    matches = (n for n, rule in enumerate(rules) if not rule["errors"] or names & {*rule["errors"]})
    return next(matches, None)
