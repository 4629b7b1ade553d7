"""What a state can read while one of its tasks is made: its input, variables and context."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from stretto_blueprint import outputs
from stretto_blueprint.notes import SMALL_INPUTS_NOTE, SmallInputs
from stretto_blueprint.variables import value_of
from stretto_evaluator.decider import variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.wiring import scripts
from stretto_model import payloads
from stretto_model.bare_values import unwrap
from stretto_model.expressions.pacing import Pace, TooLong
from stretto_model.payloads import EMPTY, JsonObject
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place
from stretto_model.run.records import INPUT_NOTE, TaskKind, TaskRow
from stretto_model.run.steps import NeedPause, NeedScript, Query
from stretto_states.environment import Env, Work
from stretto_states.flow.calls import execution_arn, machine_arn
from stretto_states.flow.frames import is_inner

T = TypeVar("T")

UNSET: Any = object()
_EPOCH = datetime.fromtimestamp(0, UTC)


class Visit:
    def __init__(
        self, draft: Draft, place: Place, attempt: int = 0, ended: TaskRow | None = None
    ) -> None:
        program, node = draft.blueprint.program, draft.blueprint.by_id[place.node]
        assert program is not None and node.call.spec.machine_step is not None
        self.draft, self.place, self.program = draft, place, program
        self.step = node.call.spec.machine_step
        self.state = program.states[self.step.state]
        self.frame = program.around(self.step.state)
        self._node, self._attempt, self.ended = node, attempt, ended
        # The state's input is in its frame's variable, and so need not be stored again.
        self.has_stored_input = False

    def input(self) -> Query[Any]:
        if found := (yield from variables.own_at(self.draft, self.place)).get(self.frame.data):
            self.has_stored_input = True
            if found.value:
                return payloads.decode(found.value)
            return (yield from self.variable(self.frame.data))
        if self.frame.is_top:
            return (yield from self._run_input())
        depth = self._node.item_depth - 1
        owner = self.draft.blueprint.owner_of(self.place, depth)
        item = yield from outputs.item_at(self.draft, owner, self.place.rounds[depth] - 1)
        return payloads.decode(item)

    def variable(self, name: str) -> Query[Any]:
        return variable(self.draft, name, self.place)

    def env(self) -> Query[Env]:
        """The environment for the state's expressions, with only the variables that they name."""
        reads, values = self.state.reads, {}
        for name in reads.variables:
            stored = self.frame.visible.get(name)
            value = (yield from self.variable(stored)) if stored else UNSET
            if stored and is_inner(stored) and value is not UNSET:
                value = value[0] if value else UNSET
            if value is not UNSET:
                values[name] = value
        context = (yield from self._context()) if reads.context else {}
        draft = self.draft
        seed = draft.task_id(self.place.key(self._attempt, draft.run.generation))
        return Env(values, context, seed, draft.now)

    def row(self, ref: str) -> Query[TaskRow | None]:
        """The newest attempt at another of the state's tasks, in this visit."""
        return self.draft.latest_at(self._beside(ref))

    def do(self, begin: Callable[..., Work[T]], *arguments: Any, env: Env) -> Query[T]:
        """Does the work, and begins it again in a thread if its paths turn out to be long."""
        draws, given, env.pace = env.draws, env.given, self.draft.pace

        def whole(pace: Pace) -> T:
            env.draws, env.given, env.pace = draws, given, pace
            return _finish(begin(*arguments, env), pace)

        with suppress(TooLong):
            return (yield from self._drive(begin(*arguments, env)))
        return (yield from scripts.in_thread(self.draft, whole))

    def _drive(self, work: Work[T]) -> Query[T]:
        """Runs the JSONata that it asks for in the sandbox."""
        answer: Any = None
        while True:
            try:
                query = work.send(answer)
            except StopIteration as end:
                result: T = end.value
                return result
            if query is None:
                answer = yield NeedPause()
            else:
                given = yield from scripts.run(
                    self.draft, NeedScript("jsonata", query.source, query.data)
                )
                answer = given.value, given.error

    def _beside(self, ref: str) -> Place:
        node = self.draft.blueprint.by_ref[ref]
        return Place(node.id, self.place.rounds[: len(node.scopes)])

    def _context(self) -> Query[JsonObject]:
        draft, run, name = self.draft, self.draft.run, self.state.name
        entered_at, retries = draft.now, 0
        if self.step.first and (row := (yield from self.row(self.step.first))):
            entered_at = row.task.first_scheduled_at
            retries = row.task.attempt if row.task.kind is TaskKind.TRY else 0
        execution = {
            "Id": execution_arn(run.name, draft.key.id),
            "Name": run.idempotency_key or draft.key.id,
            "RoleArn": "arn:aws:iam::000000000000:role/stretto",
            "StartTime": timestamp(run.started_at),
            "RedriveCount": run.reopen_count,
        }
        if run.reopen_count:
            execution["RedriveTime"] = timestamp(run.reopened_at)
        if self.state.reads.execution_input:
            execution["Input"] = yield from self._execution_input()
        context = {
            "Execution": execution,
            "State": {"EnteredTime": timestamp(entered_at), "Name": name, "RetryCount": retries},
            "StateMachine": {"Id": machine_arn(run.name), "Name": run.name},
        }
        if (resource := self.program.resources.get(name)) and resource.waits_for_token:
            context["Task"] = {"Token": (yield from self._token())}
        return context

    def _token(self) -> Query[str]:
        """The id of the task that waits for it."""
        draft = self.draft
        if self._node.ref == self.state.name:
            return draft.task_id(self.place.key(self._attempt, draft.run.generation))
        # A catcher lies in another part of the TRY, so the row is not beside it.
        row = yield from draft.by_ref(self.state.name, self.place)
        return draft.task_id(row.task.key) if row else ""

    def _execution_input(self) -> Query[Any]:
        """Each item of a Map may name a small field of an input that holds all of the items."""
        draft, keys = self.draft, self.state.reads.input_fields
        if keys is not None and draft.state.has_large_input:
            note = yield from draft.decoded_note(SMALL_INPUTS_NOTE, SmallInputs)
            if note and keys.isdisjoint(note.other_keys):
                return unwrap(payloads.decode((yield from blob_refs.resolved(note.values))))
        return (yield from self._run_input())

    def _run_input(self) -> Query[Any]:
        documents = self.draft.documents
        if (known := ("", "machine's input")) not in documents:
            stored = yield from self.draft.note(INPUT_NOTE)
            documents[known] = unwrap(payloads.decode(stored or EMPTY))
        return documents[known]


def _finish(work: Work[T], pace: Pace) -> T:
    while True:
        try:
            query = next(work)
        except StopIteration as end:
            result: T = end.value
            return result
        assert query is None, "a state that has paths has no JSONata"
        pace.give_way()


def variable(draft: Draft, name: str, near: Place | None) -> Query[Any]:
    if (found := (yield from variables.find(draft, name, near))) is None:
        return UNSET
    if found.value:
        return payloads.decode(found.value)
    # A large one is decoded once for all the tasks of a step.
    if (known := (found.key, f"variable {name}")) not in draft.documents:
        draft.documents[known] = payloads.decode((yield from value_of(draft, found)))
    return draft.documents[known]


def timestamp(ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
