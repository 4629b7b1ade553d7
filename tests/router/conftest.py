import grpc
import pytest

from support.echoes import echoing
from support.routers import cluster, http_client, routing, write_table


@pytest.fixture
def table(tmp_path):
    return tmp_path / "router.toml"


@pytest.fixture
async def echo():
    async with echoing() as server:
        yield server


@pytest.fixture
async def router(table, echo):
    """Without tokens, and with the namespace `default` on the echo."""
    async with routing(write_table(table, {"a": cluster(echo)}, {"default": "a"})) as running:
        yield running


@pytest.fixture
async def channel(router):
    options = [("grpc.max_receive_message_length", -1)]
    async with grpc.aio.insecure_channel(router.address, options) as opened:
        yield opened


@pytest.fixture
async def http(router):
    async with http_client(router.http_address) as client:
        yield client
