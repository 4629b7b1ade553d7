"""Puts back what the queues should hold for a shard, and lack.

The owner does it, and what it adds leaves with a batch. So it is in order with the shard's steps,
and never queues a task that has ended.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NoReturn

from stretto_evaluator.shard.batch import Batch, queue_entry
from stretto_evaluator.shard.desired import Desired, desired_for
from stretto_evaluator.shard.fences import Fences
from stretto_evaluator.shard.store import ShardStore
from stretto_model.clock import Clock
from stretto_model.errors import Unavailable
from stretto_model.run.keys import RunKey, TaskAddress
from stretto_model.run.messages import Repaired, RunMessage
from stretto_storage.backends import Backends
from stretto_storage.ports.exclusive import Lease

logger = logging.getLogger(__name__)

_RUNS_AT_ONCE = 500
_RETRY_SECONDS = 0.5
# The patrols of all shards together rest this many times as long as they work.
_REST = 19
# For each slice of a visit. One may be long because the store stalled, and not because of its work.
_LONGEST_REST_SECONDS = 30
# A patrol takes a step that is due for one on its way, until it is this late.
_LATE_MS = 10_000
# A timer that is this near may fire before the patrol's batch leaves, and would seem lost.
_NEAR_MS = 1_000


class Repair:
    def __init__(
        self,
        store: ShardStore,
        backends: Backends,
        fences: Fences,
        next_batch: Callable[[], Batch],
        clock: Clock,
    ) -> None:
        self._fences = fences
        self._store = store
        self._anyones = backends.runs
        self._rest = _REST * backends.log.shards
        self._next_batch = next_batch
        self._clock = clock
        self._one_at_a_time = asyncio.Lock()

    async def run(self, lease: Lease, pause_seconds: float) -> NoReturn:
        """Rebuilds at once if the queues may have lost anything, and then patrols."""
        while not lease.is_intact:
            try:
                await self._rebuild()
                break
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)
        while True:
            await asyncio.sleep(pause_seconds)
            with suppress(Unavailable):
                await self.patrol(self._rest)

    async def patrol(self, rest: float = 0) -> int:
        """Counts what was missing, each of which is a sign of a crash or a fault."""
        if mended := await self._visit_all(rest, is_rebuilding=False):
            logger.warning("Repair mended %d queued tasks and timers", mended)
            self._next_batch().effects.notices.append(Repaired(mended=mended))
        return mended

    async def settle(self, namespace: str) -> None:
        """Rebuilds a namespace's part of the queues, or takes that out if it is fenced."""
        if namespace not in self._fences.standing:
            await self._visit_all(0, namespace, is_rebuilding=True)
            return
        async for page in self._store.open_runs(namespace):
            async with self._one_at_a_time:
                async for desired in desired_for(page, self._store.reader, self._anyones):
                    if namespace in self._fences.standing:
                        self._withdraw(desired)

    def _withdraw(self, desired: Desired) -> None:
        effects = self._next_batch().effects
        effects.remove += [TaskAddress(run, row.task.key) for run, row, _ in desired.entries]
        effects.disarm += [(run, subject) for run, subject, _, _ in desired.steps]

    async def _rebuild(self) -> None:
        restored = await self._visit_all(0, is_rebuilding=True)
        effects = self._next_batch().effects
        effects.is_rebuilt = True
        if restored:
            logger.info("Restored %d queued tasks and timers from the store", restored)
            effects.notices.append(Repaired(restored=restored))

    async def _visit_all(
        self, rest: float, namespace: str | None = None, *, is_rebuilding: bool
    ) -> int:
        missing = 0
        async for page in self._store.open_runs(namespace):
            for start in range(0, len(page), _RUNS_AT_ONCE):
                async with self._one_at_a_time:
                    runs = page[start : start + _RUNS_AT_ONCE]
                    found, durations = await self._visit(runs, is_rebuilding=is_rebuilding)
                missing += found
                await asyncio.sleep(sum(min(rest * d, _LONGEST_REST_SECONDS) for d in durations))
        return missing

    async def _visit(self, runs: list[RunKey], *, is_rebuilding: bool) -> tuple[int, list[float]]:
        """Gives how much was missing, and how long each slice took."""
        loop = asyncio.get_running_loop()
        missing, times = 0, [loop.time()]
        if not (runs := [run for run in runs if run.namespace not in self._fences.standing]):
            return 0, []
        with self._store.watching(runs) as changed:
            async for desired in desired_for(runs, self._store.reader, self._anyones):
                if desired.entries or desired.steps:
                    missing += await self._restore(desired, changed, is_rebuilding=is_rebuilding)
                times.append(loop.time())
        times.append(loop.time())
        return missing, [end - start for start, end in pairwise(times)]

    async def _restore(
        self, desired: Desired, changed: dict[RunKey, set[str]], *, is_rebuilding: bool
    ) -> int:
        """An attempt that has changed since it was read is left to the step that changed it."""
        batch, now, late = self._next_batch(), self._clock(), 0
        effects = batch.effects
        for run, row, root in desired.entries:
            if row.task.key not in changed[run]:
                effects.restore.append(queue_entry(run, row, root))
        for run, subject, due, attempt in desired.steps:
            # A pickup may be stored some steps before the one that sets its timer.
            progress = attempt.progress if attempt else None
            is_recent = progress and progress.updated_at > now - _LATE_MS
            if subject in changed[run] or (is_recent and not is_rebuilding):
                continue
            if due > now + (0 if is_rebuilding else _NEAR_MS):
                effects.restore_timers[run, subject] = due
            elif is_rebuilding or not due or due < now - _LATE_MS:
                effects.messages.append(RunMessage(run, subject))
                late += is_rebuilding or bool(due)
        batch.restored = asyncio.get_running_loop().create_future()
        return late + await batch.restored
