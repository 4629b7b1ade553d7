"""Many timers on one event-loop handle."""

import asyncio
import heapq
from collections.abc import Callable, Hashable
from itertools import count
from typing import Generic, TypeVar

from stretto_model.clock import Clock

K = TypeVar("K", bound=Hashable)

# The loop's clock stands still while a laptop sleeps, so long waits are checked again.
_LONGEST_SLEEP_MS = 5_000
_FIRED_PER_TURN = 1_000


class Timers(Generic[K]):
    def __init__(self, clock: Clock, fire: Callable[[K, int], None]) -> None:
        """`fire` is given a timer's key and when it was due."""
        self._clock = clock
        self._fire = fire
        self._due: dict[K, int] = {}
        # Entries that disagree with `_due` are dead, and skipped when they surface.
        self._heap: list[tuple[int, int, K]] = []
        self._order = count()
        self._handle: asyncio.TimerHandle | None = None
        self._handle_due = 0

    def due(self, key: K) -> int | None:
        return self._due.get(key)

    def set(self, key: K, due: int) -> None:
        self._due[key] = due
        heapq.heappush(self._heap, (due, next(self._order), key))
        # Most timers are hour-long timeouts that are cancelled within moments.
        if len(self._heap) > 2 * len(self._due) + 1_000:
            self._heap = [entry for entry in self._heap if self._due.get(entry[2]) == entry[0]]
            heapq.heapify(self._heap)
        if self._handle is None or due < self._handle_due:
            self._sleep_until(due)

    def cancel(self, key: K) -> None:
        self._due.pop(key, None)

    def fire(self, now: int) -> None:
        """Fires those that are due, without waiting for the event loop to do so."""
        fired = 0
        while self._heap and self._heap[0][0] <= now and fired < _FIRED_PER_TURN:
            fired += 1
            due, _, key = heapq.heappop(self._heap)
            if self._due.get(key) == due:
                del self._due[key]
                self._fire(key, due)

    def _sleep_until(self, due: int) -> None:
        if self._handle:
            self._handle.cancel()
        now = self._clock()
        self._handle_due = min(due, now + _LONGEST_SLEEP_MS)
        delay = max(self._handle_due - now, 0) / 1000
        self._handle = asyncio.get_running_loop().call_later(delay, self._wake)

    def _wake(self) -> None:
        self._handle = None
        self.fire(self._clock())
        if self._due:
            self._sleep_until(self._heap[0][0])
        else:
            self._heap.clear()
