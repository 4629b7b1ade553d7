"""Run workflows at a steady rate, and watch the memory of every server process."""

import asyncio
import time
from argparse import Namespace
from statistics import median

from script import progress
from strain.reports import Report, percentiles
from strain.site import Site
from stretto import Client
from systems.stretto_driver import StrettoDriver
from workloads import CHAIN_LENGTH, checked_sequence

OPTIONS = {
    "seconds": (600, "how long it lasts"),
    "rate": (50, f"workflows of {CHAIN_LENGTH} tasks a second"),
}

_SAMPLES = 20
_PATIENCE_SECONDS = 120
# From the third quarter to the last. Caches fill in the first half.
_MOST_GROWTH, _NOISE_MIB = 0.05, 4
# The JVM takes up its fixed heap at its own pace.
_NOT_JUDGED = {"cassandra"}


async def run(site: Site, options: Namespace) -> Report:
    site.serve()
    times_ms: list[float] = []
    samples: list[dict[str, int]] = []
    began, interval = time.monotonic(), options.seconds / _SAMPLES

    async def run_one(number: int) -> None:
        asked = time.monotonic()
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await checked_sequence(driver, CHAIN_LENGTH, number)
        times_ms.append(1000 * (time.monotonic() - asked))

    async def sample() -> None:
        for number in range(1, _SAMPLES + 1):
            await asyncio.sleep(began + number * interval - time.monotonic())
            samples.append(site.memory_mib())

    async with (
        Client(site.address) as client,
        progress(lambda: f"Finished {len(times_ms):,} of {options.rate * options.seconds:,} runs"),
        asyncio.TaskGroup() as group,
    ):
        driver = StrettoDriver(client)
        group.create_task(sample())
        for number in range(options.rate * options.seconds):
            await asyncio.sleep(began + number / options.rate - time.monotonic())
            group.create_task(run_one(number))
    figures = {
        "end_to_end_ms": percentiles(times_ms),
        "memory_MiB": [{"second": round(n * interval), **row} for n, row in enumerate(samples, 1)],
    }
    return Report(figures, growing(samples))


def growing(samples: list[dict[str, int]]) -> list[str]:
    quarter, complaints = len(samples) // 4, []
    for name in sorted(samples[-1].keys() - _NOT_JUDGED):
        series = [sample.get(name, 0) for sample in samples]
        earlier, later = median(series[-2 * quarter : -quarter]), median(series[-quarter:])
        if later - earlier > max(_MOST_GROWTH * earlier, _NOISE_MIB):
            complaints.append(f"The {name} still grows: from {earlier} to {later} MiB.")
    return complaints
