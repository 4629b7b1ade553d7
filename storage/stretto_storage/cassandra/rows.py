"""Runs' rows on Cassandra's cells."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

from stretto_model.limits import MAX_LOG_LINES
from stretto_model.payloads import BATCH_BYTES
from stretto_model.run.keys import RunKey, TaskAddress
from stretto_model.run.records import OUTPUT_NOTE, LogLine, Run, Task, TaskRow
from stretto_model.run.steps import Erasure
from stretto_model.run.writes import Head, Layer, Writes
from stretto_storage.batching import Batcher
from stretto_storage.cassandra import erasing, layout
from stretto_storage.cassandra.cells import Cell, CellKey, Cells, Table
from stretto_storage.cassandra.open_index import OpenIndex
from stretto_storage.cassandra.shard_map import ShardMap
from stretto_storage.cassandra.values import Chunker, attachment, unpack, unpacked_size
from stretto_storage.codec import decode_head, decode_log_line, decode_row, decode_run, encode

_RUNS_PAGE = 200
# A copy pages through many runs at once. Those with so few attempts share their statements.
_FEW_TASKS = 16

_Read = Callable[[list[CellKey]], Awaitable[Sequence[bytes | None]]]


class CassandraRows:
    def __init__(
        self, cells: Cells, shard_map: ShardMap, noise: Callable[[int], bytes] = os.urandom
    ) -> None:
        self._cells = cells
        self._noise = noise
        self._indexes = [OpenIndex(cells, shard_map, shard) for shard in range(shard_map.shards)]
        # Each waiting caller asks for its own.
        self._records = Batcher[RunKey, bytes | None](self._read_records)
        # The starts that one control plane sends together ask for theirs through several shards.
        self._heads = Batcher[CellKey, bytes | None](cells.read)
        self._outputs = Batcher[CellKey, bytes | None](cells.read)
        self._small_pages = Batcher[CellKey, bytes | None](cells.read)

    async def put(self, shard: int, position: int, layer: Layer) -> None:
        """Files a layer.

        The position is each cell's timestamp, so a write that comes late changes nothing.
        """
        spill = Chunker()
        cells = self._indexes[shard].cells_for(layer)
        for run, writes in layer.items():
            cells += _cells_of(layout.home(run), writes, position, spill)
        await spill.store(self._cells)
        await self._cells.write([(cell, position) for cell in cells])

    async def read_heads(self, runs: Sequence[RunKey]) -> list[Head | None]:
        heads = await self._heads.add([layout.head_spot(layout.home(run)) for run in runs])
        return [decode_head(each) if each else None for each in heads]

    async def read_runs(self, runs: Sequence[RunKey]) -> list[Run | None]:
        records = await self._records.add(runs)
        return [decode_run(each) if each else None for each in records]

    async def read_tasks(self, addresses: Sequence[TaskAddress]) -> list[TaskRow | None]:
        return await self._rows(addresses, await self._cells.read(_task_spots(addresses)))

    async def read_notes(self, notes: Sequence[tuple[RunKey, str]]) -> list[bytes | None]:
        is_a_callers = len(notes) == 1 and notes[0][1] == OUTPUT_NOTE
        return await self._notes(notes, self._outputs.add if is_a_callers else self._cells.read)

    async def all_notes(self, run: RunKey) -> AsyncIterator[list[tuple[str, bytes]]]:
        home = layout.home(run)
        [head] = await self.read_heads([run])
        async for names in erasing.note_names(self._cells, home, head.number + 1 if head else 0):
            values = await self._notes([(run, name) for name in names], self._read_page)
            yield [(name, value or b"") for name, value in zip(names, values, strict=True)]

    async def page_tasks(self, run: RunKey, after_seq: int, limit: int) -> list[TaskRow]:
        addresses = [TaskAddress(run, key) for key in await self._keys(run, after_seq, limit)]
        packed = await self._read_page(_task_spots(addresses))
        count = size = 0
        # A filing's cells land in any order, so a page ends at the first row that is not there yet.
        while count < len(addresses) and size < BATCH_BYTES and packed[4 * count]:
            size += sum(map(unpacked_size, packed[4 * count : 4 * count + 4]))
            count += 1
        return [row for row in await self._rows(addresses[:count], packed[: 4 * count]) if row]

    async def append_logs(self, logs: Sequence[tuple[TaskAddress, Sequence[LogLine]]]) -> list[int]:
        partitions = [layout.log_partition(address) for address, _ in logs]
        room: dict[str, int] = dict.fromkeys(partitions, MAX_LOG_LINES)
        # A key begins with the room left after its line, so the first is the newest.
        newest = await asyncio.gather(*(self._cells.scan(Table.LOGS, each, "", 1) for each in room))
        owners, lines, kept = [], [], []
        for partition, page in zip(list(room), newest, strict=True):
            if page:
                room[partition] = int(page[0][0].partition(" ")[0])
        for (address, given), partition in zip(logs, partitions, strict=True):
            if room[partition] == MAX_LOG_LINES:
                owner = layout.task_partition(layout.home(address.run), address.key)
                owners.append((attachment(owner, Table.LOGS, partition), 1))
            kept.append(min(len(given), room[partition]))
            for line in given[: kept[-1]]:
                room[partition] -= 1
                key = f"{room[partition]:06} {self._noise(4).hex()}"
                lines.append((Cell(Table.LOGS, partition, key, encode(line)), 1))
        await self._cells.write(owners)
        await self._cells.write(lines)
        return kept

    async def read_logs(self, address: TaskAddress) -> list[LogLine]:
        # Racing writers may each have used the same room.
        page = await self._cells.scan(
            Table.LOGS, layout.log_partition(address), "", 2 * MAX_LOG_LINES
        )
        return [decode_log_line(value) for _, value in reversed(page)]

    async def erase(self, run: RunKey, erasure: Erasure, part: int) -> bool:
        return await erasing.erase(self._cells, layout.home(run), erasure, part)

    def open_runs(self, shard: int, namespace: str | None = None) -> AsyncIterator[list[RunKey]]:
        return self._indexes[shard].scan(namespace)

    async def namespaces(self) -> set[str]:
        return {namespace for index in self._indexes for namespace in await index.namespaces()}

    async def all_runs(self) -> AsyncIterator[list[RunKey]]:
        async for runs in self.all_entities():
            records = await self._read_records(runs)
            yield [run for run, record in zip(runs, records, strict=True) if record]

    async def all_entities(self) -> AsyncIterator[list[RunKey]]:
        after = ""
        while homes := await self._cells.partitions(Table.HEADERS, after, _RUNS_PAGE):
            yield [layout.run_at(home) for home in homes]
            after = homes[-1]

    async def _read_records(self, runs: Sequence[RunKey]) -> list[bytes | None]:
        homes = map(layout.home, runs)
        return await self._cells.read([(Table.HEADERS, home, layout.RECORD) for home in homes])

    async def _read_page(self, spots: list[CellKey]) -> list[bytes | None]:
        if 0 < len(spots) <= 4 * _FEW_TASKS:
            return list(await self._small_pages.add(spots))
        return await self._cells.read(spots)

    async def _notes(self, notes: Sequence[tuple[RunKey, str]], read: _Read) -> list[bytes | None]:
        homes = [layout.home(run) for run, _ in notes]
        spots = [layout.note_key(home, name) for home, (_, name) in zip(homes, notes, strict=True)]
        return await unpack(self._cells, await read(spots), homes)

    async def _rows(
        self, addresses: Sequence[TaskAddress], packed: list[bytes | None]
    ) -> list[TaskRow | None]:
        scopes = [home for each in addresses for home in [layout.home(each.run)] * 4]
        values = await unpack(self._cells, packed, scopes)
        return [
            decode_row(task, *values[at + 1 : at + 4]) if (task := values[at]) else None
            for at in range(0, len(values), 4)
        ]

    async def _keys(self, run: RunKey, after_seq: int, limit: int) -> list[str]:
        """The keys of the next attempts, up to a gap."""
        place = (after_seq + 1) % layout.TASKS_PER_ORDER_BUCKET
        groups = await self._cells.scan(
            Table.TASK_ORDER,
            layout.order_partition(layout.home(run), after_seq + 1),
            # Only scans from a partition's start can share a statement.
            layout.order_key(after_seq) if place > _FEW_TASKS else "",
            layout.TASKS_PER_ORDER_BUCKET,
        )
        listed: dict[int, str] = {}
        for last, group in groups:
            listed.update(zip(range(int(last), -1, -1), group.decode().split()[::-1], strict=False))
        keys: list[str] = []
        while len(keys) < limit and (key := listed.get(place + len(keys))):
            keys.append(key)
        return keys


def _task_spots(addresses: Sequence[TaskAddress]) -> list[CellKey]:
    return [spot for each in addresses for spot in layout.task_keys(each)]


def _cells_of(home: str, writes: Writes, position: int, spill: Chunker) -> list[Cell]:
    deletions = layout.journal_partition(home, writes.head.number)

    def packed(value: bytes) -> bytes:
        return spill.pack(value, home, deletions)

    cells = _order_cells(home, writes.tasks.values())
    partitions = {key: layout.task_partition(home, key) for key in writes.task_keys}
    for table, values, suffix in (
        (Table.PENDING, writes.tasks, ""),
        (Table.PENDING, writes.progress, layout.REPORTED),
        (Table.TERMINAL, writes.results, layout.REPORTED),
        (Table.TERMINAL, writes.seals, ""),
    ):
        for key, value in values.items():
            data = packed(encode(value)) if value else b""
            cells.append(Cell(table, partitions[key], key + suffix, data))
    apart = []
    for name, note in writes.notes.items():
        cells.append(cell := Cell(*layout.note_key(home, name), packed(note)))
        if cell.partition != home:
            apart.append(name)
    if apart:
        # Only erasing and archiving read this: it is the one way to find these notes unnamed.
        # A move may file one step's notes at several positions.
        key = f"{writes.head.number}/{position}"
        cells.append(Cell(Table.JOURNAL, deletions, key, packed(encode(apart))))
    if writes.record or writes.deleted:
        record = b"" if writes.deleted else encode(writes.record)
        cells.append(Cell(Table.HEADERS, home, layout.RECORD, record))
    cells.append(Cell(*layout.head_spot(home), encode(writes.head)))
    return cells


def _order_cells(home: str, tasks: Iterable[Task]) -> list[Cell]:
    """A cell lists the keys of consecutive attempts, under the place of the last of them."""
    groups: dict[int, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.seq // layout.TASKS_PER_ORDER_BUCKET, []).append(task)
    return [
        Cell(
            Table.TASK_ORDER,
            layout.order_partition(home, group[-1].seq),
            layout.order_key(group[-1].seq),
            " ".join([task.key for task in group]).encode(),
        )
        for group in groups.values()
    ]
