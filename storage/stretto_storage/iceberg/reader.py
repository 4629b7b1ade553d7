"""The archive for readers. It imports pyarrow only once a run is opened: that is over 100 MiB."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from stretto_model.records import LogLine, TaskRow
from stretto_storage.blobs import in_thread
from stretto_storage.ports.archive import Copy
from stretto_storage.ports.objects import Objects, ObjectsUnavailable

if TYPE_CHECKING:
    from stretto_storage.iceberg.opened import OpenedRuns

T = TypeVar("T")

_TRIES = 3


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
