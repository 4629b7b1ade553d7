"""A run that has handed on waiting signals keeps its rows until no later run reads them.

Before it is deleted or leaves the hot store, it recalls them. The recall is forwarded to the newest
run of the chain, which makes copies and then replies. The reply stays true, since a run can borrow
only what its predecessor had.
"""

from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.signals.mailbox import mailbox_of
from stretto_evaluator.decider.state import RunState
from stretto_model.run import chains
from stretto_model.run.commands import Recall, Returned
from stretto_model.run.steps import Query


def may_lend(state: RunState) -> bool:
    return bool(state.run.successor_id and state.waiting_signals)


def recall(draft: Draft, *, again: bool = False) -> None:
    state = draft.state
    # A successor that has not begun would drop the message.
    if may_lend(state) and not state.pending_starts and (again or not state.is_recalling):
        state.is_recalling = True
        number = chains.number_in_chain(draft.key.id, draft.run)
        draft.order(draft.run.successor_id, Recall(draft.key.id, number))
        draft.resend_later()


def give_back(draft: Draft, command: Recall) -> Query[None]:
    if draft.state.waiting_signals:
        yield from (yield from mailbox_of(draft)).stop_borrowing_from(command.number)
    draft.order(command.request_id, Returned(draft.key.id))


def note_returned(state: RunState) -> None:
    state.waiting_signals, state.is_recalling = 0, False
