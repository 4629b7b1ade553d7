"""Hands waiting signals to tasks, in the order in which they came."""

from collections.abc import Iterable
from zlib import crc32

from msgspec import structs

from stretto_blueprint import Node
from stretto_blueprint.signal_names import ANY_WAIT
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.signals import open_waits
from stretto_evaluator.decider.signals.mailbox import NEVER, Mailbox, Signal, is_empty, mailbox_of
from stretto_evaluator.decider.state import Offer, Recheck
from stretto_evaluator.decider.wiring.scripts import check_schema
from stretto_model import payloads
from stretto_model.definition.definitions import HUMAN, RACE, TRY, WAIT
from stretto_model.errors import InvalidArgument
from stretto_model.payloads import EMPTY
from stretto_model.run import blob_refs
from stretto_model.run.records import Outcome, TaskRow
from stretto_model.run.statuses import TaskStatus
from stretto_model.run.steps import Query


def offer_first(draft: Draft) -> None:
    """Has open tasks take their signals before anything else is done."""
    if not is_empty(draft):
        agenda = draft.state.agenda
        agenda[:] = [*(job for job in agenda if not isinstance(job, Offer)), Offer()]


def offer(draft: Draft, job: Offer) -> Query[None]:
    """Offers one signal, since what follows from it may cancel the task that the next is for."""
    mailbox = yield from mailbox_of(draft)
    choices: list[tuple[int, str, TaskRow]] = []
    earliest = NEVER
    while (name := (yield from mailbox.oldest_marked(earliest))) is not None:
        mailbox.mark(name, to_offer=False)
        row = yield from open_waits.first(draft, name)
        signal = row and (yield from next_for(draft, row))
        # One that is due ends without a signal, and so makes way for the next task of its name.
        turn = signal.turn if signal else NEVER
        if row and (signal or is_due(draft, row)) and (row.task.key, turn) != (job.key, job.turn):
            choices.append((turn, name, row))
            earliest = min(earliest, turn)
    for _, name, _ in choices:
        mailbox.mark(name, to_offer=True)
    if choices:
        turn, _, row = min(choices)
        draft.then(Offer(row.task.key, turn))
        draft.then(Recheck(row.task.place))
        draft.use_budget(1)


def take(draft: Draft, row: TaskRow) -> Query[Outcome | bool]:
    """The task's signal. Or else whether one may yet be offered to it."""
    if (signal := (yield from next_for(draft, row))) is None:
        return False
    mailbox, schema = (yield from mailbox_of(draft)), row.task.policy.output_schema
    pending = next((job for job in draft.state.agenda if isinstance(job, Offer)), None)
    if pending is None or pending.key == row.task.key:
        outcome = yield from mailbox.outcome_of(signal)
        outcome = yield from as_outcome_of(draft, row, outcome)
        if signal.fits.get(checksum(schema)) or not (yield from misfit(draft, schema, outcome)):
            mailbox.remove(signal)
            return outcome
        # It stays for a task that it does fit.
        signal.fits[checksum(schema)] = False
        mailbox.save(signal)
    for name in open_waits.names_of(row.task):
        if (yield from mailbox.line(name)):
            mailbox.mark(name, to_offer=True)
    if pending is None:
        draft.then(Offer())
    return True


def next_for(draft: Draft, row: TaskRow) -> Query[Signal | None]:
    """The first signal that came in time for the task, and is not known to be unfit for it."""
    if is_empty(draft):
        return None
    task, names = row.task, open_waits.names_of(row.task)
    if 0 < task.due_at <= task.scheduled_at:
        # A task that never waits is not the next WAIT.
        names = [name for name in names if name != ANY_WAIT]
    signal = yield from _first((yield from mailbox_of(draft)), names, task.policy.output_schema)
    last_moment = max(task.due_at, task.scheduled_at) if task.due_at else NEVER
    return signal if signal and signal.outcome.ended_at <= last_moment else None


def turn_of(draft: Draft, node: Node, rounds: tuple[int, ...] = ()) -> Query[int]:
    """The place in line of the signal that the node would take first, in these shown rounds.

    It is larger than any place if there is no such signal.
    """
    task_type, policy = node.call.spec.task_type, node.call.policy
    if node.type in (TRY, RACE):
        firsts = node.parts if node.type == RACE else node.parts[:1]
        turns = [NEVER]
        for first in (draft.blueprint.nodes[index] for index in firsts if index is not None):
            turns.append((yield from turn_of(draft, first, rounds)))
        return min(turns)
    if is_empty(draft) or task_type not in (WAIT, HUMAN):
        return NEVER
    suffix = "".join(f"__{number}" for number in rounds)
    own = filter(None, (node.ref, policy.signal_name))
    names = [each for name in own for each in (name, name + suffix)]
    names += [ANY_WAIT] if task_type == WAIT else []
    signal = yield from _first((yield from mailbox_of(draft)), names, policy.output_schema)
    return signal.turn if signal else NEVER


def is_due(draft: Draft, row: TaskRow) -> bool:
    return 0 < row.task.due_at <= draft.now


def as_outcome_of(draft: Draft, row: TaskRow, outcome: Outcome) -> Query[Outcome]:
    """A task's outcome from a signal, whose output is laid over what updates have given so far."""
    output = outcome.output
    if row.output != EMPTY:
        before = payloads.decode((yield from blob_refs.resolved(row.output)))
        output = payloads.encode(before | payloads.decode((yield from blob_refs.resolved(output))))
    return structs.replace(outcome, output=output, ended_at=draft.now)


def misfit(draft: Draft, schema: str, outcome: Outcome) -> Query[str]:
    """Why a task with this schema cannot take the outcome, or nothing."""
    if schema and outcome.status is TaskStatus.COMPLETED:
        try:
            yield from check_schema(draft, schema, outcome.output, "The signal")
        except InvalidArgument as error:
            return str(error)
    return ""


def checksum(schema: str) -> int:
    return crc32(schema.encode())


def _first(mailbox: Mailbox, names: Iterable[str], schema: str) -> Query[Signal | None]:
    found, key = [], checksum(schema)
    for name in names:
        if (line := (yield from mailbox.line(name))) is None:
            continue
        for number in line.chunks:
            chunk = yield from mailbox.chunk(line, number)
            if signal := next((each for each in chunk if each.fits.get(key, True)), None):
                found.append(signal)
                break
    return min(found, key=lambda signal: signal.turn, default=None)
