"""Watches a cluster whose workflows all wait: half for a worker, and half to retry."""

import asyncio
import logging
import time
from dataclasses import dataclass

import psutil

from local_cluster import LocalCluster
from resilience.inquest import repair_once
from script import progress, say
from stretto import Client, Run, Worker, task

_DAY = 86_400
_CALLERS = 100
_SETTLE_SECONDS, _MOST_SETTLINGS = 1, 3


@dataclass(frozen=True)
class Report:
    workflows: int
    evaluations_before: int
    # These four cover the time in which all waited.
    seconds: float
    evaluations: int
    repairs: int
    cpu_seconds: dict[str, float]
    # Those that waited for a worker, once they got one.
    finished_afterwards: int


@task
async def unserved() -> None:
    pass


@task
async def failing() -> None:
    raise RuntimeError("This attempt fails on purpose")


async def observe(cluster: LocalCluster, client: Client, workflows: int, seconds: float) -> Report:
    """`stretto repair` looks at every one of them meanwhile, so this may take longer."""
    runs = await _start_waiting(client, workflows)
    evaluations = await _settled_evaluations(cluster)
    say(f"Watching them wait for {seconds} s, while `stretto repair` looks at each")
    began = time.monotonic()
    cpu = _cpu_seconds(cluster)
    mended, _ = await asyncio.gather(repair_once(cluster), asyncio.sleep(seconds))
    patrolled = sum(sum(each.health()[1]["repair"].values()) for each in cluster.control_planes)
    meanwhile = (
        round(time.monotonic() - began, 1),
        _evaluations(cluster) - evaluations,
        mended + patrolled,
        {name: round(used - cpu[name], 2) for name, used in _cpu_seconds(cluster).items()},
    )
    outputs = []
    async with (
        Worker(client, [unserved], concurrency=200),
        progress(lambda: f"A worker has finished {len(outputs):,} of them"),
    ):
        for start in range(0, len(served := runs[unserved.name]), _CALLERS):
            outputs += await asyncio.gather(*(run.result() for run in served[start:][:_CALLERS]))
    return Report(workflows, evaluations, *meanwhile, len(outputs))


async def _start_waiting(client: Client, workflows: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {unserved.name: [], failing.name: []}
    for name in runs:
        # Each run has timers, which must cost nothing until they are due.
        rules = {"name": name, "pollTimeoutSeconds": _DAY, "retryDelaySeconds": _DAY}
        step = {"name": name, "taskReferenceName": name, "taskDefinition": rules}
        timeout = {"timeoutSeconds": 7 * _DAY, "timeoutPolicy": "TIME_OUT_WF"}
        await client.register({"name": name, "tasks": [step], **timeout})
    names = (list(runs)[number % 2] for number in range(workflows))

    async def call() -> None:
        for name in names:
            runs[name].append(await client.start(name))

    logging.getLogger("stretto.worker").setLevel(logging.CRITICAL)
    try:
        async with (
            Worker(client, [failing], concurrency=200),
            progress(lambda: f"Started {sum(map(len, runs.values())):,} of {workflows:,} runs"),
        ):
            await asyncio.gather(*(call() for _ in range(_CALLERS)))
            while True:
                if sum(queue.delayed for queue in await client.queues()) == len(runs[failing.name]):
                    break
                await asyncio.sleep(0.1)
    finally:
        logging.getLogger("stretto.worker").setLevel(logging.NOTSET)
    return runs


async def _settled_evaluations(cluster: LocalCluster) -> int:
    """The last steps may still be under way. Evaluations that never stop are left to the report."""
    for _ in range(_MOST_SETTLINGS):
        before = _evaluations(cluster)
        await asyncio.sleep(_SETTLE_SECONDS)
        if _evaluations(cluster) == before:
            break
    return before


def _evaluations(cluster: LocalCluster) -> int:
    return sum(evaluator.counters().evaluations for evaluator in cluster.evaluators)


def _cpu_seconds(cluster: LocalCluster) -> dict[str, float]:
    return {
        server.name: sum(psutil.Process(server.popen.pid).cpu_times()[:2])
        for server in cluster.servers
    }
