"""Measure the rate that the server can serve, then offer a multiple of it, whatever it answers."""

import asyncio
import time
from argparse import Namespace
from collections import Counter

from noop import Json
from script import say
from strain.reports import Report, percentiles
from strain.site import Site
from stretto import Client, Exhausted, Run, StrettoError
from systems.stretto_driver import StrettoDriver
from workloads import CHAIN_IN_FLIGHT, CHAIN_LENGTH, TEXT, chain

OPTIONS = {
    "seconds": (120, "how long to overload it"),
    "times": (2, "the multiple of what it can serve"),
    "gauge_seconds": (15, "how long to measure what it can serve"),
}

_ROWS = 12
_PATIENCE_SECONDS = 900


class _Offers:
    def __init__(self, client: Client) -> None:
        self.acknowledged: dict[int, Run] = {}
        self.counts = Counter(accepted=0, refused=0, unanswered=0)
        self.waits_ms: list[float] = []
        self._client = client

    async def keep_up(self, rate: float, seconds: float) -> None:
        began, offered = time.monotonic(), 0
        async with asyncio.TaskGroup() as group:
            while (elapsed := time.monotonic() - began) < seconds:
                while offered < rate * elapsed:
                    group.create_task(self._offer(offered))
                    offered += 1
                await asyncio.sleep(0.01)

    async def _offer(self, number: int) -> None:
        began = time.monotonic()
        try:
            first: Json = {"i": number, "text": TEXT}
            self.acknowledged[number] = await self._client.start(f"sequence_{CHAIN_LENGTH}", first)
            self.counts["accepted"] += 1
        except Exhausted:
            self.counts["refused"] += 1
        except StrettoError:
            self.counts["unanswered"] += 1
        self.waits_ms.append(1000 * (time.monotonic() - began))


async def run(site: Site, options: Namespace) -> Report:
    site.serve()
    # With no patience, a refused start is not tried again, so the offered rate stays as it is.
    async with Client(site.address) as client, Client(site.address, patience=0) as impatient:
        gauged = await chain(StrettoDriver(client), options.gauge_seconds)
        capacity = gauged["tasks_per_second"] / CHAIN_LENGTH
        offers, rows, began = _Offers(impatient), [], time.monotonic()
        offering = asyncio.create_task(offers.keep_up(options.times * capacity, options.seconds))
        while not offering.done():
            await asyncio.wait([offering], timeout=options.seconds / _ROWS)
            second = round(time.monotonic() - began)
            rows.append({"second": second, **offers.counts, "MiB": site.memory_mib()})
            say(", ".join(f"{count:,} {name}" for name, count in offers.counts.items()))
        await offering
        say("Checking the result of each accepted start")
        ended = time.monotonic()
        unconfirmed = await _confirm(client, offers.acknowledged)
    figures = {
        "can_serve_per_second": round(capacity),
        "offered_per_second": round(options.times * capacity),
        "over_time": rows,
        "starts": dict(offers.counts),
        "wait_for_an_answer_ms": percentiles(offers.waits_ms),
        "seconds_to_finish_and_check_the_accepted": round(time.monotonic() - ended, 1),
        "lost_or_wrong": unconfirmed,
    }
    problems = [f"{unconfirmed} acknowledged runs gave no right result."] if unconfirmed else []
    return Report(figures, problems)


async def _confirm(client: Client, acknowledged: dict[int, Run]) -> int:
    """Counts those that do not finish with their own result."""
    remaining, right = iter(acknowledged.items()), 0

    async def check_some() -> None:
        nonlocal right
        for number, run in remaining:
            output = await client.run(run.id).result()
            right += (output["next"], output["text"]) == (number + CHAIN_LENGTH, TEXT)

    checks = [asyncio.create_task(check_some()) for _ in range(CHAIN_IN_FLIGHT)]
    await asyncio.wait(checks, timeout=_PATIENCE_SECONDS)
    for check in checks:
        check.cancel()
    return len(acknowledged) - right
