"""A step while it is being decided: what it has changed so far, and what is left of its budget."""

from collections import defaultdict
from functools import cached_property
from typing import Any, TypeVar

from msgspec import msgpack, structs

from stretto_blueprint import Blueprint, RunView
from stretto_blueprint.notes import (
    Items,
    Race,
    Scope,
    Tally,
    Trial,
    latest_note,
    progress_note,
    ref_note,
    scope_note,
)
from stretto_blueprint.ranking import rank
from stretto_evaluator.decider.reports import Reports
from stretto_evaluator.decider.state import (
    Branch,
    Enter,
    Expand,
    Job,
    Recheck,
    RunState,
    ScanOpen,
    encode_state,
    progress_of,
)
from stretto_model import reasons
from stretto_model.definition.policy import Policy
from stretto_model.expressions import pacing
from stretto_model.limits import MAX_REASON_LENGTH
from stretto_model.payloads import BATCH_BYTES, EMPTY
from stretto_model.run.commands import Command
from stretto_model.run.keys import Place, RunKey, place_in
from stretto_model.run.messages import WAKE, RunMessage, Withdrawn
from stretto_model.run.records import (
    CONTAINERS,
    PASSIVE,
    VARIABLES_NOTE,
    Outcome,
    Task,
    TaskKind,
    TaskRow,
)
from stretto_model.run.statuses import FAILED_TASK, OPEN_RUN, WorkflowStatus
from stretto_model.run.steps import Effects, Need, Query, Step
from stretto_model.run.writes import OPEN, Head, Writes

# Long enough that a reminder is needed only when the queues have lost something.
RESEND_MS = 10_000

_Progress = TypeVar("_Progress", Trial, Race, Items)
# These jobs stand for a list of tasks that has not come to its end.
_LISTS = (Enter, Branch, Expand)


