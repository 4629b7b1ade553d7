"""What a tenant's HTTP tasks can call on the server's own machine."""

import pytest

from stretto import Client, WorkflowFailed
from support.flows import flow, typed
from support.routers import issue
from support.sites import Site
from support.tenancy import guarded_server


async def test_with_tokens_loopback_is_closed_until_the_operator_opens_it(tmp_path):
    token = issue(users := tmp_path / "users.json", "studio")

    async def call(url, **options):
        async with (
            guarded_server(tmp_path, users=users, **options) as server,
            Client(server.address, token=token) as client,
        ):
            await client.execute(flow(typed("HTTP", "call", {"uri": url, "method": "GET"})))

    async with Site() as site:
        with pytest.raises(WorkflowFailed, match="loopback, private or reserved"):
            await call(site.url)
        assert not site.connections

        await call(site.url, http_networks=["127.0.0.1/32"])
        assert len(site.seen) == 1
