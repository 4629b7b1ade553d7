"""Put load on servers that this command starts on loopback, and check every result.

The exit status is 1 if a result is wrong or missing, a server stops, or a test's own aim is missed.
"""

import argparse
import json
import sys
from pathlib import Path

import uvloop

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

from local_services import ServiceError
from script import positive_integer, run_folder, say
from strain import overload, soak, waiting
from strain.reports import Report
from strain.site import SET_UPS, Site, started
from strain.swarms import SWARMS
from systems import CACHE

TESTS = {**SWARMS, "overload": overload, "soak": soak, "waiting": waiting}


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="test", required=True)
    for name, test in TESTS.items():
        option = commands.add_parser(name, help=test.__doc__, description=test.__doc__).add_argument
        option("--on", choices=SET_UPS, default="embedded", help="(embedded)")
        for key, (default, meaning) in test.OPTIONS.items():
            flag, text = f"--{key.replace('_', '-')}", f"{meaning} ({default})"
            option(flag, type=positive_integer, default=default, metavar="N", help=text)
        option("--keep", type=Path, metavar="DIR", help="a new folder for the data and the logs")
        option("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args(arguments)
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder.")
    return options


async def perform(site: Site, options: argparse.Namespace) -> Report:
    report = await TESTS[options.test].run(site, options)
    report.problems += site.stopped()
    return report


def main() -> int:
    options = parse_options()
    say("Starting the servers")
    try:
        with (
            # Not in /tmp, which is often in memory, where fsync is free.
            run_folder(options.keep, within=CACHE) as folder,
            started(folder, options.on) as site,
        ):
            report = uvloop.run(perform(site, options))
    except ServiceError as error:
        sys.exit(f"error: {error}")
    print(json.dumps(vars(report), indent=2) if options.json else "\n".join(report.lines()))
    return 1 if report.problems else 0


if __name__ == "__main__":
    sys.exit(main())
