"""What the scenarios share: a gRPC user, and a tally of its figures and of what went wrong."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, pairwise
from pathlib import Path

import gevent
import grpc.experimental.gevent
from locust import User, events
from locust.exception import StopUser

from stretto import BlockingClient, BlockingRun, StrettoError
from workloads import CHAIN_LENGTH, TEXT, WrongResultError, check_sequence

grpc.experimental.gevent.init_gevent()
# Each waiting call, and each channel with streams, takes one of these threads. The default is 10.
gevent.get_hub().threadpool.maxsize = 10_000

_MOST_PROBLEMS = 20

counts = Counter[str]()
milliseconds = defaultdict[str, list[float]](list)
problems: list[str] = []
# Whatever has begun and not ended. Locust kills its users when the time is up.
_open = Counter[str]()
# Each workflow has its own input, so an answer meant for another one is caught.
numbers = count()


@events.init_command_line_parser.add_listener
def _add_options(parser) -> None:
    parser.add_argument("--tally", type=str, default="", help="a file for the figures, as JSON")


@events.user_error.add_listener
def _stop_on_a_fault(user_instance, exception, **_) -> None:
    problems.append(repr(exception))
    gevent.spawn(user_instance.environment.runner.quit)


@events.quitting.add_listener
def _conclude(environment, **_) -> None:
    problems.extend(f"{number} of {name} gave no result." for name, number in (+_open).items())
    if not milliseconds:
        problems.append("No workflow finished.")
    if problems:
        environment.process_exit_code = 1
    if path := environment.parsed_options.tally:
        tally = {"counts": counts, "ms": milliseconds, "problems": problems[:_MOST_PROBLEMS]}
        Path(path).write_text(json.dumps(tally))


@contextmanager
def request(name: str) -> Iterator[None]:
    """One request in Locust's statistics, which fails if the body does."""
    began, failure = time.monotonic(), None
    _open[name] += 1
    try:
        yield
    except (StrettoError, WrongResultError) as error:
        failure = error
        problems.append(f"{name}: {error}")
    _open[name] -= 1
    elapsed = 1000 * (time.monotonic() - began)
    events.request.fire(
        request_type="gRPC", name=name, response_time=elapsed, response_length=0, exception=failure
    )


class StrettoUser(User):
    abstract = True
    _retired = 0

    def on_start(self) -> None:
        self.options = self.environment.parsed_options
        self.client = BlockingClient(self.host)

    def on_stop(self) -> None:
        self.client.close()

    def retire(self) -> None:
        """The last user to do so ends the test."""
        StrettoUser._retired += 1
        if StrettoUser._retired == self.options.num_users:
            gevent.spawn(self.environment.runner.quit)
        raise StopUser

    def run_sequence(self, label: str = "", every: int = 1) -> None:
        """Reads the records of one run in `every`, for the times of its tasks."""
        number = next(numbers)
        with request(f"{label}sequence"):
            began = time.monotonic()
            run = self.client.start(f"sequence_{CHAIN_LENGTH}", {"i": number, "text": TEXT})
            output = run.result()
            ended = time.monotonic()
            check_sequence(output, CHAIN_LENGTH, number, began, ended)
            counts[f"{label}workflows"] += 1
            milliseconds[f"{label}end_to_end"].append(1000 * (ended - began))
            if number % every == 0:
                _time_steps(run, label)


def _time_steps(run: BlockingRun, label: str) -> None:
    tasks = list(run.tasks())
    milliseconds[f"{label}dispatch"] += [t.started_at_ms - t.scheduled_at_ms for t in tasks]
    milliseconds[f"{label}evaluation"] += [
        later.scheduled_at_ms - earlier.ended_at_ms for earlier, later in pairwise(tasks)
    ]