class Draft(RunView):
    def __init__(
        self, key: RunKey, blueprint: Blueprint, state: RunState, now: int, budget: int
    ) -> None:
        super().__init__(blueprint, state.run)
        self.key = key
        self.state = state
        self.now = now
        # About how many rows the step may write. What is left waits on the agenda.
        self.budget = budget
        self.effects = Effects(state.run.root_id or key.id)
        self.reports = Reports(self.effects, now)
        self.record_changed = False
        # The run has another blueprint now, so the rest is for the next step.
        self.outdated = False
        # Decoded payloads, so that many references into one decode it once.
        self.documents: dict[tuple[str, str], Any] = {}
        # Some of them have blob refs.
        self.has_blob_refs = False
        # Some input of this step has referred to a secret.
        self.has_secrets = False
        # Other facts that this step has been given.
        self.facts: dict[object, Any] = {}
        # The agenda rests until the next step. See `growth` and `stragglers`.
        self.is_held = False
        self._put_off: dict[int, Job] = {}
        self.variables_changed = False
        # The scopes that may have ended, and the jobs that keep each one open.
        self.touched: dict[Place, None] = {}
        self.jobs_in: dict[Place, int] = defaultdict(int)
        # Changes to the counts of scopes that have not been read yet.
        self._opened: dict[Place, int] = {}
        for job in state.agenda if blueprint.bodies else ():
            self._count_job(job, 1)
        self._had_timer = bool(state.deadline or state.resend_at or state.erasure)
        self._last_rank: tuple[str, list[int]] = ("", [])
        self._tasks: dict[str, Task] = {}
        self._withdrawn: list[str] = []
        self._seals: dict[str, Outcome | None] = {}
        self._written: dict[str, bytes] = {}
        self._rows_left = budget
        self._bytes_left = BATCH_BYTES

    @property
    def advancing(self) -> bool:
        """Whether new tasks may be scheduled."""
        state, run = self.state, self.run
        if state.ending:
            return state.ending.unwinds and not state.rewind
        return run.status is WorkflowStatus.RUNNING and not (state.rewind or run.queued)

    @property
    def time_limit(self) -> int:
        """The workflow's own, in seconds, or 0."""
        definition = self.blueprint.definition
        return definition.timeout_seconds if definition.timeout_policy == "TIME_OUT_WF" else 0

    def restart_deadline(self) -> None:
        self.state.deadline = self.now + self.time_limit * 1000 if self.time_limit else 0

    @cached_property
    def pace(self) -> pacing.Pace:
        """For all the paths that the step evaluates in the event loop."""
        return pacing.quick()

    @property
    def has_budget(self) -> bool:
        return self._rows_left > 0 and self._bytes_left > 0

    @property
    def is_overfull(self) -> bool:
        """A job that costs something to resume may go this far past the budget."""
        return self._rows_left < -self.budget or self._bytes_left < -4 * BATCH_BYTES

    def renew_budget(self) -> None:
        self._rows_left, self._bytes_left = self.budget, BATCH_BYTES

    def use_budget(self, rows: int, size: int = 0) -> None:
        self._rows_left -= rows
        self._bytes_left -= size

    def once(self, name: object, need: Need) -> Query[Any]:
        if name not in self.facts:
            self.facts[name] = yield need
        return self.facts[name]

    def task_id(self, key: str) -> str:
        return f"{self.key.id}.{key}"

    def then(self, job: Job) -> None:
        self.state.agenda.append(job)
        if self.blueprint.bodies:
            self._count_job(job, 1)

    def later(self, job: Recheck) -> None:
        """Adds a job behind all other work, so that a scope which needs no worker starves no other
        branch.
        """
        if job not in self.state.agenda:
            self.state.agenda.insert(0, job)

    def put_off(self, job: Job) -> None:
        """Puts back a job that cannot be done in this step. The other jobs go on."""
        agenda, self._put_off[id(job)] = self.state.agenda, job
        agenda.insert(0, job)
        self._count_job(job, 1)
        self.is_held = all(id(each) in self._put_off for each in reversed(agenda))

    def next_job(self) -> Job:
        job = self.state.agenda.pop()
        if self.blueprint.bodies:
            self._count_job(job, -1)
        return job

    def clear_agenda(self) -> None:
        self.state.agenda = []
        self.jobs_in.clear()

    def _count_job(self, job: Job, change: int) -> None:
        if isinstance(job, _LISTS) and job.place.rounds:
            scope = self.blueprint.scope_of(job.place)
            self.jobs_in[scope] += change
            if change < 0:
                self.touched[scope] = None

    def count_in_scope(self, place: Place, change: int) -> None:
        if place.rounds and place.node in self.blueprint.by_id:
            scope = self.blueprint.scope_of(place)
            self._opened[scope] = self._opened.get(scope, 0) + change
            self.touched[scope] = None

    def scope(self, scope: Place) -> Query[Scope]:
        state = yield from super().scope(scope)
        state.open += self._opened.pop(scope, 0)
        return state

    def tally(self, join: Place) -> Query[Tally]:
        tally = yield from super().tally(join)
        if tally.replay != self.state.replays:
            tally.begin_again(self.state.replays)
        return tally

    def begin_scope(self, scope: Place) -> Query[Scope]:
        yield from self._begin_state(scope_note(scope), state := Scope())
        return state

    def begin_progress(self, owner: Place, progress: _Progress) -> Query[_Progress]:
        yield from self._begin_state(progress_note(owner), progress)
        return progress

    def _begin_state(self, name: str, state: object) -> Query[None]:
        # Only after a replay can there be an older note, which must be overwritten.
        if self.state.replays:
            yield from self.load_notes([name])
        self.write_at_finish(name, state)

    def write_at_finish(self, name: str, state: object) -> None:
        """For a note that is changed in place, so that a step encodes it only once."""
        self._states[self._stored_name(name)] = state

    def withdraw(self, key: str) -> None:
        """Takes an attempt off its queue, and tells its worker to stop."""
        self._withdrawn.append(key)

    def wake(self, subject: str, due: int = 0) -> None:
        self.effects.messages.append(RunMessage(self.key, subject, due))

    def tell(self, run_id: str, subject: str, command: Command | None = None) -> None:
        self.effects.messages.append(
            RunMessage(RunKey(self.key.namespace, run_id), subject, 0, command)
        )

    def order(self, run_id: str, command: Command) -> None:
        """Sends another run a command.

        Nobody waits for the answer: the sender watches what the other run stores.
        """
        self.tell(run_id, f"{command.tag}/{command.request_id}", command)

    def resend_later(self, within_ms: int = RESEND_MS) -> None:
        due = self.now + within_ms
        self.state.resend_at = min(self.state.resend_at or due, due)

    def add_task(
        self,
        place: Place,
        kind: TaskKind,
        *,
        ref: str,
        name: str,
        task_type: str,
        policy: Policy,
        input: bytes = EMPTY,
        attempt: int = 0,
    ) -> TaskRow:
        state, run = self.state, self.run
        if not state.open_rows:
            state.sealed_through = state.rows
        state.rows += 1
        state.open_rows += 1
        state.open_passive += kind in PASSIVE
        state.open_children += kind is TaskKind.CHILD
        key = place.key(attempt, run.generation)
        task = Task(
            key=key,
            seq=state.rows,
            place=place,
            kind=kind,
            ref=ref,
            name=name,
            task_type=task_type,
            input=input,
            scheduled_at=self.now,
            workflow_name=run.name,
            correlation_id=run.correlation_id,
            priority=run.priority,
            policy=policy,
            attempt=attempt,
            available_at=self.now,
            first_scheduled_at=self.now,
            precedes_clean_up=run.precedes_clean_up,
        )
        self._tasks[key] = task
        self.rows[key] = row = TaskRow(task)
        if attempt or run.generation != run.base:
            self.write_note(latest_note(place), key.encode())
        self.use_budget(1, len(input))
        if place.rounds:
            node = self.blueprint.by_id[place.node]
            task.hidden_rounds = node.hidden_rounds
            task.precedes_clean_up |= bool(node.precedes_clean_up)
            self.count_in_scope(place, 1)
            self.remember_place(task)
        else:
            self.consider_as_last(task)
        return row

    def remember_place(self, task: Task) -> None:
        if name := self._ref_note(task):
            self.write_note(name, msgpack.encode(task.place))
        self.consider_as_last(task)

    def forget_place(self, task: Task) -> Query[None]:
        name = self._ref_note(task)
        if name and (yield from self.decoded_note(name, Place)) == task.place:
            self.write_note(name, b"")

    def _ref_note(self, task: Task) -> str:
        """The name of the note that holds the task's place. Only a task in a loop needs one."""
        place, node = task.place, self.blueprint.node(task.place)
        is_in_loop = len(place.rounds) > node.guard_depth and place.child is None
        return ref_note(node.ref, place.rounds[: node.guard_depth]) if is_in_loop else ""

    def consider_as_last(self, task: Task) -> None:
        state, blueprint = self.state, self.blueprint
        if task.place.rounds and blueprint.node(task.place).guard_depth and not blueprint.output:
            return
        may_be_earlier = (
            task.attempt or blueprint.forks_by_join or self.run.reopen_count or state.replays
        )
        if may_be_earlier and state.last_key and not blueprint.output:
            if self._last_rank[0] != state.last_key:
                self._last_rank = state.last_key, rank(blueprint, place_in(state.last_key))
            if (its_rank := rank(blueprint, task.place)) < self._last_rank[1]:
                return
            self._last_rank = task.key, its_rank
        state.last_key = task.key

    def add_operator(
        self, place: Place, kind: TaskKind, input: bytes = EMPTY, attempt: int = 0
    ) -> TaskRow:
        node = self.blueprint.node(place)
        task_type = "FORK" if kind is TaskKind.FORK else node.type
        return self.add_task(
            place,
            kind,
            ref=node.ref,
            name=node.call.spec.name if kind in CONTAINERS else task_type,
            task_type=task_type,
            policy=node.call.policy,
            input=input,
            attempt=attempt,
        )

    def added(self, after_seq: int) -> list[TaskRow]:
        rows = (self.rows[task.key] for task in self._tasks.values() if task.seq > after_seq)
        return [row for row in rows if row]

    def seal(self, row: TaskRow, outcome: Outcome | None) -> None:
        """Seals the row with an outcome, or amends its seal. None reopens the row."""
        state = self.state
        opened = (outcome is None) - (row.sealed is None)
        state.open_rows += opened
        if row.task.kind in PASSIVE:
            state.open_passive += opened
        elif row.task.kind is TaskKind.CHILD:
            state.open_children += opened
        if opened and row.task.place.rounds:
            self.count_in_scope(row.task.place, opened)
        if outcome is None:
            state.sealed_through = min(state.sealed_through, row.task.seq - 1)
        else:
            self.use_budget(0, len(outcome.output))
            if outcome.status in FAILED_TASK:
                self.run.has_failed_tasks = True
            if len(outcome.reason) > MAX_REASON_LENGTH:
                outcome = structs.replace(outcome, reason=reasons.cut(outcome.reason))
        row.sealed = self._seals[row.task.key] = outcome
        self.documents.pop((row.task.key, "output"), None)

    def write_note(self, name: str, value: bytes) -> None:
        name = self._stored_name(name)
        self._notes[name] = self._written[name] = value
        self.use_budget(0, len(value))

    def scan_anew(self) -> None:
        state = self.state
        state.agenda = [job for job in state.agenda if not isinstance(job, ScanOpen)]
        self.then(ScanOpen(state.sealed_through))

    def finish(self, before: bytes | None) -> Step:
        state, effects = self.state, self.effects
        for name, decoded in self._states.items():
            value, stored = msgpack.encode(decoded), self._notes.get(name)
            if value != stored and (stored or decoded != type(decoded)()):
                self._written[name] = value
        assert not self._opened, "every change to a scope's count has been noticed"
        if self.variables_changed:
            self.write_note(
                VARIABLES_NOTE, msgpack.encode(self.variables) if self.variables else b""
            )
        shown = (state.ending is not None, state.ending is not None and state.ending.continues)
        if (state.run.stopping, state.run.continuing) != shown:
            (state.run.stopping, state.run.continuing), self.record_changed = shown, True
        wake_at = self._wake_at()
        if wake_at is not None:
            self.wake(WAKE, wake_at)
        elif self._had_timer:
            effects.disarm.append(WAKE)
        if self._withdrawn:
            # A task can be scheduled and canceled within one step.
            gone = set(self._withdrawn)
            effects.enqueue = [row for row in effects.enqueue if row.task.key not in gone]
            effects.messages = [
                each
                for each in effects.messages
                if each.run != self.key or each.subject not in gone
            ]
            effects.dequeue += self._withdrawn
            effects.notices.append(Withdrawn(self.key, self._withdrawn))

        progress, results = self.reports.finish(self._seals)
        has_rows = self._tasks or self._seals or self._written or progress or results
        if not has_rows and encode_state(state) == before:
            return Step(self.key, None, effects)
        state.step += 1
        effects.notices.append(progress_of(self.key, state))
        is_open = state.run.status in OPEN_RUN or wake_at is not None
        head = Head(state.step, encode_state(state), wake_at, OPEN if is_open else None)
        record = state.run if self.record_changed and not state.deleted else None
        writes = Writes(
            head, self._tasks, progress, self._seals, results, self._written, record, state.deleted
        )
        return Step(self.key, writes, effects)

    def _wake_at(self) -> int | None:
        state = self.state
        if state.rewind or state.starting:
            return 0
        if state.erasure:
            return self.now + RESEND_MS
        if state.ending and not (state.ending.scanned or state.ending.unwinds):
            return 0
        if state.agenda and self.advancing and not self.is_held:
            return 0
        deadline = state.deadline if state.run.status in OPEN_RUN and not state.ending else 0
        if deadline and state.resend_at:
            return min(deadline, state.resend_at)
        return deadline or state.resend_at or None
