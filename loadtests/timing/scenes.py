"""Namespaces that hold what a case needs. Cases that name the same function share its namespace."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TypeVar

from local_cluster import worker_process
from stretto import BlockingClient, Schedule
from ticking.embedded import DevServer
from timing import definitions, flows
from timing.interfaces import wait_until

T = TypeVar("T")

# Its next tick is half a day away, so that none comes while the script runs.
DAILY = f"0 0 {(datetime.now(UTC).hour + 12) % 24} * * *"
MINUTELY = "0 * * * * *"
_CALLERS = 20
_numbers = count()


class Scene:
    """A namespace, and a client that prepares and checks outside the time that is measured."""

    def __init__(self, server: DevServer, size: int, stack: ExitStack) -> None:
        self.server, self.size, self.stack = server, size, stack
        self.namespace = self.new_name()
        self.client = stack.enter_context(BlockingClient(server.address, namespace=self.namespace))
        self.items = list(range(size))
        # The run that the scene's cases read, if it has one.
        self.run = ""

    def new_name(self) -> str:
        return f"name_{next(_numbers)}"

    def new_path(self, suffix: str = "") -> Path:
        return self.server.log.with_name(self.new_name() + suffix)

    def file_of(self, content: str | definitions.Json) -> Path:
        """Text is taken for Python."""
        is_python = isinstance(content, str)
        path = self.new_path(".py" if is_python else ".json")
        path.write_text(content if is_python else json.dumps(content, indent=2))
        return path

    def start_many(self, name: str, inputs: Iterable[object]) -> None:
        at_once(lambda input: self.client.start(name, input), inputs)

    def wait_for_index(self, query: str, total: int) -> None:
        wait_until(
            f"{total} runs had {query}", lambda: self.client.search(query, size=0).total == total
        )

    def start_approvals(self) -> str:
        """Gives a run in which every item waits."""
        run = self.client.start(definitions.APPROVALS, {"items": self.items})
        last = f"approve__{self.size}"
        wait_until("every item waited", lambda: any(each.ref == last for each in run.tasks()))
        return run.id


def at_once(call: Callable[[T], object], arguments: Iterable[T]) -> None:
    with ThreadPoolExecutor(_CALLERS) as pool:
        list(pool.map(call, arguments))


def empty(_: Scene) -> None:
    pass


def served(scene: Scene) -> None:
    scene.client.set_secret("KEY", "seven 7")
    options = (Path(flows.__file__), scene.server.address, "--namespace", scene.namespace)
    scene.stack.enter_context(worker_process(scene.new_path(".log"), *options))


def waiting_run(scene: Scene) -> None:
    scene.run = scene.start_approvals()


def many_runs(scene: Scene) -> None:
    """Of each ten, the first two fail and the third waits."""
    fates = ("fail", "fail", "wait", *["complete"] * 7)
    scene.client.register(definitions.ORDER)
    inputs = ({"fate": fates[n % 10], "n": n, "cause": f"Card {n} declined"} for n in scene.items)
    scene.start_many("order", inputs)
    scene.wait_for_index("endTime IS NOT NULL OR HAS TASK (taskType = HUMAN)", scene.size)


def many_definitions(scene: Scene) -> None:
    at_once(lambda n: scene.client.register(definitions.chain(f"flow_{n}", 10)), scene.items)


def many_schedules(scene: Scene) -> None:
    scene.client.register(definitions.ORDER)
    schedules = (Schedule(f"daily_{n}", cron=DAILY) for n in scene.items)
    at_once(lambda schedule: scene.client.create_schedule(schedule, "order"), schedules)


def many_secrets(scene: Scene) -> None:
    """With as many definitions, since the page looks for each secret's users."""
    at_once(lambda n: scene.client.set_secret(f"KEY_{n}", "value"), scene.items)
    many_definitions(scene)
