"""Adds runs to the tables, and removes them.

A table gets all of a run's rows in one commit, which stands only if the table is still as it was
when they were found missing. So nothing is doubled. `workflows` is the first to get a run and the
last to lose it, so it knows of every copy that a crash has left unfinished.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pyiceberg.expressions import AlwaysTrue, And, BooleanExpression
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from stretto_model.clock import now_ms
from stretto_model.errors import Unavailable
from stretto_model.keys import RunKey, TaskAddress
from stretto_model.limits import LONGEST_ARCHIVE_WRITE_MS, MIB
from stretto_model.payloads import EMPTY
from stretto_model.records import INPUT_NOTE, OUTPUT_NOTE, Run
from stretto_storage.blobs import in_thread
from stretto_storage.codec import decode_run
from stretto_storage.iceberg import columns
from stretto_storage.iceberg.columns import Row
from stretto_storage.iceberg.scans import among, files_where, within
from stretto_storage.iceberg.table import ArchiveTable
from stretto_storage.ports.archive import Copy, HotStore
from stretto_storage.ports.objects import Objects

# Before compression. They bound the memory of writing, and what a reader fetches for one row.
_FILE_BYTES = 4 * MIB
_FILE_ROWS = 5_000
_RUNS_AT_ONCE = 8
_PAGE = 100

_Rows = Callable[[Copy], AsyncIterator[list[Row]]]
_Missing = Callable[[Table], list[Copy]]


class IcebergWriter:
    def __init__(self, objects: Objects) -> None:
        self._workflows = ArchiveTable(objects, "workflows")
        self._tasks = ArchiveTable(objects, "tasks")
        self._notes = ArchiveTable(objects, "notes")

    async def add(self, runs: Mapping[RunKey, Run], store: HotStore) -> list[Copy]:
        batch, copies = os.urandom(8).hex(), list[Copy]()

        def unlisted(table: Table) -> list[Copy]:
            found = {each.run: each for each in self._find(table, runs, _ending_like(runs))}
            new = [Copy(key, run.turn, run.ended_at, batch) for key, run in runs.items()]
            new = [each for each in new if not _is_same_end(each, found.get(each.run))]
            copies[:] = (found | {each.run: each for each in new}).values()
            return new

        async def workflow_rows(copy: Copy) -> AsyncIterator[list[Row]]:
            notes = await store.read_notes([(copy.run, INPUT_NOTE), (copy.run, OUTPUT_NOTE)])
            yield [columns.workflow_row(copy, runs[copy.run], *(each or EMPTY for each in notes))]

        async def task_rows(copy: Copy) -> AsyncIterator[list[Row]]:
            after = 0
            while rows := await store.page_tasks(copy.run, after, _PAGE):
                addresses = [TaskAddress(copy.run, row.task.key) for row in rows]
                logs = await asyncio.gather(*map(store.read_logs, addresses))
                yield [
                    columns.task_row(copy, runs[copy.run], *each)
                    for each in zip(rows, logs, strict=True)
                ]
                after = rows[-1].task.seq

        async def note_rows(copy: Copy) -> AsyncIterator[list[Row]]:
            async for notes in store.all_notes(copy.run):
                yield [columns.note_row(copy, *each) for each in notes]

        with _racing():
            await _add(self._workflows, unlisted, workflow_rows)
            await _add(self._tasks, _absent(self._tasks, copies), task_rows)
            await _add(self._notes, _absent(self._notes, copies), note_rows)
        return copies

    async def copies(self, runs: Sequence[RunKey]) -> list[Copy]:
        where = among("workflow_id", (run.id for run in runs))
        with _racing():
            return await in_thread(lambda: self._find(self._workflows.current(), runs, where))

    async def all_copies(self) -> AsyncIterator[list[Copy]]:
        archive, seen, is_done = self._workflows, set[str](), False
        while not is_done:
            with _racing():
                files = await in_thread(lambda: files_where(archive.current(), AlwaysTrue()))
            is_done = True
            for location in sorted({file.file_path for file in files} - seen):
                seen.add(location)
                try:
                    yield await in_thread(self._copies_in, location, None)
                except FileNotFoundError:
                    # A deletion has moved its other rows to a new file.
                    is_done = False

    async def remove(self, copies: Sequence[Copy]) -> None:
        with _racing():
            for table in (self._notes, self._tasks, self._workflows):
                await in_thread(table.remove, copies)

    async def tidy(self, older_than: int) -> None:
        with _racing():
            for table in (self._notes, self._tasks, self._workflows):
                await in_thread(table.tidy, older_than)

    def _find(self, table: Table, runs: Iterable[RunKey], where: BooleanExpression) -> list[Copy]:
        """Each run's earlier ends come first."""
        wanted, found = set(runs), []
        where = And(among("namespace", (run.namespace for run in wanted)), where)
        for file in files_where(table, where):
            found += self._copies_in(file.file_path, wanted)
        return sorted(found, key=lambda copy: (copy.turn, copy.ended_at))

    def _copies_in(self, location: str, wanted: set[RunKey] | None) -> list[Copy]:
        rows = self._workflows.read(location, ("namespace", "workflow_id", "batch", "record"))
        found = []
        for row in rows.to_pylist():
            key = RunKey(row["namespace"], row["workflow_id"])
            if wanted is None or key in wanted:
                run = decode_run(row["record"])
                found.append(Copy(key, run.turn, run.ended_at, row["batch"]))
        return found


