"""`deploy/services`."""

import json
import socket
import sys

import psutil
import pytest

from local_services import Redis, free_port
from support.commands import ROOT, stretto
from support.services import require


@pytest.fixture
def services(tmp_path):
    require("redis")

    def run(*arguments, **options):
        command = (ROOT / "deploy/services", *arguments, "--state", tmp_path / "state")
        return stretto(*command, program=sys.executable, **options)

    yield run
    run("down")


def redis_status(services, code=0):
    [server] = json.loads(services("status", "redis", "--json", code=code).stdout)["redis"]
    return server


def test_up_and_down_can_be_repeated(services):
    port = free_port()
    assert f"127.0.0.1:{port}" in services("up", "redis", "--redis-port", port).stdout
    server = redis_status(services)
    assert (server["state"], server["port"]) == ("ready", port)
    listeners = psutil.Process(server["pid"]).net_connections()
    assert {each.laddr for each in listeners if each.status == "LISTEN"} == {("127.0.0.1", port)}

    services("up", "redis")
    assert redis_status(services) == server
    for _ in range(2):
        services("down", "redis")
    assert redis_status(services, code=3) == server | {"state": "stopped", "pid": None}


def test_a_killed_server_shows_as_stopped_and_comes_back_on_its_port(services, tmp_path):
    port = free_port()
    services("up", "redis", "--redis-port", port)
    Redis(tmp_path / "state/redis", port).kill()
    assert redis_status(services, code=3)["state"] == "stopped"
    services("up", "redis")
    assert redis_status(services)["port"] == port


def test_a_running_server_is_not_moved(services):
    services("up", "redis", "--redis-port", free_port())
    assert "Run `down` first" in services("up", "redis", "--redis-port", free_port(), code=1).stderr


def test_a_port_that_is_taken_is_named(services):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = services("up", "redis", "--redis-port", port, code=1).stderr
    assert f"cannot listen on 127.0.0.1:{port}" in said


def test_a_missing_program_comes_with_its_remedy(services, tmp_path):
    done = services("up", "redis", "--redis-port", free_port(), env={"PATH": str(tmp_path)}, code=1)
    assert "apt install redis-server" in done.stderr


def test_an_unknown_service_is_answered_with_the_known_ones(services):
    assert "Use one of: cassandra, kafka" in services("status", "mysql", code=2).stderr
