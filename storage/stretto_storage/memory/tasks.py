"""Task queues within one process."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec import structs

from stretto_model.clock import Clock, now_ms
from stretto_model.keys import RunKey, TaskAddress
from stretto_model.messages import POLLED, QueuedTask
from stretto_model.remaining import Queue
from stretto_storage.memory.timers import Timers
from stretto_storage.ports import Presence

K = TypeVar("K")


class _Holder:
    __slots__ = ("expires", "task_types", "tasks")

    def __init__(self, expires: int) -> None:
        self.expires = expires
        self.task_types: list[str] = []
        self.tasks: set[TaskAddress] = set()


class MemoryTaskQueues:
    """An entry with a holder is running, one with a due time is delayed, and the rest are ready."""

    def __init__(self, grace_ms: int, clock: Clock = now_ms) -> None:
        self.grace_ms = grace_ms
        self._clock = clock
        self._entries: dict[TaskAddress, QueuedTask] = {}
        # By namespace and task type, then by priority.
        self._ready: dict[tuple[str, str], dict[int, OrderedDict[TaskAddress, None]]] = {}
        self._delayed = Timers[TaskAddress](clock, self._become_due)
        self._holders: dict[tuple[str, str], _Holder] = {}
        self._depths: defaultdict[str, dict[str, Queue]] = defaultdict(dict)
        self._groups: dict[tuple[RunKey, str], Queue] = {}
        self._listeners: list[Callable[[str, str], None]] = []

    def on_ready(self, wake: Callable[[str, str], None]) -> None:
        self._listeners.append(wake)

    async def push(self, tasks: Sequence[QueuedTask]) -> int:
        before = len(self._entries)
        for task in tasks:
            if task.address not in self._entries:
                self._add(structs.replace(task))
        return len(self._entries) - before

    async def lease(
        self, namespace: str, holder: str, wanted: Mapping[str, int], total: int
    ) -> dict[str, list[TaskAddress]]:
        taken: dict[str, list[TaskAddress]] = {}
        turns = deque(name for name, count in wanted.items() if count > 0)
        while turns and total > 0:
            name = turns.popleft()
            if levels := self._ready.get((namespace, name)):
                task = self._take(next(iter(levels[max(levels)])))
                task.holder = holder
                self._add(task)
                taken.setdefault(name, []).append(task.address)
                total -= 1
                if len(taken[name]) < wanted[name]:
                    turns.append(name)
        return taken

    async def move(self, tasks: Sequence[QueuedTask], *, held_by: str) -> None:
        for task in tasks:
            entry = self._entries.get(task.address)
            if entry and entry.holder == held_by:
                self._take(task.address)
                self._add(structs.replace(task))

    async def remove(self, addresses: Sequence[TaskAddress]) -> None:
        for address in addresses:
            if address in self._entries:
                self._take(address)

    async def attend(self, presences: Sequence[Presence]) -> None:
        for presence in presences:
            holder = self._holder(presence.namespace, presence.holder)
            holder.expires = self._clock() + self.grace_ms
            holder.task_types = presence.task_types

    async def held(self, holders: Sequence[tuple[str, str]]) -> list[list[TaskAddress]]:
        return [list(self._holders[key].tasks) if key in self._holders else [] for key in holders]

    async def expired(self) -> list[tuple[str, str]]:
        now = self._clock()
        gone = [key for key, holder in self._holders.items() if holder.expires <= now]
        for key in gone:
            if not self._holders[key].tasks:
                del self._holders[key]
        return [key for key in gone if key in self._holders and key[1] != POLLED]

    async def depths(self, namespace: str) -> list[Queue]:
        now = self._clock()
        workers = Counter(
            task_type
            for (owner, _), holder in self._holders.items()
            if owner == namespace and holder.expires > now
            for task_type in holder.task_types
        )
        depths = self._depths.get(namespace, {})
        return [
            structs.replace(depths.get(name) or Queue(name), workers=workers[name])
            for name in sorted({*depths, *workers})
        ]

    async def group_depths(self, run: RunKey, groups: Sequence[str]) -> list[Queue]:
        return [structs.replace(self._groups.get((run, group)) or Queue("")) for group in groups]

    def _holder(self, namespace: str, name: str) -> _Holder:
        holder = self._holders.get((namespace, name))
        if holder is None:
            self._holders[namespace, name] = holder = _Holder(self._clock() + self.grace_ms)
        return holder

    def _add(self, task: QueuedTask) -> None:
        address = task.address
        namespace = address.run.namespace
        self._entries[address] = task
        if task.holder:
            self._holder(namespace, task.holder).tasks.add(address)
        elif task.due and task.due > self._clock():
            self._delayed.set(address, task.due)
        else:
            task.due = 0
            queue = (namespace, task.task_type)
            if (levels := self._ready.get(queue)) is None:
                self._ready[queue] = levels = {}
            if (level := levels.get(task.priority)) is None:
                levels[task.priority] = level = OrderedDict()
            level[address] = None
            for wake in self._listeners:
                wake(*queue)
        self._count(task, 1)

    def _take(self, address: TaskAddress) -> QueuedTask:
        task = self._entries.pop(address)
        namespace = address.run.namespace
        if task.holder:
            self._holders[namespace, task.holder].tasks.remove(address)
        elif task.due:
            self._delayed.cancel(address)
        else:
            levels = self._ready[namespace, task.task_type]
            del levels[task.priority][address]
            if not levels[task.priority]:
                del levels[task.priority]
                if not levels:
                    del self._ready[namespace, task.task_type]
        self._count(task, -1)
        return task

    def _become_due(self, address: TaskAddress) -> None:
        task = self._take(address)
        task.due = 0
        self._add(task)

    def _count(self, task: QueuedTask, change: int) -> None:
        run = task.address.run
        depths = self._depths[run.namespace]
        if not _adjust(depths, task.task_type, task.task_type, task, change) and not depths:
            del self._depths[run.namespace]
        if task.group:
            _adjust(self._groups, (run, task.group), "", task, change)


def _adjust(counts: dict[K, Queue], key: K, name: str, task: QueuedTask, change: int) -> bool:
    """False once the count is empty, and forgotten."""
    if (queue := counts.get(key)) is None:
        counts[key] = queue = Queue(name)
    if task.holder:
        queue.running += change
    elif task.due:
        queue.delayed += change
    else:
        queue.ready += change
    if queue.running or queue.delayed or queue.ready:
        return True
    del counts[key]
    return False
