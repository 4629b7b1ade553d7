"""SQLite files beside the store's, which the server and its indexer both open."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from stretto_model.errors import StoreRefused, Unavailable

_FORMAT_VERSION = 1
_BUSY_SECONDS = 20


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


@contextmanager
def open_side_file(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """Two processes may both find the file new, so the schema says IF NOT EXISTS."""
    try:
        connection = connect(path)
    except sqlite3.Error as error:
        raise StoreRefused(f"{path} cannot be opened: {error}.") from error
    with closing(connection):
        try:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if not version:
                connection.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema}"
                    f"PRAGMA user_version = {_FORMAT_VERSION}; COMMIT;"
                )
            # Whatever is written here, a position in the log may then move past.
            connection.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error as error:
            raise StoreRefused(
                f"{path} cannot be opened: {error}. Delete it, and it is made again."
            ) from error
        if version > _FORMAT_VERSION:
            raise StoreRefused(
                f"{path} has format {version}, and this Stretto reads up to {_FORMAT_VERSION}. "
                "Upgrade Stretto."
            )
        yield connection


@contextmanager
def transaction(
    connection: sqlite3.Connection, what: str, mode: str = "IMMEDIATE"
) -> Iterator[None]:
    try:
        connection.execute(f"BEGIN {mode}")
        with connection:
            yield
    except sqlite3.DatabaseError as error:
        # The other kinds blame a value, and these the file.
        if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise
        raise Unavailable(f"{what} could not be used: {error}") from error
