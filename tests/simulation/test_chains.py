import asyncio
from contextlib import suppress
from functools import partial

import pytest

from simulation.audit import check_erased
from simulation.cluster import Cluster
from simulation.faults import Storm
from simulation.world import World
from stretto_control_plane.runs.starts import StartRequest
from stretto_control_plane.runs.updates import Update
from stretto_model import payloads
from stretto_model.errors import NotFound
from stretto_model.run.chains import successor_id
from stretto_model.run.keys import RunKey
from support.entities import entity, numbers_in
from support.flows import attempt, flow, noop, race, sub, switch, typed

SENDERS = 3


def restless():
    """It also continues when nothing comes, and cleans up for a while each time."""
    _event, route = entity()["tasks"]
    either = race("r", [typed("WAIT", "event")], [typed("WAIT", "idle", {"duration": "1s"})])
    unchanged = typed("CONTINUE_AS_NEW", "same", {"seen": "${workflow.input.seen}"})
    choice = switch("idled", "${r.output.winner}", [route], **{"1": [unchanged]})
    tidying = sub("tidy", flow(noop("a"), name="tidy"))
    return entity() | {"tasks": [attempt("try", either, choice, always=[tidying])]}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("build", [entity, restless])
def test_an_entity_takes_each_signal_once_and_in_order_through_a_storm(build, seed):
    async def play():
        cluster = Cluster(world)
        cluster.ledger.on_step.clear()
        await cluster.register("ns", build())
        await cluster.register("ns", flow(sub("call", "entity", {"seen": ""})))
        request = StartRequest("flow", request_id="start")
        parent, _ = await cluster.call(lambda plane: plane.starts.start("ns", request))
        await asyncio.sleep(5)
        call = await cluster.call(lambda plane: plane.queries.row_by_ref(parent, "call"))
        key = RunKey("ns", call.task.child_id)
        storm = asyncio.create_task(Storm(cluster).rage(12, at_commits=False))
        sent = [[] for _ in range(SENDERS)]

        def signal(output, plane):
            update = Update(output=payloads.encode(output), signal_id=str(output))
            return plane.updates.signal(key, update, "event")

        async def send(sender):
            while not storm.done() or len(sent[sender]) < 20:
                sent[sender].append(len(sent[sender]) * SENDERS + sender)
                for number in (sent[sender][-1], world.random.choice(sent[sender])):
                    await cluster.call(partial(signal, {"n": number}))
                await asyncio.sleep(world.random.choice([0, 0, 0.3]))

        await asyncio.gather(*map(send, range(SENDERS)))
        await cluster.call(partial(signal, {"stop": True}))
        ended = await cluster.call(lambda plane: plane.starts.outcome(parent))
        taken = numbers_in(payloads.decode(ended.output))
        assert [[n for n in taken if n % SENDERS == sender] for sender in range(SENDERS)] == sent

    with World(seed).installed() as world:
        world.loop.run(play()).result()


@pytest.mark.parametrize("seed", range(4))
def test_a_backlog_outlasts_a_storm_in_which_the_runs_that_hold_it_are_deleted(seed):
    async def play():
        cluster = Cluster(world)
        cluster.ledger.on_step.clear()
        await cluster.register("ns", entity(typed("WAIT", "rest", {"duration": "1s"})))
        request = StartRequest("entity", input=b'{"seen":""}', request_id="start")
        first, _ = await cluster.call(lambda plane: plane.starts.start("ns", request))

        def signal(number, plane):
            output = {"n": number, "stop": number == 40, "text": "x" * 300}
            update = Update(output=payloads.encode(output), signal_id=str(number))
            return plane.updates.signal(first, update, "event")

        async def delete(key, plane):
            with suppress(NotFound):
                await plane.commands.delete(key, "delete")

        for number in range(30):
            await cluster.call(partial(signal, number))
        storm = asyncio.create_task(Storm(cluster).rage(20, at_commits=False))
        keys = [RunKey("ns", successor_id(first.id, steps)) for steps in range(41)]
        for number in range(30, 41):
            await cluster.call(partial(signal, number))
            await asyncio.sleep(1)
            runs = [cluster.ledger.history.latest(key, "record") for key in keys]
            ended = [key for key, run in zip(keys, runs, strict=True) if run and run.successor_id]
            for key in world.random.sample(ended, min(len(ended), 2)):
                cluster.ledger.deleted[key] = None
                await cluster.call(partial(delete, key))
        await storm
        await asyncio.sleep(120)
        last = await cluster.call(lambda plane: plane.starts.outcome(keys[-1]))
        assert numbers_in(payloads.decode(last.output)) == list(range(40))
        assert cluster.ledger.deleted
        await check_erased(cluster)

    with World(seed).installed() as world:
        world.loop.run(play()).result()
