import pytest

from support.browsers import chromium, page, shared_server, site  # noqa: F401
from support.pages import reader_of


@pytest.fixture
async def reader(stage):
    async with reader_of(stage) as client:
        yield client
