"""A step while it is being decided."""

from typing import Any

from msgspec import msgpack

from stretto_evaluator.blueprint import Blueprint, RunView
from stretto_evaluator.blueprint.notes import Tally, tally_note
from stretto_evaluator.blueprint.view import SLICE
from stretto_evaluator.decider.header import Header, Job, encode_header
from stretto_model.keys import Place, RunKey
from stretto_model.limits import MAX_REASON_LENGTH
from stretto_model.messages import WAKE, RunUpdate, Signal, Withdrawn
from stretto_model.payloads import BATCH_BYTES
from stretto_model.policy import Policy
from stretto_model.records import Kind, Outcome, Task, TaskRow
from stretto_model.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.steps import Effects, Reading, Step, Writes


class Draft(RunView):
    def __init__(self, key: RunKey, blueprint: Blueprint, header: Header, now: int) -> None:
        super().__init__(blueprint)
        self.key = key
        self.header = header
        self.now = now
        self.effects = Effects()
        self.record_changed = False
        # Decoded payloads, so that many references into one decode it once.
        self.documents: dict[tuple[str, str], Any] = {}
        self._tasks: list[Task] = []
        self._seals: dict[str, Outcome | None] = {}
        self._notes: dict[str, bytes] = {}
        self._tallies: dict[Place, Tally] = {}
        self._rows_left = SLICE
        self._bytes_left = BATCH_BYTES

    @property
    def advancing(self) -> bool:
        """Whether new tasks may be scheduled."""
        return self.header.run.status is WorkflowStatus.RUNNING and not self.header.ending

    @property
    def has_room(self) -> bool:
        return self._rows_left > 0 and self._bytes_left > 0

    def renew_room(self) -> None:
        self._rows_left, self._bytes_left = SLICE, BATCH_BYTES

    def use_room(self, rows: int, size: int = 0) -> None:
        self._rows_left -= rows
        self._bytes_left -= size

    def task_id(self, key: str) -> str:
        return f"{self.key.id}.{key}"

    def then(self, job: Job) -> None:
        self.header.agenda.append(job)

    def add_task(
        self,
        place: Place,
        kind: Kind,
        *,
        ref: str,
        name: str,
        task_type: str,
        policy: Policy,
        input: bytes,
        attempt: int = 0,
    ) -> TaskRow:
        header, run = self.header, self.header.run
        if not header.open_rows:
            header.sealed_through = header.rows
        header.rows += 1
        header.open_rows += 1
        header.open_joins += kind is Kind.JOIN
        header.last_key = key = place.key(attempt, header.generation)
        task = Task(
            key=key,
            seq=header.rows,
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
        )
        self._tasks.append(task)
        self.rows[key] = row = TaskRow(task)
        self.use_room(1, len(input))
        return row

    def added(self, after_seq: int) -> list[TaskRow]:
        rows = (self.rows[task.key] for task in self._tasks if task.seq > after_seq)
        return [row for row in rows if row]

    def seal(self, row: TaskRow, outcome: Outcome) -> None:
        row.sealed = self._seals[row.task.key] = outcome
        self.header.open_rows -= 1
        self.header.open_joins -= row.task.kind is Kind.JOIN
        self.documents.pop((row.task.key, "output"), None)
        self.use_room(0, len(outcome.output))

    def write_note(self, name: str, value: bytes) -> None:
        self.notes[name] = self._notes[name] = value
        self.use_room(0, len(value))

    def tally(self, join: Place) -> Reading[Tally]:
        if (tally := self._tallies.get(join)) is None:
            self._tallies[join] = tally = yield from super().tally(join)
        return tally

    def end(self, status: WorkflowStatus, reason: str = "") -> None:
        """The first cause stands."""
        header = self.header
        if header.run.status in OPEN_RUN and not header.ending:
            header.ending, header.ending_reason = status, reason[:MAX_REASON_LENGTH]
            header.agenda.clear()

    def finish(self, before: bytes | None) -> Step:
        header, effects = self.header, self.effects
        for join, tally in self._tallies.items():
            name, value = tally_note(join), msgpack.encode(tally)
            if tally != Tally() and value != self.notes.get(name):
                self._notes[name] = value
        wake_at = self._wake_at()
        if wake_at is not None:
            effects.signals.append(Signal(self.key, WAKE, wake_at))
        elif header.deadline:
            effects.disarm.append(WAKE)
        if effects.withdraw:
            # A task can be scheduled and canceled within one step.
            effects.enqueue = [e for e in effects.enqueue if e.address.key not in self._seals]
            effects.signals = [e for e in effects.signals if e.subject not in self._seals]
            effects.notices.append(Withdrawn(self.key, effects.withdraw))
        if not (self._tasks or self._seals or self._notes) and encode_header(header) == before:
            return Step(self.key, None, effects)
        header.step += 1
        effects.notices.append(
            RunUpdate(
                self.key, header.step, header.run.status, header.finished_tasks, header.total_tasks
            )
        )
        record = header.run if self.record_changed else None
        state = encode_header(header)
        writes = Writes(header.step, state, wake_at, self._tasks, self._seals, self._notes, record)
        writes.open = header.run.status in OPEN_RUN
        return Step(self.key, writes, effects)

    def _wake_at(self) -> int | None:
        header = self.header
        if header.run.status not in OPEN_RUN:
            return None
        if header.agenda and (header.ending or self.advancing):
            return 0
        return header.deadline or None
