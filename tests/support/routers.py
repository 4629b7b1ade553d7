"""A router before servers that the test has started."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx

from stretto_access.roles import Role
from stretto_access.tokens import create_token
from stretto_router.server import run_router


def cluster(*planes, **settings):
    """Each control plane has an `address` and an `http_address`."""
    listed = [{"grpc": plane.address, "http": plane.http_address} for plane in planes]
    return {"control_planes": listed, **settings}


def issue(file, namespace="default", role="admin", **options):
    return create_token(file, namespace, Role(role), **options)[1]


def issue_credential(file):
    """Gives the file that holds the new secret."""
    token, secret = create_token(file, None, None)
    path = file.with_name(f"{token.id}.secret")
    path.write_text(secret + "\n")
    return str(path)


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def write_table(path, clusters, namespaces, abandoned=(), **router):
    """A namespace is given as its cluster's name, or as all of its settings."""
    namespaces = {k: {"cluster": v} if isinstance(v, str) else v for k, v in namespaces.items()}
    tables = {"router": {"grpc_port": 0, "http_port": 0} | router}
    tables |= {f"clusters.{name}": keys for name, keys in clusters.items()}
    tables |= {f"namespaces.{name}": keys for name, keys in namespaces.items()}
    values = {f"{name}.{key}": each for name, keys in tables.items() for key, each in keys.items()}
    # With this separator, JSON's values are TOML's.
    encode = json.JSONEncoder(separators=(", ", " = "), default=str).encode
    lines = [f"{key} = {encode(value)}\n" for key, value in values.items()]
    path.write_text("".join(lines) + f"abandoned_clusters = {encode(abandoned)}\n")
    return path


def http_client(address, scheme="http", verify=False, **options):
    """Loading the public authorities takes a while, so a test of TLS passes its own."""
    base = f"{scheme}://{address}"
    return httpx.AsyncClient(base_url=base, verify=verify, trust_env=False, timeout=30, **options)


class Router:
    def __init__(self, table, address, http_address, reload):
        self.table, self.address, self.http_address = table, address, http_address
        self.reload = reload

    async def health(self):
        async with http_client(self.http_address) as client:
            return (await client.get("/health")).json()


@asynccontextmanager
async def routing(table):
    """In this process."""
    ready, reload = asyncio.get_running_loop().create_future(), asyncio.Event()
    running = asyncio.create_task(run_router(table, reload, lambda *both: ready.set_result(both)))
    try:
        await asyncio.wait([ready, running], return_when=asyncio.FIRST_COMPLETED)
        yield Router(table, *(ready if ready.done() else running).result(), reload.set)
    finally:
        running.cancel()
        await asyncio.wait([running])
        if not running.cancelled():
            running.result()
