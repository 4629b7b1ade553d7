"""`stretto migrate`, and the keyspaces that a server refuses."""

import pytest

from local_services import free_port
from stretto_storage.cassandra.connection import connect
from support.commands import printed_json, stretto
from support.services import unique


@pytest.fixture
async def cql(keyspace):
    async with connect(keyspace) as connection:

        async def run(statement):
            return (await connection.execute([statement]))[0]

        yield run


@pytest.fixture
def name():
    return unique("test")


def refusal(command, file):
    return stretto(command, "--config", file, code=2).stderr


async def test_a_keyspace_is_used_only_in_the_format_that_migrate_gives_it(config_file, cql, name):
    file = config_file(cassandra={"keyspace": name})
    assert "Run: stretto migrate" in refusal("control-plane", file)

    first = printed_json("migrate", "--config", file, "--json")
    assert (first["keyspace"], first["format_before"]) == (name, 0)
    assert f"already has format {first['format']}" in stretto("migrate", "--config", file).stdout
    assert stretto("repair", "--config", file).stdout == "Nothing to mend.\n"

    # As if it had been killed halfway.
    await cql(f"DROP TABLE {name}.revisions")
    await cql(f"TRUNCATE {name}.stretto_formats")
    assert "Run: stretto migrate" in refusal("evaluator", file)
    assert printed_json("migrate", "--config", file, "--json") == first
    assert await cql(f"SELECT * FROM {name}.revisions") == []

    await cql(f"INSERT INTO {name}.stretto_formats (version) VALUES ({first['format'] + 1})")
    for command in ("migrate", "evaluator"):
        assert "Upgrade Stretto" in refusal(command, file)


async def test_another_programs_keyspace_is_left_alone(config_file, cql, name):
    replication = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}"
    await cql(f"CREATE KEYSPACE {name} WITH replication = {replication}")
    await cql(f"CREATE TABLE {name}.invoices (id int PRIMARY KEY)")
    for command in ("migrate", "control-plane"):
        assert "another program's" in refusal(command, config_file(cassandra={"keyspace": name}))
    tables = await cql(f"SELECT table_name FROM system_schema.tables WHERE keyspace_name='{name}'")
    assert tables == [("invoices",)]


async def test_more_replicas_than_nodes_are_refused(config_file, cql, name):
    file = config_file(cassandra={"keyspace": name, "replication": {"datacenter1": 3}})
    assert "3 replicas need as many nodes, and datacenter1 has 1" in refusal("migrate", file)
    assert await cql(f"SELECT * FROM system_schema.keyspaces WHERE keyspace_name='{name}'") == []


def test_a_change_of_replication_is_not_passed_over(config_file):
    file = config_file(cassandra={"replication": {"datacenter1": 2}})
    assert "ALTER KEYSPACE" in refusal("migrate", file)


def test_a_wrong_datacenter_is_answered_with_the_right_one(config_file):
    file = config_file(cassandra={"datacenter": "east", "replication": {"east": 1}})
    assert "Set cassandra.datacenter to datacenter1" in refusal("evaluator", file)


def test_migrate_does_not_wait_for_a_cassandra_that_is_away(config_file):
    address = f"127.0.0.1:{free_port()}"
    done = stretto("migrate", "--config", config_file(cassandra={"addresses": [address]}), code=3)
    assert f"Cannot reach Cassandra at {address}" in done.stderr
    assert len(done.stderr.splitlines()) == 1
