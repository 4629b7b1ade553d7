"""Rebuilds queue entries and timers from the store."""

import asyncio

from stretto_model.deadlines import next_timeout
from stretto_model.messages import WAKE, QueuedTask, Signal, queued_task
from stretto_model.records import Kind
from stretto_storage.ports import Backends, OpenRun

_PAGE = 500


async def repair(backends: Backends) -> int:
    """Safe beside live work: whatever it adds needlessly is dropped when its row is read.

    Returns how many entries and signals were missing.
    """
    mended = 0
    async for page in backends.runs.open_runs():
        for run in page:
            mended += await _repair_run(backends, run)
    return mended


async def _repair_run(backends: Backends, run: OpenRun) -> int:
    mended = after = 0
    if run.wake_at is not None:
        mended += await backends.signals.restore([Signal(run.key, WAKE, run.wake_at)])
    while rows := await backends.runs.page_tasks(run.key, after, _PAGE):
        tasks: list[QueuedTask] = []
        signals: list[Signal] = []
        for row in rows:
            if row.sealed or row.task.kind is not Kind.WORKER:
                continue
            if row.result:
                signals.append(Signal(run.key, row.task.key))
                continue
            if not (row.progress and row.progress.lost):
                tasks.append(queued_task(run.key, row))
            if timeout := next_timeout(row):
                signals.append(Signal(run.key, row.task.key, timeout[0]))
        mended += await backends.tasks.push(tasks)
        # A paused run has no task timers, and looks at every result when it resumes.
        if not run.paused:
            mended += await backends.signals.restore(signals)
        after = rows[-1].task.seq
        await asyncio.sleep(0)
    return mended
