"""Reading runs and tasks."""

import asyncio
from collections.abc import AsyncGenerator

from msgspec import Struct

from stretto_control_plane.evaluators import Evaluators
from stretto_control_plane.listeners import Listeners
from stretto_evaluator.blueprint import RunView
from stretto_evaluator.blueprint.view import is_gathered
from stretto_evaluator.blueprints import BlueprintCache
from stretto_model.arguments import page_number, page_size
from stretto_model.errors import no_such_run
from stretto_model.keys import RunKey, no_such_task, task_address
from stretto_model.messages import RunUpdate
from stretto_model.payloads import EMPTY
from stretto_model.records import INPUT_NOTE, Run, TaskRow
from stretto_model.remaining import Queue, Remaining
from stretto_model.statuses import OPEN_RUN
from stretto_storage.ports import Backends
from stretto_storage.ports.facts import complete

_SECONDS_BETWEEN_UPDATES = 0.1


class RunDetails(Struct):
    key: RunKey
    run: Run
    input: bytes | None = None
    output: bytes | None = None


class TaskDetails(Struct):
    run: RunKey
    row: TaskRow
    input: bytes | None = None
    output: bytes | None = None


class Queries:
    def __init__(
        self,
        backends: Backends,
        blueprints: BlueprintCache,
        listeners: Listeners,
        inspector: Evaluators,
    ) -> None:
        self._backends = backends
        self._blueprints = blueprints
        self._listeners = listeners
        self._inspector = inspector

    async def run(
        self,
        key: RunKey,
        *,
        with_input: bool = False,
        with_output: bool = False,
        wait: bool = False,
    ) -> RunDetails:
        run = await (self._ended(key) if wait else self._record(key))
        details = RunDetails(key, run)
        if with_input:
            [stored] = await self._backends.runs.read_notes([(key, INPUT_NOTE)])
            details.input = stored or EMPTY
        if with_output and run.status not in OPEN_RUN:
            view = await self._view(key, run)
            details.output = await complete(self._backends, key, view.run_output(run))
        return details

    async def tasks(
        self, key: RunKey, size: int, token: str, *, with_payloads: bool
    ) -> tuple[list[TaskDetails], str]:
        after, limit = page_number(token or "0"), page_size(size)
        run = await self._record(key)
        rows = await self._backends.runs.page_tasks(key, after, limit)
        page = [TaskDetails(key, row) for row in rows]
        if with_payloads:
            view = await self._view(key, run)
            for details in page:
                details.input = view.input(details.row)
                details.output = None if is_gathered(details.row) else details.row.output
        more = rows and await self._backends.runs.page_tasks(key, rows[-1].task.seq, 1)
        return page, str(rows[-1].task.seq) if more else ""

    async def task(self, namespace: str, task_id: str) -> TaskDetails:
        address = task_address(namespace, task_id)
        [row] = await self._backends.runs.read_tasks([address]) if address else [None]
        if address is None or row is None:
            raise no_such_task(task_id)
        view = await self._view(address.run, await self._record(address.run))
        output = await complete(self._backends, address.run, view.output(row))
        return TaskDetails(address.run, row, view.input(row), output)

    async def watch(self, key: RunKey) -> AsyncGenerator[RunUpdate, None]:
        with self._listeners.watch(key, only_the_end=False) as watch:
            update = await self._inspector.progress(key)
            yield update
            while update.status in OPEN_RUN:
                heard = await watch.next() or await self._inspector.progress(key)
                if heard.step > update.step:
                    yield (update := heard)
                    if update.status in OPEN_RUN:
                        await asyncio.sleep(_SECONDS_BETWEEN_UPDATES)

    async def remaining(self, key: RunKey) -> Remaining:
        return await self._inspector.remaining(key)

    async def queues(self, namespace: str) -> list[Queue]:
        return await self._backends.tasks.depths(namespace)

    async def _record(self, key: RunKey) -> Run:
        [run] = await self._backends.runs.read_runs([key])
        if run is None:
            raise no_such_run(key.id)
        return run

    async def _ended(self, key: RunKey) -> Run:
        # Listen before reading, or the end could fall between the two.
        with self._listeners.watch(key, only_the_end=True) as watch:
            while (run := await self._record(key)).status in OPEN_RUN:
                await watch.next()
            return run

    async def _view(self, key: RunKey, run: Run) -> RunView:
        return RunView(await self._blueprints.get(key.namespace, run.blueprint))
