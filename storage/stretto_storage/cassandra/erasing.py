"""Removes a deleted run's partitions. What leads to a partition goes only after it."""

from collections.abc import AsyncIterator, Iterable

from msgspec import msgpack

from stretto_model.steps import Erasure
from stretto_storage.cassandra import layout
from stretto_storage.cassandra.cells import Cells, Table
from stretto_storage.cassandra.values import unpack

# The id is never used again, so this may hide every write, even one that is still on its way.
_FOR_GOOD = 2**62
_PAGE = 256


async def erase(cells: Cells, run_home: str, erasure: Erasure) -> bool:
    order_buckets = erasure.rows // layout.TASKS_PER_ORDER_BUCKET + 1
    journal_buckets = erasure.steps // layout.STEPS_PER_JOURNAL_BUCKET + 1
    if erasure.part < journal_buckets:
        step = erasure.part * layout.STEPS_PER_JOURNAL_BUCKET
        await _erase_steps(cells, run_home, layout.journal_partition(run_home, step))
        return False
    bucket = erasure.part - journal_buckets
    seq = bucket * layout.TASKS_PER_ORDER_BUCKET
    await _erase_tasks(cells, run_home, layout.order_partition(run_home, seq))
    return bucket + 1 >= order_buckets


async def _erase_steps(cells: Cells, run_home: str, journal: str) -> None:
    async for page in _pages(cells, Table.JOURNAL, journal):
        lists = await unpack(cells, [value for _, value in page], [run_home] * len(page))
        names = {name for each in lists if each for name in msgpack.decode(each)}
        await _drop(cells, (layout.note_spot(run_home, name)[:2] for name in names))
    await _drop(cells, [(Table.JOURNAL, journal), (Table.NOTES, run_home)])
    await _erase_attachments(cells, journal)


async def _erase_tasks(cells: Cells, run_home: str, order: str) -> None:
    partitions = {
        layout.task_partition(run_home, key.decode())
        async for page in _pages(cells, Table.TASK_ORDER, order)
        for _, key in page
    }
    await _drop(
        cells, ((table, each) for each in partitions for table in (Table.PENDING, Table.TERMINAL))
    )
    for partition in sorted(partitions):
        await _erase_attachments(cells, partition)
    await _drop(cells, [(Table.TASK_ORDER, order)])


async def _erase_attachments(cells: Cells, owner: str) -> None:
    async for page in _pages(cells, Table.ATTACHMENTS, owner):
        await _drop(cells, ((Table(table.decode()), partition) for partition, table in page))
    await _drop(cells, [(Table.ATTACHMENTS, owner)])


async def _pages(
    cells: Cells, table: Table, partition: str
) -> AsyncIterator[list[tuple[str, bytes]]]:
    after = ""
    while page := await cells.scan(table, partition, after, _PAGE):
        yield page
        after = page[-1][0]


async def _drop(cells: Cells, partitions: Iterable[tuple[Table, str]]) -> None:
    await cells.drop(sorted(partitions), _FOR_GOOD)
