"""Does for the archive what the change log would have asked for, after the log was lost."""

from collections.abc import AsyncIterator

from stretto_indexer.archive import Archiver
from stretto_model.clock import now_ms
from stretto_model.records import Run
from stretto_storage.ports import RunStore
from stretto_storage.ports.archive import ArchiveWriter, Copy
from stretto_storage.ports.facts import read_runs
from stretto_storage.ports.objects import Objects
from stretto_storage.trays import Trays

_AT_ONCE = 500
_MARK = "reindex"


async def catch_up(
    objects: Objects, store: RunStore, writer: ArchiveWriter, *, adds: bool
) -> tuple[int, int]:
    """Safe beside live work. Gives how many runs had no copy, and how many copies were removed."""
    stale, copied = set[Copy](), set[int]()
    async for copy, run in _with_records(writer, store):
        # With no trace of a run, this store may be the wrong one, or older than the archive.
        if run is None or (isinstance(run, Run) and run.archived_in == copy.batch):
            continue
        if isinstance(run, Run) and copy.is_of(run):
            # A store may hold millions, and a number is much smaller than a key.
            copied.add(hash(copy.run))
        else:
            stale.add(copy)
    if stale:
        await writer.remove(list(stale))
    missing = await _add_missing(objects, store, writer, copied) if adds else 0
    return missing, len(stale)


async def _with_records(
    writer: ArchiveWriter, store: RunStore
) -> AsyncIterator[tuple[Copy, Run | str | None]]:
    """A record is read after its copy, so it is never the older of the two."""
    async for copies in writer.all_copies():
        for start in range(0, len(copies), _AT_ONCE):
            some = copies[start : start + _AT_ONCE]
            for pair in zip(some, await read_runs(store, [each.run for each in some]), strict=True):
                yield pair


async def _add_missing(
    objects: Objects, store: RunStore, writer: ArchiveWriter, copied: set[int]
) -> int:
    tray, count = Trays(objects).changed, 0
    async for page in store.all_runs():
        keys = [key for key in page if hash(key) not in copied]
        records = zip(keys, await store.read_runs(keys) if keys else (), strict=True)
        missing = [key for key, run in records if run and run.ended_at and not run.archived_in]
        await tray.put(now_ms(), missing, _MARK)
        count += len(missing)
    if slips := [path for _, path in await tray.slips() if path.endswith(_MARK)]:
        await Archiver(objects, store, writer).write(slips)
    return count
