"""Nothing waits for a sweep, and waiting costs nothing."""

import asyncio
import random

from resilience import shapes, waiting
from resilience.ledger import Ledger
from resilience.load import Load
from resilience.poller import Poller
from resilience.rig import streaming_worker
from resilience.shapes import PARKED, POLLED
from stretto import Client
from stretto_model.run.keys import task_address
from stretto_server.cluster import cluster_backends
from stretto_server.config import read_config
from support.flows import flow, simple
from support.waiting import eventually

FAST_PATROLS = {"repair_pause_seconds": 0.05}


async def run_every_shape(cluster, folder):
    """Through both control planes, one with a streaming worker and one with a polling worker."""
    first, second = (each.address for each in cluster.control_planes)
    poller = Poller(Ledger(folder))
    serving = [asyncio.create_task(poller.serve(second, name)) for name in (POLLED, PARKED)]
    with streaming_worker(folder, 1, first):
        async with Client(first) as one, Client(second) as other:
            await shapes.register(one)
            load = Load([one, other], random.Random(3), workflows=100)
            assert await load.run(load.orders, stall_seconds=30)
            assert await load.await_parked(stall_seconds=30)
    for job in serving:
        job.cancel()
    assert all(order.answer for order in load.orders)


async def test_patrols_beside_healthy_work_mend_nothing(make_cluster, client_of, tmp_path):
    cluster = make_cluster(evaluators=2, control_planes=2, control_plane=FAST_PATROLS)
    cluster.start()
    await run_every_shape(cluster, tmp_path)

    # Patrols report late. This one real gap is found after all that they saw under load.
    client = client_of(cluster)
    await client.register(flow(simple("dropped")))
    [dropped] = [each async for each in (await client.start("flow")).tasks()]
    async with cluster_backends(read_config(cluster.config)) as backends:
        await backends.tasks.remove([task_address(client.namespace, dropped.task_id)])

    def counters():
        return [each.health()[1]["repair"] for each in cluster.control_planes]

    # A patrol rests for many times as long as its last visit took.
    await eventually(lambda: all(each["mended"] for each in counters()), 300)
    assert counters() == 2 * [{"mended": 1, "restored": 0}]
    assert [queue.ready for queue in await client.queues()] == [1]


async def test_waiting_workflows_cause_no_evaluations(make_cluster, client_of):
    cluster = make_cluster(control_plane=FAST_PATROLS)
    cluster.start()
    report = await waiting.observe(cluster, client_of(cluster), workflows=200, seconds=2)
    assert (report.evaluations, report.repairs) == (0, 0)
    assert report.evaluations_before >= 200
    assert report.finished_afterwards == 100
