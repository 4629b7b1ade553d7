"""The archive for readers. It imports pyarrow only once a run is opened: that is over 100 MiB."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from stretto_model.records import LogLine, TaskRow
from stretto_storage.blobs import in_thread
from stretto_storage.ports.archive import Copy, HotStore
from stretto_storage.ports.objects import Objects, ObjectsUnavailable

if TYPE_CHECKING:
    from stretto_storage.iceberg.opened import OpenedRuns

T = TypeVar("T")

_TRIES = 3
_DAY_MS = 86_400_000


class IcebergReader:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._opened: OpenedRuns | None = None
        self._turn = asyncio.Lock()

    async def read_tasks(self, copy: Copy, keys: Sequence[str]) -> list[TaskRow | None]:
        return await self._read(lambda runs: runs.read_tasks(copy, keys))

    async def page_tasks(self, copy: Copy, after_seq: int, limit: int) -> list[TaskRow]:
        return await self._read(lambda runs: runs.page_tasks(copy, after_seq, limit))

    async def read_notes(self, copy: Copy, names: Sequence[str]) -> list[bytes | None]:
        return await self._read(lambda runs: runs.read_notes(copy, names))

    async def read_logs(self, copy: Copy, key: str) -> list[LogLine]:
        return await self._read(lambda runs: runs.read_logs(copy, key))

    async def lost(self, copies: Sequence[Copy], store: HotStore) -> set[Copy]:
        # The rows of each of these have files of their own, and were committed together.
        groups = defaultdict[object, list[Copy]](list)
        for copy in copies:
            groups[copy.ended_at // _DAY_MS, copy.run.namespace, copy.batch].append(copy)
        lost = set[Copy]()
        for group in groups.values():
            without = await in_thread(self._tables_without, group)
            if without == {"tasks"}:
                # A run can end before its first task.
                lost.update([each for each in group if await store.page_tasks(each.run, 0, 1)])
            elif without:
                lost.update(group)
        return lost

    def _tables_without(self, copies: list[Copy]) -> set[str]:
        from stretto_storage.iceberg.columns import SCHEMAS
        from stretto_storage.iceberg.scans import tables_without

        for _ in range(_TRIES):
            # A deletion may have replaced the file just now.
            with suppress(FileNotFoundError):
                return tables_without(self._objects, copies)
        return set(SCHEMAS)

    async def _read(self, read: Callable[["OpenedRuns"], T]) -> T:
        async def in_turn() -> T:
            async with self._turn:
                return await in_thread(self._read_afresh, read)

        # A caller that leaves must not let the next one in while the thread is still at work.
        reading = asyncio.create_task(in_turn())
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(reading)

    def _read_afresh(self, read: Callable[["OpenedRuns"], T]) -> T:
        from stretto_storage.iceberg.opened import OpenedRuns

        self._opened = self._opened or OpenedRuns(self._objects)
        for _ in range(_TRIES):
            try:
                return read(self._opened)
            except FileNotFoundError as error:
                # Deleting another run replaces the files that it shared with this one.
                self._opened.forget()
                missing = error
        raise ObjectsUnavailable(f"The archive lacks {missing}. Restore it from a backup.")
