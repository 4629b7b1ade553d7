import pytest_asyncio

from stretto_sandbox import Sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox():
    async with Sandbox(seconds=30) as opened:
        yield opened
