"""Tells whether a run has the engine to itself. If not, a wide one must take shorter turns."""

from collections.abc import Collection

from stretto_model.keys import RunKey

_MEMORY_MS = 1_000


class Crowding:
    def __init__(self) -> None:
        self._last: RunKey | None = None
        self._last_at = 0
        self._last_count = 0
        self._until = 0

    def note(self, runs: Collection[RunKey], now: int) -> None:
        """The distinct runs of a batch."""
        if not runs:
            return
        if len(runs) > 1 or (self._last not in runs and now < self._last_at + _MEMORY_MS):
            self._until = now + _MEMORY_MS
        self._last, self._last_at, self._last_count = next(iter(runs)), now, len(runs)

    def holds(self, now: int) -> bool:
        return now < self._until

    def batch_size(self, now: int, short: int, full: int) -> int:
        """Only a wide run's batches stay short. Those of many runs grow."""
        return min(short + 2 * self._last_count, full) if self.holds(now) else full
