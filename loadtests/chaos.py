"""Break a real cluster under load, and check that it loses nothing.

Two control planes, some evaluators and four workers run chains, forks, fan-outs, retries and sagas
on fresh Cassandra and Redis. Processes are killed, terminated and frozen, Redis is flushed and
killed, and Cassandra is killed and frozen. Shards' owners are frozen past their leases, and killed
while they file and while they trim. Every run is then compared with the workers' own ledger. A saga
that failed or was canceled must have released its reservation exactly once, after its refund.

With --store postgres, two `stretto server` share one PostgreSQL instead, and with --store pgbouncer
they reach it through a pooler. The one that serves is killed, terminated and frozen past the
other's takeover, and PostgreSQL is killed. With --store sqlite, one `stretto server` on a folder
is killed, killed again as it recovers, terminated and frozen.

With --faults 0 the cluster keeps its default timeouts, patrols run five times a second, and
repair must find nothing to do.

The seed fixes the workflows and the faults, but not their timing. The exit status is 1 on any
breach, and if a workflow is unfinished, over a tenth of the faults met no work, or an aimed fault
never landed in three or more tries.
"""

import argparse
import asyncio
import json
import math
import random
import sys
import time
from contextlib import AbstractContextManager, AsyncExitStack
from pathlib import Path

import uvloop

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

from local_cluster import Settings
from local_services import ServiceError
from resilience import faults, inquest, shapes, solo, standby
from resilience.aim import aim_at
from resilience.ledger import Ledger
from resilience.load import IN_FLIGHT, Load
from resilience.poller import Poller
from resilience.rig import Rig, started
from resilience.storm import STALL_SECONDS, Storm, Summary
from script import positive_integer, progress, run_folder, say
from stretto import Client, Unavailable

AnyRig = Rig | standby.StandbyRig | solo.SoloRig

_BREACHES_SHOWN = 20
_STORMY: Settings = {
    "redis": {"lease_seconds": faults.LEASE_SECONDS},
    "control_plane": {"worker_grace_seconds": faults.GRACE_SECONDS},
}
_CALM: Settings = {"control_plane": {"repair_pause_seconds": 0.2}}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("--workflows", type=int, default=5_000, metavar="N", help="(5000)")
    option(
        "--in-flight",
        type=positive_integer,
        default=IN_FLIGHT,
        metavar="N",
        help=f"at most ({IN_FLIGHT})",
    )
    option(
        "--faults",
        type=int,
        default=50,
        metavar="N",
        help=f"(50); {len(faults.FAULTS)} gives one of each of a cluster's kinds",
    )
    stores = ("cassandra", "postgres", "pgbouncer", "sqlite")
    option("--store", choices=stores, default="cassandra")
    option("--evaluators", type=int, default=2, metavar="N", help="(2)")
    option("--seed", type=int, default=random.randrange(10**6), help="(random)")
    option(
        "--cassandra-nodes",
        type=int,
        choices=(1, 3),
        default=1,
        help="with 3, replication is 3 and work must go on while a node is down (1)",
    )
    option("--keep", type=Path, metavar="DIR", help="a new folder in which logs and data stay")
    option("--json", action="store_true", help="print the summary as JSON")
    options = parser.parse_args()
    if options.faults < 0 or options.workflows < max(options.faults, 1):
        parser.error("--faults must be 0 or more, and --workflows at least 1 and as many.")
    if options.evaluators < 2:
        parser.error("--evaluators must be 2 or more, so that a frozen one can be replaced.")
    if options.store != "cassandra" and (options.evaluators, options.cassandra_nodes) != (2, 1):
        parser.error("--evaluators and --cassandra-nodes need --store cassandra.")
    return options


def started_on(folder: Path, options: argparse.Namespace) -> AbstractContextManager[AnyRig]:
    if options.store == "cassandra":
        settings = _STORMY if options.faults else _CALM
        return started(folder, settings, options.cassandra_nodes, options.evaluators)
    if options.store == "sqlite":
        return solo.started(folder)
    return standby.started(folder, pooled=options.store == "pgbouncer")


