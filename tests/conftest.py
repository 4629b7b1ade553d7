import secrets

import pytest
from hypothesis import settings

from stretto_cli.embedded import embedded_backends, serve_engine
from support.services import cassandra_server, redis_server  # noqa: F401
from support.stage import Stage

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

GRACE_SECONDS = 1


@pytest.fixture
def namespace():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def backends(tmp_path):
    async with embedded_backends(tmp_path / "data", GRACE_SECONDS) as opened:
        yield opened


@pytest.fixture
async def stage(backends, namespace):
    async with serve_engine(backends, 0) as address, Stage(address, namespace) as opened:
        yield opened
