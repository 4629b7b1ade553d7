import pytest

from rest.caller import Caller


@pytest.fixture
async def api(stage):
    async with Caller(stage.http_address, stage.namespace) as caller:
        yield caller