async def _add(archive: ArchiveTable, missing: _Missing, rows_of: _Rows) -> None:
    began, written, files = now_ms(), list[Copy](), list[DataFile]()
    while True:
        table = await in_thread(archive.current)
        # After a lost race the files are still good, unless the winner wrote some of these runs.
        if (wanted := await in_thread(missing, table)) != written:
            await in_thread(archive.discard, files)
            written, files = wanted, await _write(archive, table, wanted, rows_of)
        if now_ms() - began > LONGEST_ARCHIVE_WRITE_MS:
            raise Unavailable(
                "A batch took so long that its first files may have been tidied away."
            )
        if not files or await in_thread(archive.append, table, files):
            return


async def _write(
    archive: ArchiveTable, table: Table, copies: list[Copy], rows_of: _Rows
) -> list[DataFile]:
    files: list[DataFile] = []
    pile: list[Row] = []
    size, left, turn = 0, iter(copies), asyncio.Lock()

    async def flush() -> None:
        nonlocal size
        rows, pile[:], size = pile[:], [], 0
        files.extend(await in_thread(archive.write, table, rows))

    async def work() -> None:
        nonlocal size
        for copy in left:
            async for rows in rows_of(copy):
                async with turn:
                    pile.extend(rows)
                    size += sum(len(row["record"]) + len(row.get("logs") or "") for row in rows)
                    if size >= _FILE_BYTES or len(pile) >= _FILE_ROWS:
                        await flush()

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_RUNS_AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    await flush()
    return files


def _absent(archive: ArchiveTable, copies: list[Copy]) -> _Missing:
    def absent(table: Table) -> list[Copy]:
        present = archive.present(table, copies)
        return [copy for copy in copies if copy not in present]

    return absent


def _is_same_end(copy: Copy, other: Copy | None) -> bool:
    if other is None or other.turn < copy.turn:
        return False
    return other.turn > copy.turn or other.ended_at == copy.ended_at


def _ending_like(runs: Mapping[RunKey, Run]) -> BooleanExpression:
    """A run's end never changes, so few files can hold an earlier try at these."""
    ends = [run.ended_at for run in runs.values()]
    return And(
        among("day", (columns.day_of(end).isoformat() for end in ends)),
        within("ended_at", min(ends) * 1000, max(ends) * 1000),
    )


@contextmanager
def _racing() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Unavailable(f"The archive's file {error} has gone, or was replaced.") from error
