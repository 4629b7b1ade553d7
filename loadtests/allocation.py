"""Compare a worker that shares its slots by queue depth with one that splits them evenly.

Ten task types get bursts of work, one after another. In each burst the type of rank r has a part
in proportion to 1/r^1.5, so the first has half, and the ranks shift from burst to burst.
The exit status is 1 if sharing took more than half the time, or a type starved.
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import uvloop

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

from local_cluster import Process
from local_services import free_port
from script import positive_integer, run_folder
from stretto import Client, TaskInfo, Worker, task

TYPES = [f"type_{number}" for number in range(10)]
SLOTS = 100
SKEW = 1.5
TASK_SECONDS = (0.02, 0.08)
# A type has starved if it had tasks waiting for this long, and none began.
STARVED_MS = 1000

BURST = {
    "name": "burst",
    "tasks": [
        {
            "name": "fork",
            "taskReferenceName": "fork",
            "type": "FORK_JOIN_DYNAMIC",
            "dynamicForkTasksParam": "tasks",
            "dynamicForkTasksInputParamName": "inputs",
            "inputParameters": {
                "tasks": "${workflow.input.tasks}",
                "inputs": "${workflow.input.inputs}",
            },
        },
        {"name": "join", "taskReferenceName": "join", "type": "JOIN"},
    ],
}


@dataclass
class Result:
    tasks: int
    seconds: float
    longest_stall_ms: int


async def work(seconds: float) -> None:
    await asyncio.sleep(seconds)


def make_bursts(count: int, size: int) -> list[dict]:
    dice = random.Random(1)
    weights = [rank**-SKEW for rank in range(1, len(TYPES) + 1)]
    bursts = []
    for number in range(count):
        ranked = [TYPES[(3 * number + rank) % len(TYPES)] for rank in range(len(TYPES))]
        types = dice.choices(ranked, weights, k=size)
        tasks = [{"name": name, "taskReferenceName": f"t{i}"} for i, name in enumerate(types)]
        inputs = {f"t{i}": {"seconds": dice.uniform(*TASK_SECONDS)} for i in range(size)}
        bursts.append({"tasks": tasks, "inputs": inputs})
    return bursts


def longest_stall_ms(tasks: list[TaskInfo]) -> int:
    """The longest that any type had a task waiting while none of its tasks began."""
    last_start: dict[str, int] = defaultdict(int)
    longest = 0
    for each in sorted(tasks, key=lambda each: each.started_at_ms):
        waiting_since = max(each.scheduled_at_ms, last_start[each.task_type])
        longest = max(longest, each.started_at_ms - waiting_since)
        last_start[each.task_type] = each.started_at_ms
    return longest


async def measure(client: Client, bursts: list[dict], **slots) -> Result:
    runs = []
    async with Worker(client, [task(name)(work) for name in TYPES], concurrency=SLOTS, **slots):
        began = time.monotonic()
        for burst in bursts:
            runs.append(await client.start(BURST, burst))
            await runs[-1].result()
        seconds = time.monotonic() - began
    tasks = [each for run in runs async for each in run.tasks() if each.task_type in TYPES]
    return Result(len(tasks), round(seconds, 2), longest_stall_ms(tasks))


async def compare(address: str, bursts: list[dict]) -> tuple[Result, Result]:
    even = dict.fromkeys(TYPES, SLOTS // len(TYPES))
    async with Client(address) as client:
        return await measure(client, bursts), await measure(client, bursts, max_slots=even)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--bursts", type=positive_integer, default=5, metavar="N", help="(5)")
    option("--tasks", type=positive_integer, default=1500, metavar="N", help="in a burst (1500)")
    option("--json", action="store_true", help="print the summary as JSON")
    return parser.parse_args()


def main() -> int:
    options, port = parse_options(), free_port()
    with run_folder() as folder:
        arguments = ("dev", "--data", folder / "data", "--grpc-port", port, "--http-port", 0)
        with Process(folder / "server.log", *arguments, ready="Stretto is ready"):
            bursts = make_bursts(options.bursts, options.tasks)
            shared, even = uvloop.run(compare(f"127.0.0.1:{port}", bursts))
    ratio = shared.seconds / even.seconds
    if options.json:
        print(json.dumps({"shared": asdict(shared), "even": asdict(even), "ratio": ratio}))
    else:
        for name, result in (("Shared by depth", shared), ("Split evenly", even)):
            print(
                f"{name}: {result.tasks:,} tasks in {result.seconds} s. No type waited longer "
                f"than {result.longest_stall_ms:,} ms for its next start."
            )
        print(f"Sharing took {ratio:.0%} of the time.")
    return 1 if ratio > 0.5 or shared.longest_stall_ms > STARVED_MS else 0


if __name__ == "__main__":
    sys.exit(main())