async def run(rig: AnyRig, summary: Summary, fault_count: int, in_flight: int) -> None:
    chance = random.Random(summary.seed)
    poller = Poller(Ledger(rig.folder))
    async with AsyncExitStack() as stack:
        if isinstance(rig, Rig):
            kinds, aim = faults.FAULTS, await stack.enter_async_context(aim_at(rig.cluster))
            polled = addresses = [each.address for each in rig.cluster.control_planes]
        elif isinstance(rig, solo.SoloRig):
            kinds, aim = solo.FAULTS, None
            polled = addresses = [each.address for each in rig.cluster.servers]
        else:
            kinds, aim = standby.FAULTS, None
            await stack.enter_async_context(standby.balancing(rig.cluster))
            addresses, polled = [rig.cluster.address], [e.address for e in rig.cluster.servers]
        clients = [
            await stack.enter_async_context(Client(address, patience=math.inf))
            for address in addresses
        ]
        await shapes.register(clients[0])
        group = await stack.enter_async_context(asyncio.TaskGroup())

        def serve(task_type: str) -> None:
            for address in polled:
                stack.callback(group.create_task(poller.serve(address, task_type)).cancel)

        load = Load(clients, chance, summary.workflows, in_flight)
        storm = Storm(rig, aim, load, chance, summary)
        serve(shapes.POLLED)
        async with progress(lambda: f"Started {load.begun:,} of {summary.workflows:,} workflows"):
            await storm.run(faults.schedule(chance, fault_count, kinds) or [[]])
        serve(shapes.PARKED)
        if not await load.await_parked(5 if summary.breaches else STALL_SECONDS):
            summary.breaches.append("Workflows that waited through the faults did not go on.")

        for client in clients:
            client.patience = 30
        try:
            say("Comparing each run with the ledger")
            async with progress(lambda: f"Compared {summary.finished:,} finished runs"):
                await inquest.examine_runs(rig, load.orders, poller.acknowledged, summary)
            say("Looking for what is left in the queues")
            await inquest.examine_cluster(rig, clients[0], summary)
        except Unavailable as error:
            summary.breaches.append(f"The runs could not be read back: {error}")
        if not summary.breaches:
            await asyncio.to_thread(storm.read_counters)
    if isinstance(rig, standby.StandbyRig):
        summary.takeover_seconds = [round(each, 1) for each in rig.cluster.takeover_seconds]
    inquest.examine_totals(summary, fault_count)


def describe(summary: Summary) -> str:
    kinds = ", ".join(f"{name} {count}" for name, count in sorted(summary.faults.items()))
    landed = [f"{name} {n} of {summary.faults[name]}" for name, n in sorted(summary.landed.items())]
    lines = [
        f"Seed {summary.seed}, {summary.seconds:.0f} s.",
        f"{summary.finished:,} of {summary.workflows:,} workflows finished: {summary.tasks:,} "
        f"tasks, {summary.executions:,} executions, {summary.timed_out_attempts:,} timeouts.",
        f"{summary.faults.total()} faults, {summary.faults_on_work} on work in flight. {kinds}",
        *([f"Seen to land: {', '.join(landed)}."] if landed else []),
        f"Repair restored {summary.restored:,} and mended {summary.mended:,}. Evaluators were "
        f"outbid {summary.outbid:,} times. Slowest recovery: {summary.slowest_recovery_seconds} s.",
        *([f"Takeovers took {summary.takeover_seconds} s."] if summary.takeover_seconds else []),
        *summary.breaches[:_BREACHES_SHOWN],
        f"FAILED with {len(summary.breaches):,} breaches." if summary.breaches else "No breach.",
    ]
    return "\n".join(line.rstrip() for line in lines)


def main() -> int:
    options = parse_options()
    summary, began = Summary(options.seed, options.workflows), time.monotonic()
    say(f"The seed is {options.seed}")
    try:
        with run_folder(options.keep) as folder, started_on(folder, options) as rig:
            uvloop.run(run(rig, summary, options.faults, options.in_flight))
    except (ServiceError, FileExistsError) as error:
        sys.exit(f"error: {error}")
    summary.seconds = round(time.monotonic() - began, 1)
    print(json.dumps(vars(summary), indent=2) if options.json else describe(summary))
    return 1 if summary.breaches else 0


if __name__ == "__main__":
    sys.exit(main())
