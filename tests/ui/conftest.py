import pytest

from support.browsers import chromium, page, shared_server, site  # noqa: F401
from support.routers import http_client


@pytest.fixture
async def reader(stage):
    """Fetches pages with no browser."""
    headers = {"x-stretto-namespace": stage.namespace, "accept": "text/html"}
    async with http_client(stage.http_address, headers=headers) as client:
        yield client
