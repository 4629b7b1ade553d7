import pytest

from stretto_control_plane.system.addresses import AddressRule
from stretto_control_plane.system.http import HttpCaller
from support.sites import Site


@pytest.fixture
async def site():
    async with Site() as started:
        yield started


@pytest.fixture
async def call(site):
    async with HttpCaller(AddressRule(allowed=("127.0.0.1",))) as caller:

        async def call(**fields):
            return await caller.call({"http_request": {"uri": site.url, "method": "GET", **fields}})

        call.caller = caller
        yield call
