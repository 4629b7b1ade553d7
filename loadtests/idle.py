"""Check that workflows which wait cause no evaluations, on a real cluster with its defaults.

The exit status is 1 if any was evaluated or repaired while all of them waited.
"""

import argparse
import json
import sys
from pathlib import Path

import uvloop

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

from local_cluster import LocalCluster
from local_services import ServiceError
from resilience.rig import started
from resilience.waiting import Report, observe
from script import positive_integer, run_folder
from stretto import Client


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--workflows", type=positive_integer, default=10_000, metavar="N", help="(10000)")
    option("--seconds", type=positive_integer, default=60, help="the least time to watch (60)")
    option("--json", action="store_true", help="print the summary as JSON")
    return parser.parse_args()


async def run(cluster: LocalCluster, options: argparse.Namespace) -> Report:
    async with Client(cluster.control_planes[0].address) as client:
        return await observe(cluster, client, options.workflows, options.seconds)


def describe(report: Report) -> str:
    cpu = ", ".join(f"{name} {seconds}" for name, seconds in report.cpu_seconds.items())
    return (
        f"Starting {report.workflows:,} workflows took {report.evaluations_before:,} evaluations.\n"
        f"In {report.seconds} s of waiting: {report.evaluations:,} evaluations and "
        f"{report.repairs:,} repairs. CPU seconds: {cpu}.\n"
        f"The {report.finished_afterwards:,} that waited for a worker then finished."
    )


def main() -> int:
    options = parse_options()
    try:
        with run_folder() as folder, started(folder, {}) as rig:
            report = uvloop.run(run(rig.cluster, options))
    except ServiceError as error:
        sys.exit(f"error: {error}")
    print(json.dumps(vars(report), indent=2) if options.json else describe(report))
    return 1 if report.evaluations or report.repairs else 0


if __name__ == "__main__":
    sys.exit(main())
