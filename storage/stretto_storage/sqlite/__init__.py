"""The embedded store: one SQLite file."""

from stretto_storage.sqlite.catalog import SqliteCatalog
from stretto_storage.sqlite.database import Database, open_database
from stretto_storage.sqlite.runs import SqliteRunStore

__all__ = ["Database", "SqliteCatalog", "SqliteRunStore", "open_database"]
