"""The run store on SQLite. A step is a transaction, and one process owns the file."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import TypeVar

from stretto_model.changes import Change, changes_of_steps, changes_of_tasks
from stretto_model.keys import RunKey, TaskAddress
from stretto_model.limits import MAX_LOG_LINES
from stretto_model.payloads import BATCH_BYTES
from stretto_model.records import LogLine, Outcome, Progress, Run, TaskRow
from stretto_model.steps import Erasure, Step
from stretto_storage.codec import decode_log_line, decode_row, decode_run, encode
from stretto_storage.ports import Claim, Lease, OpenRun
from stretto_storage.sqlite.database import Database, Row
from stretto_storage.sqlite.recent import RecentRows

K = TypeVar("K")
T = TypeVar("T")

_OPEN_RUNS_PAGE = 200
_ERASED_AT_ONCE = 1_000

_LOGS = "logs WHERE namespace = ? AND run = ? AND key = ?"
_ROWS = (
    "SELECT task, progress, result, sealed FROM pending LEFT JOIN terminal"
    " USING (namespace, run, key) WHERE pending.namespace = ? AND pending.run = ?"
)
_PUT_HEADER = (
    "INSERT INTO headers VALUES (?, ?, ?, ?, ?) ON CONFLICT (namespace, run)"
    " DO UPDATE SET open = excluded.open, wake_at = excluded.wake_at, header = excluded.header"
)
_PUT_RUN = (
    "INSERT INTO runs VALUES (?, ?, ?) ON CONFLICT (namespace, run)"
    " DO UPDATE SET record = excluded.record"
)
_DELETE_RUN = "DELETE FROM runs WHERE namespace = ? AND run = ?"
_PUT_NOTE = (
    "INSERT INTO notes VALUES (?, ?, ?, ?) ON CONFLICT (namespace, run, name)"
    " DO UPDATE SET value = excluded.value"
)
_PUT_TASK = "INSERT INTO pending (namespace, run, key, seq, task) VALUES (?, ?, ?, ?, ?)"
_PUT_PROGRESS = "UPDATE pending SET progress = ? WHERE namespace = ? AND run = ? AND key = ?"
_PUT_TERMINAL = (
    "INSERT INTO terminal ({0}, namespace, run, key) VALUES (?, ?, ?, ?)"
    " ON CONFLICT (namespace, run, key) DO UPDATE SET {0} = excluded.{0}"
)
_PUT_RESULT = _PUT_TERMINAL.format("result")
_PUT_SEAL = _PUT_TERMINAL.format("sealed")
_PUT_CHANGES = "INSERT INTO changes (batch) VALUES (?)"


class SqliteRunStore:
    def __init__(self, database: Database, on_change: Callable[[], None] | None = None) -> None:
        """It writes the change log only with `on_change`, which hears that the log has grown."""
        self._database = database
        self._on_change = on_change
        self._recent = RecentRows()

    async def claim(self, leases: Sequence[Lease]) -> list[Claim | None]:
        return list(map(Claim, await self.read_headers([lease.run for lease in leases])))

    async def commit(self, steps: Sequence[tuple[Claim, Step]]) -> list[bool]:
        headers: list[Row] = []
        tasks: list[Row] = []
        seals: list[Row] = []
        notes: list[Row] = []
        runs: list[Row] = []
        deleted: list[Row] = []
        for _, step in steps:
            if not (writes := step.writes):
                continue
            namespace, run = step.run.namespace, step.run.id
            headers.append((namespace, run, writes.open, writes.wake_at, writes.header))
            for task in writes.tasks:
                tasks.append((namespace, run, task.key, task.seq, encode(task)))
            for key, outcome in writes.seals.items():
                seals.append((outcome and encode(outcome), namespace, run, key))
            for name, value in writes.notes.items():
                notes.append((namespace, run, name, value))
            if writes.deleted:
                deleted.append((namespace, run))
            elif writes.record:
                runs.append((namespace, run, encode(writes.record)))

        def remember() -> None:
            for _, step in steps:
                if step.writes:
                    self._recent.add_step(step.run, step.writes)

        tables = {_PUT_HEADER: headers, _PUT_TASK: tasks, _PUT_SEAL: seals, _PUT_NOTE: notes}
        changes = partial(changes_of_steps, (step for _, step in steps))
        await self._write(tables | {_PUT_RUN: runs, _DELETE_RUN: deleted}, remember, changes)
        return [True] * len(steps)

    async def read_headers(self, runs: Sequence[RunKey]) -> list[bytes | None]:
        return _fill(runs, [self._recent.header(run) for run in runs], self._stored_headers)

    def _stored_headers(self, runs: list[RunKey]) -> list[bytes | None]:
        rows = self._database.read_each(
            "SELECT header FROM headers WHERE namespace = ? AND run = ?",
            [(run.namespace, run.id) for run in runs],
        )
        return [row[0] if row else None for row in rows]

    async def read_wake_ats(self, runs: Sequence[RunKey]) -> list[int | None]:
        rows = self._database.read_each(
            "SELECT wake_at FROM headers WHERE namespace = ? AND run = ?",
            [(run.namespace, run.id) for run in runs],
        )
        return [row[0] if row else None for row in rows]

    async def read_runs(self, runs: Sequence[RunKey]) -> list[Run | None]:
        return _fill(runs, [self._recent.record(run) for run in runs], self._stored_runs)

    def _stored_runs(self, runs: list[RunKey]) -> list[Run | None]:
        rows = self._database.read_each(
            "SELECT record FROM runs WHERE namespace = ? AND run = ?",
            [(run.namespace, run.id) for run in runs],
        )
        return [decode_run(row[0]) if row else None for row in rows]

    async def read_tasks(self, addresses: Sequence[TaskAddress]) -> list[TaskRow | None]:
        return _fill(addresses, self._recent.rows(addresses), self._stored_tasks)

    def _stored_tasks(self, addresses: list[TaskAddress]) -> list[TaskRow | None]:
        rows = self._database.read_each(
            f"{_ROWS} AND pending.key = ?",
            [(task.run.namespace, task.run.id, task.key) for task in addresses],
        )
        return [decode_row(*row) if row else None for row in rows]

    async def read_notes(self, notes: Sequence[tuple[RunKey, str]]) -> list[bytes | None]:
        return _fill(notes, [self._recent.note(*each) for each in notes], self._stored_notes)

    def _stored_notes(self, notes: list[tuple[RunKey, str]]) -> list[bytes | None]:
        rows = self._database.read_each(
            "SELECT value FROM notes WHERE namespace = ? AND run = ? AND name = ?",
            [(run.namespace, run.id, name) for run, name in notes],
        )
        return [row[0] if row else None for row in rows]

    async def all_notes(self, run: RunKey) -> AsyncIterator[list[tuple[str, bytes]]]:
        after = ""
        while rows := self._database.read(
            "SELECT name, value FROM notes"
            " WHERE namespace = ? AND run = ? AND name > ? ORDER BY name",
            (run.namespace, run.id, after),
            max_bytes=BATCH_BYTES // 8,
        ):
            yield rows
            after = rows[-1][0]

    async def page_tasks(self, run: RunKey, after_seq: int, limit: int) -> list[TaskRow]:
        rows = self._database.read(
            f"{_ROWS} AND seq > ? ORDER BY seq LIMIT ?",
            (run.namespace, run.id, after_seq, limit),
            max_bytes=BATCH_BYTES,
        )
        return [decode_row(*row) for row in rows]

    async def write_progress(self, updates: Sequence[tuple[TaskAddress, Progress]]) -> None:
        await self._write(
            {_PUT_PROGRESS: _cells(updates)},
            partial(self._recent.add_progress, updates),
            partial(changes_of_tasks, updates),
        )

    async def write_results(self, results: Sequence[tuple[TaskAddress, Outcome]]) -> None:
        await self._write(
            {_PUT_RESULT: _cells(results)},
            partial(self._recent.add_results, results),
            partial(changes_of_tasks, results),
        )

    async def append_logs(self, logs: Sequence[tuple[TaskAddress, Sequence[LogLine]]]) -> list[int]:
        def append(connection: sqlite3.Connection) -> list[int]:
            kept = []
            for address, lines in logs:
                key = (address.run.namespace, address.run.id, address.key)
                [last] = connection.execute(f"SELECT max(number) FROM {_LOGS}", key).fetchone()
                numbered = zip(range((last or 0) + 1, MAX_LOG_LINES + 1), lines, strict=False)
                rows = [(*key, number, encode(line)) for number, line in numbered]
                connection.executemany("INSERT INTO logs VALUES (?, ?, ?, ?, ?)", rows)
                kept.append(len(rows))
            return kept

        return await self._database.write(append)

    async def read_logs(self, address: TaskAddress) -> list[LogLine]:
        rows = self._database.read(
            f"SELECT line FROM {_LOGS} ORDER BY number",
            (address.run.namespace, address.run.id, address.key),
        )
        return [decode_log_line(line) for (line,) in rows]

    async def erase(self, run: RunKey, erasure: Erasure) -> bool:
        def erase_some(connection: sqlite3.Connection) -> bool:
            counts = [
                connection.execute(
                    f"DELETE FROM {table} WHERE rowid IN"
                    f" (SELECT rowid FROM {table} WHERE namespace = ? AND run = ? LIMIT ?)",
                    (run.namespace, run.id, _ERASED_AT_ONCE),
                ).rowcount
                for table in ("pending", "terminal", "notes", "logs")
            ]
            return max(counts) < _ERASED_AT_ONCE

        return await self._database.write(erase_some)

    async def open_runs(self) -> AsyncIterator[list[OpenRun]]:
        after: Row = ("", "")
        while rows := self._database.read(
            "SELECT namespace, run, wake_at FROM headers INDEXED BY open_runs"
            " WHERE open AND (namespace, run) > (?, ?) ORDER BY namespace, run LIMIT ?",
            (*after, _OPEN_RUNS_PAGE),
        ):
            yield [OpenRun(RunKey(namespace, run), wake_at) for namespace, run, wake_at in rows]
            after = rows[-1][:2]
            await asyncio.sleep(0)

    async def all_runs(self) -> AsyncIterator[list[RunKey]]:
        after: Row = ("", "")
        while rows := self._database.read(
            "SELECT namespace, run FROM runs"
            " WHERE (namespace, run) > (?, ?) ORDER BY namespace, run LIMIT ?",
            (*after, _OPEN_RUNS_PAGE),
        ):
            yield [RunKey(*row) for row in rows]
            after = rows[-1]
            await asyncio.sleep(0)

    async def _write(
        self,
        rows_by_statement: dict[str, list[Row]],
        on_commit: Callable[[], None],
        changes: Callable[[], list[Change]],
    ) -> None:
        def committed() -> None:
            on_commit()
            if self._on_change:
                self._on_change()

        def write(connection: sqlite3.Connection) -> None:
            for statement, rows in rows_by_statement.items():
                if rows:
                    connection.executemany(statement, rows)

        if any(rows_by_statement.values()):
            if self._on_change and (batch := changes()):
                rows_by_statement[_PUT_CHANGES] = [(encode(batch),)]
            await self._database.write(write, committed)


def _fill(
    keys: Sequence[K], values: list[T | None], read: Callable[[list[K]], list[T | None]]
) -> list[T | None]:
    if gaps := [position for position, value in enumerate(values) if value is None]:
        for position, value in zip(gaps, read([keys[each] for each in gaps]), strict=True):
            values[position] = value
    return values


def _cells(values: Sequence[tuple[TaskAddress, Progress | Outcome]]) -> list[Row]:
    return [(encode(value), task.run.namespace, task.run.id, task.key) for task, value in values]
