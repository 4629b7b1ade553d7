"""What `make cluster` starts: real processes, keyspaces and Redis servers."""

import asyncio
import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from local_cluster import RoutedClusters
from local_services import free_port
from rest.caller import Caller
from stretto import Client, NotFound, Unavailable, Worker, task
from support.clusters import PATIENT_BACKENDS
from support.flows import flow, noop, simple
from support.services import require, unique
from support.waiting import eventually

NAMESPACES = ("default", "studio")
GREETING = flow(simple("greet", {"n": "${workflow.input.n}"}), name="greeting")

pytestmark = pytest.mark.xdist_group("two_clusters")


@pytest.fixture(scope="module")
def routed(cassandra_server, tmp_path_factory):
    require("redis")
    folder, ports = tmp_path_factory.mktemp("routed"), (free_port(), free_port())
    with RoutedClusters(
        folder, [cassandra_server], NAMESPACES, ports, unique("test"), PATIENT_BACKENDS
    ) as started:
        yield started


@pytest.fixture
async def clients(routed):
    """By namespace. Each has a worker, and its own workflow under the same name."""
    async with AsyncExitStack() as stack:
        opened = {}
        for name in NAMESPACES:
            client = Client(routed.address, namespace=name, patience=90)
            opened[name] = await stack.enter_async_context(client)
            outputs = {"defined": name, "served": "${greet.output.by}", "n": "${greet.output.n}"}
            await client.register(GREETING | {"outputParameters": outputs})
            await stack.enter_async_context(Worker(client, [greeter(name)]))
        yield opened


def greeter(namespace):
    @task("greet")
    async def greet(n: int) -> dict[str, object]:
        return {"by": namespace, "n": n}

    return greet


def greeting(namespace, n):
    return {"defined": namespace, "served": namespace, "n": n}


@asynccontextmanager
async def steady_load(routed, namespace):
    """Over gRPC and REST, with no retry. Gives a way to wait until it has got further."""
    done = []

    async def load():
        async with (
            Client(routed.address, namespace=namespace, patience=0) as client,
            Caller(routed.http_address, namespace) as api,
        ):
            for n in itertools.count():
                assert await client.execute("greeting", {"n": n}) == greeting(namespace, n)
                answer = await api(
                    "POST /workflow/execute/greeting/1", {"input": {"n": n}}, waitForSeconds=50
                )
                assert answer["output"] == greeting(namespace, n)
                done.append(n)
                await asyncio.sleep(0.1)

    async def progress():
        goal = len(done) + 3
        await eventually(lambda: len(done) >= goal, 60)

    async with asyncio.TaskGroup() as group:
        loading = group.create_task(load())
        await progress()
        yield progress
        await progress()
        loading.cancel()


async def test_namespaces_run_the_same_names_each_on_its_own_cluster(routed, clients):
    for name, other in (NAMESPACES, reversed(NAMESPACES)):
        run = await clients[name].start("greeting", {"n": 7})
        assert await run.result() == greeting(name, 7)

        # Even under its own namespace, only its own cluster has it.
        for cluster, code in ((name, 200), (other, 404)):
            async with Caller(routed.clusters[cluster].control_planes[0].http_address, name) as api:
                await api(f"GET /workflow/{run.id}", code=code)
        with pytest.raises(NotFound):
            await clients[other].run(run.id).result()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_one_cluster_sees_no_error_while_the_other_is_lost(routed, clients, fault):
    lost = routed.clusters["studio"]
    waiting = await clients["studio"].start(flow(simple("go", type="WAIT"), noop("end")))

    async with steady_load(routed, "default") as progress:
        try:
            for server in lost.servers:
                getattr(server, fault)()
            async with (
                Client(routed.address, namespace="studio", patience=0) as client,
                Caller(routed.http_address, "studio") as api,
            ):
                refusal, answer = await asyncio.gather(
                    client.definition("greeting"),
                    api("GET /metadata/workflow", code=503),
                    return_exceptions=True,
                )
                assert isinstance(refusal, Unavailable) and "cannot reach" in str(refusal)
                assert answer["retryable"]
                assert (await api("GET /health"))["healthyClusters"] == 1
            await progress()
        finally:
            for server in lost.servers:
                server.thaw()
            await asyncio.to_thread(lost.start)

        await waiting.signal(ref="go")
        await waiting.result()
        assert await clients["studio"].execute("greeting", {"n": 1}) == greeting("studio", 1)
