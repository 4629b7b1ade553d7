"""The cluster's store."""

from stretto_storage.cassandra.connection import CassandraSettings
from stretto_storage.cassandra.opening import CassandraStore, migrate, open_cassandra

__all__ = ["CassandraSettings", "CassandraStore", "migrate", "open_cassandra"]
