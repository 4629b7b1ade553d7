"""Runs and their tasks. A write that has returned survives a crash of any process.

An attempt has four cells, each with one kind of writer, so no write needs a condition:

    pending partition    task (evaluator)       progress (dispatch)
    terminal partition   sealed (evaluator)     result (dispatch)
"""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from msgspec import Struct

from stretto_model.keys import RunKey, TaskAddress
from stretto_model.records import Outcome, Progress, Run, TaskRow
from stretto_model.steps import Step
from stretto_storage.ports.queues import Lease


class OpenRun(Struct):
    key: RunKey
    paused: bool
    wake_at: int | None


class RunStore(Protocol):
    async def claim(self, leases: Sequence[Lease]) -> list[bytes | None]:
        """The header of each run, or None if it has not started."""

    async def commit(self, steps: Sequence[Step]) -> None:
        """Stores the writes of steps whose runs the caller has claimed."""

    async def read_headers(self, runs: Sequence[RunKey]) -> list[bytes | None]:
        """For describing a run. It claims nothing."""

    async def read_runs(self, runs: Sequence[RunKey]) -> list[Run | None]: ...

    async def read_tasks(self, addresses: Sequence[TaskAddress]) -> list[TaskRow | None]: ...

    async def read_notes(self, notes: Sequence[tuple[RunKey, str]]) -> list[bytes | None]: ...

    async def page_tasks(self, run: RunKey, after_seq: int, limit: int) -> list[TaskRow]:
        """The next rows by `seq`. There may be fewer than `limit`; only the end gives none."""

    async def write_progress(self, updates: Sequence[tuple[TaskAddress, Progress]]) -> None:
        """For attempts that exist. The last write wins, and never hides an outcome."""

    async def write_results(self, results: Sequence[tuple[TaskAddress, Outcome]]) -> None:
        """For attempts that exist. The last write wins, and never hides a sealed outcome."""

    def open_runs(self) -> AsyncIterator[list[OpenRun]]:
        """Every run that has not ended, in all namespaces, a page at a time."""
