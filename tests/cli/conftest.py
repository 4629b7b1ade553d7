from functools import partial

import pytest

from stretto import BlockingClient
from support.commands import stretto
from support.flows import flow, simple
from support.processes import dev_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with dev_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def command(server, namespace):
    return partial(stretto, env={"STRETTO_SERVER": server.address, "STRETTO_NAMESPACE": namespace})


@pytest.fixture
def client(server, namespace):
    with BlockingClient(server.address, namespace=namespace) as opened:
        opened.register(flow(simple("a"), simple("b")))
        yield opened
