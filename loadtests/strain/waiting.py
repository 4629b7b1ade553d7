"""Hold many waiting runs, watch the idle servers, then kill them and time their return."""

import asyncio
import sys
import time
from argparse import Namespace

from strain.reports import Report, percentiles
from strain.site import Site
from stretto import Client, Run
from systems.stretto_driver import StrettoDriver
from workloads import CHAIN_LENGTH, checked_sequence

OPTIONS = {
    "runs": (100_000, "how many wait: half for a worker, and half for a timer"),
    "seconds": (60, "how long to watch the idle servers"),
}

_CALLERS = 500
_SAMPLED = 100
_PROBE_PAUSE_SECONDS = 0.2
_PATIENCE_SECONDS = 1800
# The indexer may still be catching up after the last start.
_BUSY_PERCENT = 25

_ABSENT = "absent"
_WEEK = {"timeoutSeconds": 7 * 86_400, "timeoutPolicy": "TIME_OUT_WF"}
_OUTPUT = {"outputParameters": {"number": "${workflow.input.number}"}}
_STEPS = {
    "for_a_worker": {"name": _ABSENT},
    "for_a_timer": {"name": "wait", "type": "WAIT", "inputParameters": {"duration": "1 day"}},
}


async def run(site: Site, options: Namespace) -> Report:
    site.serve()
    figures = {"runs": options.runs, "empty_MiB": site.memory_mib()}
    async with Client(site.address, patience=_PATIENCE_SECONDS) as client:
        began = time.monotonic()
        sample = await _start(client, options.runs)
        figures["seconds_to_start_them"] = round(time.monotonic() - began, 1)
        figures["holding_MiB"] = site.memory_mib()
        began = time.monotonic()
        await asyncio.to_thread(_let_the_indexer_finish, site)
        figures["seconds_until_indexed"] = round(time.monotonic() - began)
        figures["idle_cpu_percent"] = await asyncio.to_thread(
            site.idle_cpu_percent, options.seconds
        )
        async with asyncio.timeout(_PATIENCE_SECONDS):
            figures |= await _restart(site, client, queued=(options.runs + 1) // 2)
            figures["restored_MiB"] = site.memory_mib()
            wrong = await _finish(client, sample)
    return Report(figures, [f"{wrong} of the runs gave a wrong result."] if wrong else [])


async def _start(client: Client, runs: int) -> dict[int, Run]:
    """Gives some from all over the range, and the first ones. Even numbers wait for a worker."""
    for name, step in _STEPS.items():
        tasks = [step | {"taskReferenceName": "step"}]
        await client.register({"name": name, "tasks": tasks} | _WEEK | _OUTPUT, overwrite=True)
    names, numbers, sample = list(_STEPS), iter(range(runs)), {}
    stride = (runs // _SAMPLED) | 1

    async def call() -> None:
        for number in numbers:
            started = await client.start(names[number % 2], {"number": number})
            if number % stride == 0:
                sample[number] = started
            if number and number % 100_000 == 0:
                print(f"{number:,} are waiting", file=sys.stderr)

    await asyncio.gather(*(call() for _ in range(_CALLERS)))
    return sample


def _let_the_indexer_finish(site: Site) -> None:
    while site.idle_cpu_percent(1).get("indexer", 0) > _BUSY_PERCENT:
        pass


async def _restart(site: Site, client: Client, queued: int) -> dict[str, object]:
    """Runs new workflows, one after another, until repair has put back every waiting task."""
    driver, times_ms = StrettoDriver(client), []
    site.kill_engine()
    began = time.monotonic()
    await asyncio.to_thread(site.start_engine)
    await checked_sequence(driver, CHAIN_LENGTH)
    served = time.monotonic()
    while sum(q.ready for q in await client.queues() if q.task_type == _ABSENT) < queued:
        asked = time.monotonic()
        await checked_sequence(driver, CHAIN_LENGTH)
        times_ms.append(1000 * (time.monotonic() - asked))
        await asyncio.sleep(_PROBE_PAUSE_SECONDS)
    return {
        "seconds_from_restart_to_a_finished_new_run": round(served - began, 1),
        "seconds_from_restart_to_full_queues": round(time.monotonic() - began, 1),
        "new_runs_during_repair_ms": percentiles(times_ms),
    }


async def _finish(client: Client, sample: dict[int, Run]) -> int:
    """Ends their waits, and counts those with a wrong result."""
    wrong = 0
    for number, each in sample.items():
        await each.signal(ref="step")
        wrong += await each.result() != {"number": number}
    return wrong
