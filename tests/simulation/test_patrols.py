"""Patrols at moments that random seeds come upon too seldom."""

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


def test_a_patrol_leaves_a_fresh_pickup_time_to_set_its_own_timer():
    async def mended_after(seconds, cluster):
        await asyncio.sleep(seconds)
        return max(each.plane.repair.mended for role in cluster.planes for each in role.programs)

    async def play():
        cluster = Cluster(world)
        await cluster.register("ns", flow(simple("job")))
        await cluster.call(lambda plane: plane.starts.start("ns", StartRequest("flow")))
        await cluster.call(lambda plane: plane.dispatcher.poll("ns", "job", "w", 1, 1_000))
        await asyncio.sleep(0.1)
        # So it stands while a busy run has stored the pickup, and not yet looked at the task.
        timers = cluster.redis.exchange.timers
        [timer] = timers._due
        timers.cancel(timer)
        return [await mended_after(each * PATROL_PAUSE_SECONDS, cluster) for each in (1.5, 3)]

    with World(0).installed() as world:
        played = world.loop.run(play())
        assert not world.violation
        assert played.result() == [0, 1]
