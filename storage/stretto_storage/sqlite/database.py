"""Connections and group commits.

Statements run on the event loop, and only the commit, which waits for the disk, runs in a thread.
The driver gives up the GIL for every row, so statements in a thread would each wait to win it
back from a busy loop.
"""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from stretto_model.errors import StoreRefused, Unavailable
from stretto_storage.sqlite.schema import check_format, migrate

T = TypeVar("T")
Row = tuple[Any, ...]


class _Write(NamedTuple):
    statements: Callable[[sqlite3.Connection], Any]
    on_commit: Callable[[], None] | None
    done: asyncio.Future[Any]


_TURNS_BETWEEN_COMMITS = 3
_WRITER_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;  -- on macOS a plain fsync stops at the drive's cache
    PRAGMA cache_size = -16384;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864;
"""


class Database:
    def __init__(self, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self._writer = writer
        # A second connection sees only what is committed, and never waits for the disk.
        self._reader = reader
        self._thread = ThreadPoolExecutor(1, "sqlite-commit")
        self._waiting: list[_Write] = []
        self._flushing: asyncio.Task[None] | None = None
        self._is_committing = False

    def read(self, query: str, parameters: Sequence[Any], max_bytes: int = 0) -> list[Row]:
        """With `max_bytes`, stops after the row that takes its blobs past that size."""
        try:
            with closing(self._reader.execute(query, parameters)) as cursor:
                if not max_bytes:
                    return cursor.fetchall()
                rows = []
                for row in cursor:
                    rows.append(row)
                    max_bytes -= sum(len(cell) for cell in row if cell)
                    if max_bytes <= 0:
                        break
                return rows
        except sqlite3.Error as error:
            raise Unavailable(f"The store could not be read: {error}") from error

    def read_each(self, query: str, keys: Iterable[Sequence[Any]]) -> list[Row | None]:
        # Each commit empties the reader's cache of pages, but not the writer's.
        connection = self._reader if self._is_committing else self._writer
        execute = connection.execute
        try:
            # One transaction takes the file's read lock once.
            execute("BEGIN")
            try:
                return [execute(query, key).fetchone() for key in keys]
            finally:
                connection.rollback()
        except sqlite3.Error as error:
            raise Unavailable(f"The store could not be read: {error}") from error

    async def write(
        self,
        statements: Callable[[sqlite3.Connection], T],
        on_commit: Callable[[], None] | None = None,
    ) -> T:
        """Returns once on disk. Whatever piles up during one commit shares the next.

        `on_commit` is called in the order of the writes, even if the caller has been cancelled.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(statements, on_commit, done))
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._flush())
        return await done

    async def close(self) -> None:
        if self._flushing:
            await self._flushing
        self._thread.shutdown()

    async def _flush(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                self._is_committing = True
                await self._commit(group)
                self._is_committing = False
                # Those just answered often have a next write, which can then share this commit.
                for _ in range(_TURNS_BETWEEN_COMMITS if self._waiting else 0):
                    await asyncio.sleep(0)
        finally:
            self._flushing = None

    async def _commit(self, group: list[_Write]) -> None:
        try:
            self._writer.execute("BEGIN IMMEDIATE")
            results = [write.statements(self._writer) for write in group]
            await self._sync()
        except Exception as error:
            with suppress(sqlite3.Error):
                self._writer.rollback()
            if len(group) > 1:
                # One bad write must not fail the others.
                for write in group:
                    await self._commit([write])
            elif not group[0].done.done():
                failure = Unavailable(f"The store could not be written: {error}")
                failure.__cause__ = error
                group[0].done.set_exception(failure)
            return
        for (_, on_commit, done), result in zip(group, results, strict=True):
            if on_commit:
                on_commit()
            if not done.done():
                done.set_result(result)

    def _sync(self) -> asyncio.Future[None]:
        def commit() -> None:
            begun.release()
            self._writer.commit()

        begun = threading.Lock()
        begun.acquire()
        synced = asyncio.get_running_loop().run_in_executor(self._thread, commit)
        # Hands the thread the GIL. A busy loop would keep it until it had nothing left to do.
        begun.acquire()
        return synced


@asynccontextmanager
async def open_database(folder: Path) -> AsyncIterator[Database]:
    with ExitStack() as stack:
        database = _open(folder, stack)
        try:
            yield database
        finally:
            await database.close()


@asynccontextmanager
async def read_database(folder: Path) -> AsyncIterator[Database]:
    """For a process other than the folder's server. Writes fail."""
    path = Path.cwd() / folder / "stretto.db"
    with ExitStack() as stack:
        try:
            reader = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
            check_format(stack.enter_context(closing(reader)), path)
        except sqlite3.Error as error:
            raise StoreRefused(f"{path} cannot be read: {error}. Check the data folder.") from error
        yield Database(reader, reader)


def _open(folder: Path, stack: ExitStack) -> Database:
    path = folder / "stretto.db"

    def connect() -> sqlite3.Connection:
        # No busy wait: it would stall the event loop behind some other program's lock.
        connection = sqlite3.connect(
            path, timeout=0.1, isolation_level=None, check_same_thread=False
        )
        return stack.enter_context(closing(connection))

    try:
        # Payloads are nobody else's business.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / "lock", timeout=0))
        writer = connect()
        version = check_format(writer, path)
        writer.executescript(_WRITER_SETTINGS)
        migrate(writer, version)
        return Database(writer, connect())
    except Timeout:
        raise StoreRefused(
            f"Another server is using {folder}. Stop it, or choose another data folder."
        ) from None
    except (OSError, sqlite3.Error) as error:
        raise StoreRefused(
            f"{path} cannot be opened: {error}. Mend that, or choose another data folder."
        ) from error
