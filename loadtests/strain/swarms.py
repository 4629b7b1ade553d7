"""The scenarios that Locust runs. It has its own process, since it patches Python's I/O."""

import asyncio
import json
import sys
from argparse import Namespace
from typing import ClassVar

from processes import ROOT, bare_environment
from strain.reports import Report, percentiles
from strain.site import Site
from strain.tenants import FLOODING, FLOODING_STARTS_PER_SECOND

_MOST_SLOWDOWN = 2
# For the runs that are under way when the time is up.
_DRAIN_SECONDS = 120


async def swarm(site: Site, scenario: str, users: int, timeout: int, **settings: int) -> Report:
    """Runs locustfiles/`scenario`.py until its users end it, or for `timeout` seconds at most.

    Users end by themselves, since Locust's graceful stop can kill one that has just begun a task.
    """
    tally = site.folder / f"{scenario}.json"
    tally.unlink(missing_ok=True)
    locust = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "locust", "-f", ROOT / f"loadtests/locustfiles/{scenario}.py"),
        *("--headless", "--only-summary", "--host", site.address, "--tally", tally),
        *(f"--users={users}", f"--spawn-rate={users}", f"--run-time={timeout}"),
        *(f"--{name}={value}" for name, value in settings.items()),
        env=bare_environment(site.folder),
        cwd=site.folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=sys.__stderr__,
    )
    try:
        status = await locust.wait()
    finally:
        if locust.returncode is None:
            locust.kill()
    if not tally.exists():
        return Report({}, [f"Locust ended with status {status}, and gave no figures."])
    found = json.loads(tally.read_text())
    figures = found["counts"] | {f"{name}_ms": percentiles(ms) for name, ms in found["ms"].items()}
    problems = found["problems"] or ([f"Locust ended with status {status}."] if status else [])
    return Report(figures | {"memory_MiB": site.memory_mib()}, problems)


async def _small_swarm(site: Site, users: int, seconds: int) -> Report:
    return await swarm(site, "small", users, seconds + _DRAIN_SECONDS, seconds=seconds)


class Wide:
    """Locust: workflows that fan out to many tasks and join them."""

    OPTIONS: ClassVar = {
        "tasks": (30_000, "in each workflow"),
        "users": (1, "how many run at once"),
        "rounds": (3, "workflows for each user"),
        "timeout": (1800, "seconds after which a result is missing"),
    }

    async def run(self, site: Site, options: Namespace) -> Report:
        site.serve()
        sizes = {"width": options.tasks, "rounds": options.rounds}
        return await swarm(site, "wide", options.users, options.timeout, **sizes)


class Small:
    """Locust: many workflows of 10 tasks in a row."""

    OPTIONS: ClassVar = {"users": (100, "how many run at once"), "seconds": (30, "how long")}

    async def run(self, site: Site, options: Namespace) -> Report:
        site.serve()
        return await _small_swarm(site, options.users, options.seconds)


class Streams:
    """Locust: small workflows, one at a time, beside many workers' streams that get no task."""

    OPTIONS: ClassVar = {"streams": (2_000, "how many"), "seconds": (30, "how long")}

    async def run(self, site: Site, options: Namespace) -> Report:
        site.serve()
        timeout = options.seconds + 5 * _DRAIN_SECONDS
        sizes = {"streams": options.streams, "seconds": options.seconds}
        return await swarm(site, "streams", 1, timeout, **sizes)


class Tenants:
    """Locust: a quiet tenant through the router, alone and then beside one that floods it."""

    OPTIONS: ClassVar = {
        "flooders": (50, "users who start workflows as fast as they are let"),
        "quota": (FLOODING_STARTS_PER_SECOND, "the flooding tenant's, in starts a second"),
        "seconds": (30, "of each half"),
        "warm_up": (15, "seconds of small workflows first"),
    }

    async def run(self, site: Site, options: Namespace) -> Report:
        site.route()
        site.set_quota(options.quota)
        site.serve()
        site.serve(FLOODING)
        warming = await _small_swarm(site, options.flooders, options.warm_up)
        timeout = 2 * options.seconds + 5 * _DRAIN_SECONDS
        sizes = {"flooders": options.flooders, "seconds": options.seconds}
        report = await swarm(site, "tenants", 1, timeout, **sizes)
        report.problems += warming.problems
        if not report.problems:
            alone, flooded = (report.figures[f"{n}_end_to_end_ms"] for n in ("alone", "flooded"))
            report.figures |= {
                "quota_of_starts_per_second": options.quota,
                "quiet_p99_flooded_over_alone": round(flooded["p99"] / alone["p99"], 2),
                "target_at_most": _MOST_SLOWDOWN,
            }
        return report


SWARMS = {"wide": Wide(), "small": Small(), "streams": Streams(), "tenants": Tenants()}
