"""What the queues should hold, going by the store."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from stretto_model.deadlines import next_timeout
from stretto_model.keys import RunKey, TaskAddress
from stretto_model.messages import WAKE, QueuedTask, Signal, queued_task
from stretto_model.records import Kind, Run, TaskRow
from stretto_model.statuses import WorkflowStatus
from stretto_storage.ports import OpenRun, RunStore

_PAGE = 500


class Want(Struct):
    """An entry or a signal, and the stored fact that calls for it."""

    run: RunKey
    item: QueuedTask | Signal
    # None if it is the run's header that does.
    row: TaskRow | None = None


async def wants_of(store: RunStore, run: OpenRun, record: Run | None) -> AsyncIterator[list[Want]]:
    if run.wake_at is not None:
        yield [Want(run.key, Signal(run.key, WAKE, run.wake_at))]
    after = 0
    while record and (rows := await store.page_tasks(run.key, after, _PAGE)):
        wants = (Want(run.key, item, row) for row in rows for item in _items(run.key, row))
        yield [want for want in wants if _is_heeded(want, record)]
        after = rows[-1].task.seq


async def still_wanted(store: RunStore, wants: Sequence[Want]) -> list[Want]:
    """Those whose facts have not changed."""
    runs = list({want.run: None for want in wants})
    records = dict(zip(runs, await store.read_runs(runs), strict=True))
    wake_ats = dict(zip(runs, await store.read_wake_ats(runs), strict=True))
    addresses = [TaskAddress(want.run, want.row.task.key) for want in wants if want.row]
    rows = iter(await store.read_tasks(addresses))
    return [
        want
        for want in wants
        if (
            next(rows) == want.row and _is_heeded(want, records[want.run])
            if want.row
            else wake_ats[want.run] == want.item.due
        )
    ]


def _is_heeded(want: Want, record: Run | None) -> bool:
    """A paused run has no task timers, and looks at every result when it resumes."""
    running = record is not None and record.status is WorkflowStatus.RUNNING
    return running or isinstance(want.item, QueuedTask)


def _items(run: RunKey, row: TaskRow) -> list[QueuedTask | Signal]:
    if row.sealed or row.task.kind is not Kind.WORKER:
        return []
    if row.result:
        return [Signal(run, row.task.key)]
    items: list[QueuedTask | Signal] = []
    if not (row.progress and row.progress.lost):
        items.append(queued_task(run, row))
    if timeout := next_timeout(row):
        items.append(Signal(run, row.task.key, timeout[0]))
    return items
