"""Measure Stretto beside Restate and Temporal, and judge it against its targets.

workloads:
  chain    100 workflows of 10 tasks in flight for a fixed time: tasks per second
  hop      one workflow of 200 tasks on an idle system: time between handler starts
  wide     one workflow fans out and joins: seconds
  crowded  hop beside a running wide (only when asked for)

Every system first runs one workflow. stretto-cluster then runs chain for 15 s more, unmeasured,
so that Cassandra's JVM has compiled its hot code. --warm-up gives all systems the same time.

The exit status is 1 if a result is wrong, a trial fails or Stretto does not finish a workload.
A missed target is reported, and does not change the status.
"""

import argparse
import signal
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

import report
from local_services import missing_prerequisites, portable_environment
from results import Case, Outcome, Result, Trial, Workload
from systems import CACHE, SYSTEMS
from trial import run_in_subprocess


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("--systems", nargs="+", choices=list(SYSTEMS), default=list(SYSTEMS))
    option(
        "--workloads",
        nargs="+",
        choices=[workload.value for workload in Workload],
        default=[Workload.CHAIN, Workload.HOP, Workload.WIDE],
    )
    option(
        "--width",
        nargs="+",
        type=positive_integer,
        default=[30_000],
        metavar="N",
        help="tasks in a fan-out (30000); give 30000 300000 to judge how it scales",
    )
    option("--repeats", type=positive_integer, default=3, help="trials per median (3)")
    option("--seconds", type=positive_integer, default=10, help="how long chain starts work (10)")
    option("--warm-up", type=positive_integer, metavar="SECONDS", help="of chain, for all systems")
    option("--timeout", type=positive_integer, default=180, help="seconds for a workload (180)")
    option(
        "--scratch",
        type=Path,
        default=CACHE / "bench",  # Not /tmp, which is often in memory, where fsync is free.
        help="a folder on the disk to measure (.cache/bench)",
    )
    option("--json", action="store_true", help="print JSON instead of tables")
    options = parser.parse_args()

    if options.timeout <= options.seconds and Workload.CHAIN in options.workloads:
        parser.error("chain could never finish: make --timeout longer than --seconds.")
    for name in options.systems:
        system = SYSTEMS[name]
        if not (system.server.exists() and system.python.exists()):
            remedy = "loadtests/install-peers" if system.is_peer else "make setup"
            parser.error(
                f"{name} needs {system.server} and {system.python}. "
                f"Run `{remedy}`, or choose other --systems."
            )
        if system.needs_services and (missing := missing_prerequisites()):
            parser.error(f"{name} cannot run. {' '.join(missing)} Or choose other --systems.")
    return options


def run_trials(options: argparse.Namespace) -> report.Repeats:
    # Systems vary fastest and repeats slowest, so a noisy spell is shared out among the systems.
    repeats: report.Repeats = {
        Case(system, workload, width): []
        for workload in map(Workload, options.workloads)
        for width in (options.width if workload.has_width else [None])
        for system in options.systems
    }
    options.scratch.mkdir(parents=True, exist_ok=True)
    for number in range(1, options.repeats + 1):
        for case, results in repeats.items():
            if results and results[-1].outcome is not Outcome.FINISHED:
                continue  # It can have no median now, and another timeout would only cost time.
            system = SYSTEMS[case.system]
            warm_up = options.warm_up or system.warm_up_seconds
            trial = Trial(case, options.seconds, options.timeout, warm_up)
            env = portable_environment() if system.needs_services else {}
            results.append(run_in_subprocess(trial, options.scratch.resolve(), env))
            progress = f"[{number}/{options.repeats}] {case}: {report.headline(case, results[-1])}"
            print(progress, file=sys.stderr)
    return repeats


def is_acceptable(case: Case, result: Result) -> bool:
    if result.outcome in (Outcome.REFUSED, Outcome.UNFINISHED):
        return SYSTEMS[case.system].is_peer
    return result.outcome is Outcome.FINISHED


def main() -> int:
    options = parse_options()
    # However the run is stopped, the trial under way must get to end its servers.
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda number, _: sys.exit(128 + number))
    repeats = run_trials(options)
    if options.json:
        report.print_json(repeats)
    else:
        report.print_tables(repeats)
    return 0 if all(is_acceptable(case, results[-1]) for case, results in repeats.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
