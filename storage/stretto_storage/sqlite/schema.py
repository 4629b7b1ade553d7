"""The tables, and the format version that the file records."""

import sqlite3
from pathlib import Path

from stretto_model.errors import StoreRefused

_APPLICATION_ID = int.from_bytes(b"Strt")

# Entry n takes a file from format n to n + 1. Never edit one that has been released.
#
# Tables keep their rowid: without it, SQLite loads a whole large row to compare its key.
_MIGRATIONS = [
    """
    CREATE TABLE definitions (
        namespace TEXT, shelf TEXT, name TEXT, version INTEGER, source BLOB NOT NULL,
        PRIMARY KEY (namespace, shelf, name, version));
    CREATE TABLE blueprints (
        namespace TEXT, digest TEXT, source BLOB NOT NULL, PRIMARY KEY (namespace, digest));

    CREATE TABLE runs (
        namespace TEXT, run TEXT, record BLOB NOT NULL, PRIMARY KEY (namespace, run));
    CREATE TABLE headers (
        namespace TEXT, run TEXT, open INTEGER NOT NULL, wake_at INTEGER, header BLOB NOT NULL,
        PRIMARY KEY (namespace, run));
    CREATE INDEX open_runs ON headers (namespace, run) WHERE open;
    CREATE TABLE notes (
        namespace TEXT, run TEXT, name TEXT, value BLOB NOT NULL,
        PRIMARY KEY (namespace, run, name));
    CREATE TABLE pending (
        namespace TEXT, run TEXT, key TEXT, seq INTEGER NOT NULL, progress BLOB, task BLOB NOT NULL,
        PRIMARY KEY (namespace, run, key));
    CREATE UNIQUE INDEX pending_in_order ON pending (namespace, run, seq);
    CREATE TABLE terminal (
        namespace TEXT, run TEXT, key TEXT, result BLOB, sealed BLOB,
        PRIMARY KEY (namespace, run, key));
    CREATE TABLE logs (
        namespace TEXT, run TEXT, key TEXT, number INTEGER, line BLOB NOT NULL,
        PRIMARY KEY (namespace, run, key, number));
    CREATE TABLE journal (position INTEGER PRIMARY KEY, cells BLOB NOT NULL);
    CREATE TABLE changes (position INTEGER PRIMARY KEY, batch BLOB NOT NULL);
    """
]
FORMAT_VERSION = len(_MIGRATIONS)


def check_format(connection: sqlite3.Connection, path: Path) -> int:
    """Reads only, so a file that is refused stays as it was."""
    [application] = connection.execute("PRAGMA application_id").fetchone()
    [version] = connection.execute("PRAGMA user_version").fetchone()
    [tables] = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if application != _APPLICATION_ID and (application or version or tables):
        raise StoreRefused(f"{path} is another program's database. Choose another data folder.")
    if version > FORMAT_VERSION:
        raise StoreRefused(
            f"{path} has format {version}, and this Stretto reads up to {FORMAT_VERSION}. "
            "Upgrade Stretto."
        )
    return int(version)


def migrate(connection: sqlite3.Connection, version: int) -> None:
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        connection.executescript(
            f"BEGIN; {script} PRAGMA application_id = {_APPLICATION_ID};"
            f"PRAGMA user_version = {number}; COMMIT;"
        )
