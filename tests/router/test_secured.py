"""Tokens and TLS from end to end."""

import asyncio
import json
import ssl
import sys

import httpx
import pytest

from local_cluster import Process
from local_services import free_port
from rest.cases import conformance_folder
from rest.programs import run_program
from stretto import Client, PermissionDenied, Tls, Unauthenticated, Unavailable, Worker, task
from stretto_access.tls import ServerTls
from support.certificates import make_certificates
from support.commands import printed_json, stretto
from support.flows import flow, simple
from support.routers import cluster, http_client, issue, issue_credential, write_table
from support.tenancy import guarded_server, routed_server


@task("double")
async def double(n: int) -> dict[str, int]:
    return {"n": 2 * n}


def trusting(authority, own=None):
    context = ssl.create_default_context(cafile=authority.ca)
    if own:
        context.load_cert_chain(own.certificate, own.key)
    return context


async def test_the_commands_serve_a_tenant_over_mutual_tls_until_its_token_is_revoked(
    tmp_path, table
):
    ours, foreign = (make_certificates(tmp_path / name) for name in ("ours", "foreign"))
    own = {"certificate_file": str(ours.certificate), "key_file": str(ours.key)}
    serving, calling = own | {"client_ca_file": str(ours.ca)}, own | {"ca_file": str(ours.ca)}
    users, routers = tmp_path / "users.json", tmp_path / "routers.json"
    options = ("--file", users, "--namespace", "studio", "--role", "write", "--json")
    key = printed_json("token", "create", *options)
    credential, grpc_port, http_port = issue_credential(routers), free_port(), free_port()
    address, tls = f"127.0.0.1:{grpc_port}", Tls(**calling)
    router = Process(tmp_path / "router.log", "router", "--config", table, ready="is ready")

    async with guarded_server(tmp_path, peers=routers, tls=ServerTls(**serving)) as server:
        clusters = {"a": cluster(server, credential_file=credential, tls=calling)}
        ports = {"grpc_port": grpc_port, "http_port": http_port}
        write_table(table, clusters, {"studio": "a"}, token_file=users, tls=serving, **ports)
        with router:
            async with Client(address, token=key["token"], tls=tls) as client:
                async with Worker(client, [double]):
                    run = await client.start(flow(simple("double", {"n": 4})))
                    assert await run.result() == {"n": 8}
                with pytest.raises(PermissionDenied, match="needs the role admin"):
                    await client.bulk("delete", [run.id])

                # As Conductor's SDKs do it.
                https = f"127.0.0.1:{http_port}"
                async with http_client(https, "https", trusting(ours, ours)) as http:
                    pair = {"keyId": key["id"], "keySecret": key["token"]}
                    given = (await http.post("/api/token", json=pair)).json()["token"]
                    http.headers["X-Authorization"] = given
                    assert (await http.get(f"/api/workflow/{run.id}")).json()["output"] == {"n": 8}

                unsigned = Tls(ours.ca, foreign.certificate, foreign.key)
                for bad in (None, Tls(ours.ca), unsigned, Tls(foreign.ca, **own)):
                    async with Client(address, token=key["token"], tls=bad, patience=0) as other:
                        with pytest.raises(Unavailable):
                            await other.definitions()
                for door in (https, server.http_address):
                    for context in (trusting(ours), trusting(ours, foreign)):
                        async with http_client(door, "https", context) as http:
                            with pytest.raises((httpx.TransportError, ssl.SSLError)):
                                await http.get("/health")

                waiting = await client.start(flow(simple("go", type="WAIT")))
                result = asyncio.create_task(waiting.result())
                await asyncio.to_thread(stretto, "token", "revoke", key["id"], "--file", users)
                with pytest.raises(Unauthenticated, match="revoked"):
                    await result
            assert router.terminate() == 0
    assert key["token"] not in router.output()
    assert json.loads(users.read_text())["tokens"] == []


@pytest.mark.alone
async def test_every_conformance_case_passes_through_the_router(tmp_path):
    cases = conformance_folder()
    paths = sorted(cases.glob("cases/*.json"))
    token = issue(users := tmp_path / "users.json", "studio")

    options = {"indexed": True, "http_networks": ["127.0.0.0/8"]}
    async with routed_server(tmp_path, users, ["studio"], **options) as router:
        output = await run_program(
            *(sys.executable, "-B", cases / "run.py", "--url", f"http://{router.http_address}/api"),
            *("--header", f"X-Authorization:{token}", "--jobs", "24", *paths),
        )

    assert paths and f"conformance: {len(paths)} of {len(paths)}" in output
