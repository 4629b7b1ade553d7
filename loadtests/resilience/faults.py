"""The faults. Each strikes, and then puts back what it broke."""

import asyncio
import os
import random
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import redis

from local_cluster import Evaluator, Process
from resilience.aim import Aim
from resilience.rig import Rig
from stretto import Unavailable

# Shorter than the defaults, so that a fault takes seconds to recover from.
LEASE_SECONDS = 2
GRACE_SECONDS = 3
# The only node stays frozen for longer than a statement may take.
_CASSANDRA_TIMEOUT_SECONDS = 5
# An owner files and trims for the last time about a second after its work has ended.
_LAST_FILING_SECONDS = 3


class UncleanExit(Exception):
    pass


@dataclass(frozen=True)
class Blow:
    """One fault as it happens."""

    rig: Rig
    aim: Aim
    target: str
    chance: random.Random
    # Returns when the workflows that the fault met have finished.
    work_done: Callable[[], Awaitable[object]]

    async def victim(self) -> Process:
        if self.target == "evaluator":
            return await self.owner()
        is_worker = self.target == "worker"
        return self.chance.choice(
            self.rig.workers if is_worker else self.rig.cluster.control_planes
        )

    async def owner(self) -> Evaluator:
        """Any evaluator will do while a fault beside this one leaves the shards without owners."""
        owners = await asyncio.to_thread(self.rig.cluster.owners)
        return self.chance.choice([*owners.values()] or self.rig.cluster.evaluators)


@dataclass(frozen=True)
class Fault:
    verb: str
    target: str
    strike: Callable[[Blow], Awaitable[bool | None]]
    # The moment that it is aimed at. Its strike then says whether it was seen to land there.
    moment: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.target} {self.moment}".rstrip()


async def kill(blow: Blow) -> None:
    victim = await blow.victim()
    victim.kill()
    await asyncio.to_thread(victim.start)


async def _kill_while(work: str, blow: Blow) -> bool:
    async def until_too_late() -> None:
        await blow.work_done()
        await asyncio.sleep(_LAST_FILING_SECONDS)

    aiming = asyncio.create_task(blow.aim.kill_during(getattr(blow.aim, work)))
    waiting = asyncio.create_task(until_too_late())
    await asyncio.wait([aiming, waiting], return_when=asyncio.FIRST_COMPLETED)
    for job in (aiming, waiting):
        job.cancel()
    await asyncio.wait([aiming])
    landed = False
    with suppress(Unavailable):
        landed = not aiming.cancelled() and aiming.result()
    killed = [each for each in blow.rig.cluster.evaluators if not each.running]
    victim = killed[0] if killed else await blow.owner()
    victim.kill()
    await asyncio.to_thread(victim.start)
    return landed


async def terminate(blow: Blow) -> None:
    victim = await blow.victim()
    if code := await asyncio.to_thread(victim.terminate):
        raise UncleanExit(f"{victim.name} exited with {code} on SIGTERM")
    await asyncio.to_thread(victim.start)


async def freeze_past_grace(blow: Blow) -> None:
    victim = await blow.victim()
    victim.freeze()
    await asyncio.sleep(GRACE_SECONDS + blow.chance.uniform(0.5, 2))
    victim.thaw()


async def _freeze_owner(blow: Blow) -> bool:
    """The fault lands if the owner wakes after another evaluator has one of its shards."""
    victim = await blow.owner()
    others = [each for each in blow.rig.cluster.evaluators if each is not victim]
    shards = set((await asyncio.to_thread(victim.counters)).shards)

    def is_replaced() -> bool:
        return any(shards.intersection(each.counters().shards) for each in others)

    victim.freeze()
    await asyncio.sleep(LEASE_SECONDS + blow.chance.uniform(0.5, 2))
    landed = await asyncio.to_thread(is_replaced)
    victim.thaw()
    return landed


async def _flush_redis(blow: Blow) -> None:
    with redis.Redis(*blow.rig.redis.address, protocol=2) as client:
        client.flushall()


async def _kill_redis(blow: Blow) -> None:
    blow.rig.redis.kill()
    await asyncio.sleep(blow.chance.uniform(0, 2))
    await asyncio.to_thread(blow.rig.redis.start)


async def _kill_cassandra(blow: Blow) -> None:
    ring = blow.rig.cassandra
    await asyncio.to_thread(blow.chance.choice(ring.nodes).kill)
    if len(ring.nodes) > 1:
        # The other two are a quorum, so the work must finish without it.
        await blow.work_done()
    await asyncio.to_thread(ring.start)


async def _freeze_cassandra(blow: Blow) -> None:
    ring = blow.rig.cassandra
    pid = blow.chance.choice(ring.nodes).pid
    assert pid, "A Cassandra node has exited."
    os.kill(pid, signal.SIGSTOP)
    if len(ring.nodes) > 1:
        await blow.work_done()
    else:
        await asyncio.sleep(_CASSANDRA_TIMEOUT_SECONDS + blow.chance.uniform(0.5, 2))
    os.kill(pid, signal.SIGCONT)
    await asyncio.to_thread(ring.start)


FAULTS = (
    *(
        Fault(verb, target, strike)
        for verb, strike in (("kill", kill), ("terminate", terminate))
        for target in ("control plane", "evaluator", "worker")
    ),
    Fault("kill", "evaluator", partial(_kill_while, "filing"), "while filing"),
    Fault("kill", "evaluator", partial(_kill_while, "trimming"), "while trimming"),
    Fault("freeze", "evaluator", _freeze_owner, "past its lease"),
    Fault("freeze", "control plane", freeze_past_grace),
    Fault("flush", "Redis", _flush_redis),
    Fault("kill", "Redis", _kill_redis),
    Fault("kill", "Cassandra", _kill_cassandra),
    Fault("freeze", "Cassandra", _freeze_cassandra),
)


def schedule(chance: random.Random, count: int, kinds: Sequence[Fault]) -> list[list[Fault]]:
    """Rounds of one fault, or of two at once. Every kind comes once before any comes again."""
    rounds: list[list[Fault]] = []
    for _, fault in zip(range(count), _shuffled(chance, kinds), strict=False):
        alone = rounds[-1] if rounds and len(rounds[-1]) == 1 else None
        if alone and _go_together(alone[0], fault) and chance.random() < 0.5:
            alone.append(fault)
        else:
            rounds.append([fault])
    return rounds


def _go_together(one: Fault, other: Fault) -> bool:
    """A fault that is aimed needs the backends, both to take aim and to see where it landed."""
    targets = {one.target, other.target}
    is_aimed = one.moment or other.moment
    return len(targets) == 2 and not (is_aimed and targets & {"Cassandra", "Redis"})


def _shuffled(chance: random.Random, kinds: Sequence[Fault]) -> Iterator[Fault]:
    while True:
        yield from chance.sample(kinds, len(kinds))
