"""Real Cassandra and Redis servers for the tests, started once and only if a test needs them."""

import secrets

import pytest

from local_services import S3, CassandraNode, Redis, free_port, missing_prerequisites
from support.left_out import leave_out


def require(*services):
    """Leaves the test out, saying why, unless the services can start. CI leaves nothing out."""
    if missing := missing_prerequisites(*services):
        leave_out(" ".join(missing))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    require("redis")
    with Redis(tmp_path_factory.mktemp("redis"), free_port()) as server:
        yield server


@pytest.fixture(scope="session")
def cassandra_server(tmp_path_factory):
    require("cassandra")
    node = CassandraNode(tmp_path_factory.mktemp("cassandra"), free_port(), free_port())
    try:
        node.start()
        yield node
    finally:
        node.kill()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    require("s3")
    server = S3(tmp_path_factory.mktemp("s3"), free_port())
    try:
        server.start()
        yield server
    finally:
        server.kill()


def unique(prefix):
    return f"{prefix}_{secrets.token_hex(4)}"
