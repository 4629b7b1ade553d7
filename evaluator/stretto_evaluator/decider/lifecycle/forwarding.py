"""A run that has a successor passes commands on, so that every id of a chain is a handle on it.

The first run that a command meets looks for the newest. From there it goes from run to run.
It catches up, since a run takes at least two steps and passing a command on takes one.
"""

from collections.abc import Sequence

from msgspec import structs

from stretto_blueprint.notes import pending_start_note
from stretto_evaluator.decider.draft import Draft
from stretto_model.errors import WrongState
from stretto_model.run import blob_refs, chains
from stretto_model.run import commands as asks
from stretto_model.run.commands import Command, Start
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import Answer, RunMessage
from stretto_model.run.steps import Effects, NeedRuns, Query

# These commands are about what one run has stored, and not about the work that goes on.
_STAYING = Start | asks.Hide | asks.Delete | asks.Archive | asks.Evict | asks.Erased | asks.Returned


def forward(draft: Draft, messages: Sequence[RunMessage]) -> Query[Sequence[RunMessage]]:
    """Gives the messages that are for this run itself."""
    if not draft.run.successor_id:
        return messages
    staying, newest_id = [], ""
    for message in messages:
        if message.command is None or isinstance(message.command, _STAYING):
            staying.append(message)
        elif refusal := _refusal(draft, message.command):
            draft.effects.answers += [(message.ask, refusal)] if message.ask else []
        else:
            if not (message.is_forwarded or newest_id):
                newest_id = yield from _look_ahead(draft)
            target = RunKey(draft.key.namespace, newest_id or draft.run.successor_id)
            command = yield from _without_blob_refs(message.command)
            draft.effects.messages.append(
                structs.replace(message, run=target, command=command, is_forwarded=True)
            )
    return staying


def put_off(effects: Effects, message: RunMessage) -> None:
    """Answers that a command came before the successor's start, so that its sender repeats it."""
    if message.ask:
        effects.answers.append((message.ask, Answer(is_early=True)))


def _refusal(draft: Draft, command: Command) -> Answer | None:
    """Refuses to reopen a run that has continued, which would make two chains of one."""
    if isinstance(command, asks.Retry) and command.for_child:
        return Answer(took_effect=False)
    if not isinstance(command, asks.Restart | asks.Rerun):
        return None
    return Answer(
        WrongState.code,
        f"The workflow {draft.key.id} has continued as {draft.run.successor_id}. Only the newest "
        "run of a chain can be restarted or rerun.",
    )


def _look_ahead(draft: Draft) -> Query[str]:
    state = draft.state
    known_id = chains.successor_id(draft.key.id, max(state.newest_ahead, 1))
    [found] = yield NeedRuns([known_id])
    if found is None:
        # Its start may have been lost with the queues.
        if start := (yield from draft.decoded_note(pending_start_note(known_id), Start)):
            draft.order(known_id, start)
        return known_id
    steps, found = yield from chains.steps_ahead(known_id, found)
    state.newest_ahead = max(state.newest_ahead, 1) + steps
    return chains.successor_id(known_id, steps)


def _without_blob_refs(command: Command) -> Query[Command]:
    """Resolves a command's large values, which its sender stored as blobs of this run."""
    if isinstance(command, asks.SendSignal):
        output = yield from blob_refs.resolved(command.outcome.output)
        return structs.replace(command, outcome=structs.replace(command.outcome, output=output))
    if isinstance(command, asks.Skip):
        input = yield from blob_refs.resolved(command.input)
        output = yield from blob_refs.resolved(command.output)
        return structs.replace(command, input=input, output=output)
    return command
