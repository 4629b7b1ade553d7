"""A patrol's rest follows from how long it worked, which a stall must not stretch."""

import asyncio

from simulation.cluster import Cluster
from simulation.redis_server import TASKS
from simulation.sizes import PATROL_PAUSE_SECONDS
from simulation.world import World
from stretto_control_plane.runs.starts import StartRequest
from stretto_storage.cassandra.cells import Table
from support.flows import flow, simple

STALL_SECONDS = 20


def test_a_patrol_that_the_store_held_up_soon_mends_again():
    async def play():
        cluster = Cluster(world)
        await cluster.register("ns", flow(simple("job")))
        await cluster.call(lambda plane: plane.starts.start("ns", StartRequest("flow")))
        await asyncio.sleep(2 * PATROL_PAUSE_SECONDS)
        query, is_over = cluster.cells._query, asyncio.Event()

        async def stalling(wanted, *limit):
            if any(table is Table.HEADERS for table, _ in wanted):
                cluster.cells._query = query
                await asyncio.sleep(STALL_SECONDS)
                is_over.set()
            return await query(wanted, *limit)

        cluster.cells._query = stalling
        await is_over.wait()
        await asyncio.sleep(1)
        entries = cluster.redis.exchange.tasks._entries
        [queued] = entries
        cluster.redis.serve("", TASKS, "remove", [[queued]])
        await asyncio.sleep(30 + 2 * PATROL_PAUSE_SECONDS)
        return await cluster.call(lambda plane: plane.dispatcher.poll("ns", "job", "w", 1, 1_000))

    with World(0).installed() as world:
        played = world.loop.run(play())
        assert not world.violation
        assert len(played.result()) == 1
