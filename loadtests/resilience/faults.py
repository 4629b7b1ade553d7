"""The faults. Each strikes, and then puts back what it broke."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

import redis

from local_cluster import Process
from resilience.rig import Rig

# Shorter than the defaults, so that a fault takes seconds to recover from.
LEASE_SECONDS = 2
GRACE_SECONDS = 3


class UncleanExit(Exception):
    pass


@dataclass(frozen=True)
class Blow:
    """One fault as it happens."""

    rig: Rig
    target: str
    chance: random.Random
    # Returns when the workflows that the fault met have finished.
    work_done: Callable[[], Awaitable[object]]

    def victim(self) -> Process:
        processes = {
            "control plane": self.rig.cluster.control_planes,
            "evaluator": self.rig.cluster.evaluators,
            "worker": self.rig.workers,
        }
        return self.chance.choice(processes[self.target])


@dataclass(frozen=True)
class Fault:
    verb: str
    target: str
    strike: Callable[[Blow], Awaitable[None]]

    def __str__(self) -> str:
        return f"{self.verb} {self.target}"


async def _kill(blow: Blow) -> None:
    victim = blow.victim()
    victim.kill()
    await asyncio.to_thread(victim.start)


async def _terminate(blow: Blow) -> None:
    victim = blow.victim()
    if code := await asyncio.to_thread(victim.terminate):
        raise UncleanExit(f"{victim.name} exited with {code} on SIGTERM")
    await asyncio.to_thread(victim.start)


async def _freeze(past_seconds: float, blow: Blow) -> None:
    victim = blow.victim()
    victim.freeze()
    await asyncio.sleep(past_seconds + blow.chance.uniform(0.5, 2))
    victim.thaw()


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


FAULTS = (
    *(
        Fault(verb, target, strike)
        for verb, strike in (("kill", _kill), ("terminate", _terminate))
        for target in ("control plane", "evaluator", "worker")
    ),
    Fault("freeze", "evaluator", partial(_freeze, LEASE_SECONDS)),
    Fault("freeze", "control plane", partial(_freeze, GRACE_SECONDS)),
    Fault("flush", "Redis", _flush_redis),
    Fault("kill", "Redis", _kill_redis),
    Fault("kill", "Cassandra", _kill_cassandra),
)


def schedule(chance: random.Random, count: int) -> list[list[Fault]]:
    """Rounds of one fault, or of two at once. Every kind comes once before any comes again."""
    rounds: list[list[Fault]] = []
    for _, fault in zip(range(count), _shuffled(chance), strict=False):
        alone = rounds[-1] if rounds and len(rounds[-1]) == 1 else None
        if alone and alone[0].target != fault.target and chance.random() < 0.5:
            alone.append(fault)
        else:
            rounds.append([fault])
    return rounds


def _shuffled(chance: random.Random) -> Iterator[Fault]:
    while True:
        yield from chance.sample(FAULTS, len(FAULTS))
