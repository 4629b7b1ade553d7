"""Says what remains of a run. A dynamic fork costs the same few reads whatever its size."""

from collections import Counter

from msgspec import structs

from stretto_evaluator.blueprint import Node, RunView
from stretto_evaluator.blueprint.view import SLICE
from stretto_evaluator.blueprints import BlueprintCache
from stretto_evaluator.decider import Header, decode_header
from stretto_evaluator.work_items import Scene, fan_out_item, join_item, summary_item, task_item
from stretto_model.clock import Clock, now_ms
from stretto_model.definitions import FORK_JOIN, FORK_JOIN_DYNAMIC
from stretto_model.errors import no_such_run
from stretto_model.keys import Place, RunKey
from stretto_model.messages import RunUpdate, fan_out_group
from stretto_model.records import TaskRow
from stretto_model.remaining import Remaining, WorkCounts, WorkItem, WorkState
from stretto_storage.ports import Backends
from stretto_storage.ports.facts import complete

_ITEMS_PER_STATE = 50
# A written fork with more branches than this is summarised like a dynamic one.
_LISTED_BRANCHES = 20


class Inspector:
    def __init__(
        self, backends: Backends, blueprints: BlueprintCache, clock: Clock = now_ms
    ) -> None:
        self._backends = backends
        self._blueprints = blueprints
        self._clock = clock

    async def progress(self, key: RunKey) -> RunUpdate:
        header = await self.header(key)
        return RunUpdate(
            key, header.step, header.run.status, header.finished_tasks, header.total_tasks
        )

    async def remaining(self, key: RunKey) -> Remaining:
        run = (await self.header(key)).run
        blueprint = await self._blueprints.get(key.namespace, run.blueprint)
        queues = await self._backends.tasks.depths(key.namespace)
        scene = Scene(key, run.status, self._clock(), {queue.task_type: queue for queue in queues})
        report = _Report()
        for start in range(0, len(blueprint.nodes), SLICE):
            view = RunView(blueprint)
            nodes = blueprint.nodes[start : start + SLICE]
            # A fork's own row says nothing, and can be large.
            places = [Place(node.index) for node in nodes if not _is_fork(node)]
            rows = iter(await complete(self._backends, key, view.latest(places)))
            for node in nodes:
                row = None if _is_fork(node) else next(rows)
                report.add(node, await self._item(scene, view, node, row))
        items = report.items()
        return Remaining(key.id, run.name, run.status, run.reason, report.counts, *items)

    async def header(self, key: RunKey) -> Header:
        [stored] = await self._backends.runs.read_headers([key])
        if stored is None:
            raise no_such_run(key.id)
        return decode_header(stored)

    async def _item(
        self, scene: Scene, view: RunView, node: Node, row: TaskRow | None
    ) -> WorkItem | None:
        if node.is_worker:
            return task_item(scene, node.ref, node.spec.task_type, row)
        if node.spec.type == FORK_JOIN:
            return None
        if node.spec.type == FORK_JOIN_DYNAMIC:
            groups = [fan_out_group(Place(node.index), retries=each) for each in (False, True)]
            first, retries = await self._backends.tasks.group_depths(scene.key, groups)
            reading = fan_out_item(scene, view, node, first, retries)
        else:
            reading = join_item(scene, view, node, row)
        return await complete(self._backends, scene.key, reading)


def _is_fork(node: Node) -> bool:
    return node.spec.type in (FORK_JOIN, FORK_JOIN_DYNAMIC)


class _Fold:
    """A wide written fork: the counts of everything inside it, and one example of each state."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.counts = WorkCounts()
        self.examples: dict[WorkState, WorkItem] = {}


class _Report:
    def __init__(self) -> None:
        self.counts = WorkCounts()
        self._entries: list[WorkItem | _Fold] = []
        self._fold: _Fold | None = None

    def add(self, node: Node, item: WorkItem | None) -> None:
        if self._fold and node.index == self._fold.node.next:
            self._fold = None
        if item is None:
            if self._fold is None and len(node.branches) > _LISTED_BRANCHES:
                self._fold = _Fold(node)
                self._entries.append(self._fold)
            return
        if self._fold is None:
            self._entries.append(item)
        if node.is_worker or item.fan_out:
            _count(self.counts, item)
            if self._fold:
                _count(self._fold.counts, item)
                self._fold.examples.setdefault(item.state, item)

    def items(self) -> tuple[list[WorkItem], int]:
        listed: list[WorkItem] = []
        seen = Counter[WorkState]()
        for entry in self._entries:
            if isinstance(entry, _Fold):
                entry = summary_item(entry.node.ref, FORK_JOIN, entry.counts, entry.examples)
            seen[entry.state] += 1
            if seen[entry.state] <= _ITEMS_PER_STATE:
                listed.append(entry)
        return listed, len(self._entries) - len(listed)


def _count(counts: WorkCounts, item: WorkItem) -> None:
    if item.fan_out is None:
        counts.add(item.state)
        return
    for state, number in zip(WorkState, structs.astuple(item.fan_out), strict=True):
        counts.add(state, number)
