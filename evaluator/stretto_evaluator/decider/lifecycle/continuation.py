"""CONTINUE_AS_NEW: the run ends, and a successor carries on with all that was waiting on it."""

from msgspec import structs

from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle import outbox
from stretto_evaluator.decider.signals import mailbox
from stretto_evaluator.decider.state import Ending
from stretto_model.errors import InvalidArgument, NotFound, StrettoError
from stretto_model.run import blob_refs, chains
from stretto_model.run.commands import Handover, Start
from stretto_model.run.messages import WAKE
from stretto_model.run.records import Run
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import BlueprintRef, NeedBlueprint, Query
from stretto_model.run.trees import lineage_of


def start_successor(draft: Draft, ending: Ending) -> Query[None]:
    """Raises before it changes anything."""
    state, run, row = draft.state, draft.run, (yield from draft.row(ending.key))
    assert row is not None
    task = row.task
    found = yield from _latest_version(draft)
    # The successor gets blobs of its own, since it outlives this run.
    input = yield from blob_refs.resolved(task.input)
    if not mailbox.is_empty(draft):
        # That moves what 0.1.0 kept in the run state to where the successor looks.
        yield from mailbox.mailbox_of(draft)
    first_id, lineage = chains.first_id_of(draft.key.id, run), lineage_of(draft.key.id, run)
    if lineage.head_id == draft.key.id:
        # A chain heads one tree, or continuing would be a way around the tree's limit.
        lineage = structs.replace(lineage, head_id=first_id)
    record = Run(
        found.name,
        found.version,
        found.digest,
        WorkflowStatus.PAUSED if ending.pauses_successor else WorkflowStatus.RUNNING,
        run.correlation_id,
        run.priority,
        started_at=0,
        # A parent tells one end of its child from the next by this.
        reopen_count=run.reopen_count,
        starter=run.starter,
        depth=run.depth,
        task_to_domain=run.task_to_domain,
        idempotency_key=run.idempotency_key,
        masked_fields=tuple(sorted({*run.masked_fields, *found.masked_fields})),
        root_id=run.root_id or draft.key.id,
        lineage=lineage,
        schedule=run.schedule,
        secrets=task.secrets,
        from_data=run.from_data,
        first_id=first_id,
        precedes_clean_up=run.precedes_clean_up,
    )
    handover = Handover(
        state.permit, state.recent_commands, state.waiting_signals, state.receipts, state.has_ledger
    )
    run.successor_id, state.permit = chains.successor_id(draft.key.id), None
    start = Start(draft.key.id, b"", record, input, handover=handover)
    outbox.start_for_certain(draft, run.successor_id, start)


def take_over(draft: Draft, handover: Handover) -> Query[None]:
    """Takes over the predecessor's permit, receipts and signals, in the successor's first step."""
    state, predecessor_id = draft.state, chains.predecessor_of(draft.key.id, draft.run)
    state.permit, state.has_ledger = handover.permit, handover.has_ledger
    state.recent_commands, state.receipts = list(handover.recent_commands), list(handover.receipts)
    if handover.waiting_signals:
        yield from mailbox.inherit(draft, handover.waiting_signals)
    draft.tell(predecessor_id, WAKE)


def _latest_version(draft: Draft) -> Query[BlueprintRef]:
    """A definition that is not registered has only the version that is running."""
    run = draft.run
    if not draft.blueprint.is_inline:
        need = NeedBlueprint(run.name, None)
        found: BlueprintRef | StrettoError = yield from draft.once(need, need)
        if isinstance(found, BlueprintRef):
            return found
        if not isinstance(found, NotFound):
            raise InvalidArgument(f"Its successor could not start: {found}")
    return BlueprintRef(run.name, run.version, run.blueprint)
