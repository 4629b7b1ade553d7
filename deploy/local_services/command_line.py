"""The `deploy/services` command."""

import argparse
import json
import logging
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .arguments import strict_parser
from .catalog import SERVICES, Choices, Option, Service, missing_prerequisites, services_named
from .errors import MissingPrerequisite, ServiceError
from .folders import DEFAULT_STATE
from .instance import Instance
from .server import Server

_FAILED = 1
_NOT_READY = 3
_INTERRUPTED = 130

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args(argv)
    try:
        services = services_named(arguments.names)
    except ServiceError as error:
        parser.error(str(error))
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # Like Ctrl-C, so that a start cut short takes its half-started servers with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments, [Instance(service, arguments.state) for service in services])
    except (ServiceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(arguments: argparse.Namespace, instances: Sequence[Instance]) -> int:
    if arguments.command == "up":
        if missing := missing_prerequisites(*arguments.names):
            raise MissingPrerequisite("\n".join(missing))
        for instance in instances:
            if not all(server.running for server in instance.servers):
                log.info("Starting %s", instance.service.name)
            instance.up(_requested(arguments, instance.service))
    elif arguments.command == "down":
        for instance in instances:
            instance.down()
    all_ready = _report(instances, as_json=arguments.json)
    return 0 if all_ready or arguments.command == "down" else _NOT_READY


def _report(instances: Sequence[Instance], *, as_json: bool) -> bool:
    report = {each.service.name: list(map(_describe, each.servers)) for each in instances}
    rows = [row for servers in report.values() for row in servers]
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        for row in rows:
            print("{name:<12} {state:<8} {address:<16} {log}".format_map(row))
    return all(row["state"] == "ready" for row in rows)


def _describe(server: Server) -> dict[str, object]:
    return {
        "name": server.name,
        "state": "ready" if server.ready else "unready" if server.running else "stopped",
        "address": str(server.address),
        "host": server.address.host,
        "port": server.address.port,
        "pid": server.pid,
        "log": str(server.log_path),
    }


def _requested(arguments: argparse.Namespace, service: Service) -> Choices:
    given = {each.name: vars(arguments)[f"{service.name}-{each.name}"] for each in service.options}
    return {name: value for name, value in given.items() if value is not None}


def _option_value(option: Option, text: str) -> int:
    if not text.isdecimal() or int(text) not in option.allowed:
        allowed = option.allowed
        expected = (
            f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else option.metavar
        )
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = strict_parser(
        prog="deploy/services",
        description="Run the services that a cluster needs, on loopback and without Docker.",
        epilog="The state folder remembers the options of `up` and keeps the data after `down`. "
        f"Exit codes: 0 done, {_FAILED} failed, 2 bad usage, {_NOT_READY} a server is not ready.",
    )
    parser.add_argument("command", choices=["up", "down", "status"])
    names = ", ".join(service.name for service in SERVICES)
    parser.add_argument(
        "names", nargs="*", default=[], metavar="NAME", help=f"{names} (default: all)"
    )
    parser.add_argument(
        "--state",
        type=Path,
        default=DEFAULT_STATE,
        metavar="DIR",
        help="for data, logs and pid files (default: .cache/services in the checkout)",
    )
    parser.add_argument("--json", action="store_true", help="report as JSON")
    group = parser.add_argument_group("options of up")
    for service in SERVICES:
        for option in service.options:
            group.add_argument(
                f"--{service.name}-{option.name}",
                dest=f"{service.name}-{option.name}",
                type=partial(_option_value, option),
                metavar=option.metavar,
                help=f"{option.help} (default: {option.default})",
            )
    return parser
