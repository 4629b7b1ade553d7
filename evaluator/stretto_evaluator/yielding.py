"""Has a busy namespace leave room for quiet ones.

Batches form only under pressure, so a steady load of small ones takes all the CPU that there is.
While a quiet namespace has work, a busy one therefore takes one batch at a time and rests after it,
which makes its batches fewer and larger. A large batch never waits, so no throughput is lost.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from cachetools import TTLCache

from stretto_storage.ports import Lease

# A namespace is busy once this evaluator has so many of its runs at once.
_BUSY_RUNS = 4
_REMEMBERED_SECONDS = 1
_REMEMBERED_NAMESPACES = 10_000
_LARGE_BATCH_SIGNALS = 40
_REST_PER_WORK = 2
_LONGEST_REST_SECONDS = 0.1


class Yielding:
    def __init__(
        self, evaluate: Callable[[list[Lease]], Awaitable[None]], group: asyncio.TaskGroup
    ) -> None:
        self._evaluate = evaluate
        self._group = group
        self._now = asyncio.get_running_loop().time
        self._runs = Counter[str]()
        self._busy, self._quiet = (
            TTLCache[str, bool](_REMEMBERED_NAMESPACES, _REMEMBERED_SECONDS, self._now)
            for _ in range(2)
        )
        self._piles: dict[str, list[Lease]] = {}

    async def serve(self, leases: list[Lease]) -> None:
        """Evaluates those that need not wait. A task of the group sees to the others."""
        by_namespace = defaultdict[str, list[Lease]](list)
        for lease in leases:
            by_namespace[lease.run.namespace].append(lease)
        for namespace, own in by_namespace.items():
            self._note(namespace, len(own))
        due: list[Lease] = []
        for namespace, own in by_namespace.items():
            must_yield = namespace in self._busy and self._quiet
            due += self._pile_up(namespace, own) if must_yield else own
        if due:
            await self._run(due)

    def _note(self, namespace: str, runs: int) -> None:
        self._runs[namespace] += runs
        if self._runs[namespace] >= _BUSY_RUNS:
            self._busy[namespace] = True
            self._quiet.pop(namespace, None)
        elif namespace not in self._busy:
            self._quiet[namespace] = True

    def _pile_up(self, namespace: str, leases: list[Lease]) -> list[Lease]:
        """Gives the whole pile once it is large."""
        if namespace not in self._piles:
            self._piles[namespace] = []
            self._group.create_task(self._work_off(namespace))
        self._piles[namespace] += leases
        signals = sum(len(lease.signals) for lease in self._piles[namespace])
        return self._take_pile(namespace) if signals >= _LARGE_BATCH_SIGNALS else []

    def _take_pile(self, namespace: str) -> list[Lease]:
        pile, self._piles[namespace] = self._piles[namespace], []
        return pile

    async def _work_off(self, namespace: str) -> None:
        while leases := self._take_pile(namespace):
            began = self._now()
            await self._run(leases)
            await asyncio.sleep(min(_REST_PER_WORK * (self._now() - began), _LONGEST_REST_SECONDS))
        del self._piles[namespace]

    async def _run(self, leases: list[Lease]) -> None:
        # Evaluating takes leases out of the list.
        runs = Counter(lease.run.namespace for lease in leases)
        try:
            await self._evaluate(leases)
        finally:
            self._runs -= runs
