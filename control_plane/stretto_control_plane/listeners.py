"""Requests that wait for an answer, or for a run to change."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stretto_model.keys import RunKey
from stretto_model.messages import Answer, Notice, RunUpdate
from stretto_model.statuses import OPEN_RUN
from stretto_storage.ports import Bus


class Watch:
    """Keeps only the latest update, so a slow reader costs no memory."""

    def __init__(self, *, only_the_end: bool) -> None:
        self._only_the_end = only_the_end
        self._latest: RunUpdate | None = None
        self._changed = asyncio.Event()

    def hear(self, update: RunUpdate) -> None:
        if not (self._only_the_end and update.status in OPEN_RUN):
            self._latest = update
            self._changed.set()

    async def next(self) -> RunUpdate | None:
        await self._changed.wait()
        self._changed.clear()
        return self._latest


class Listeners:
    def __init__(self, bus: Bus) -> None:
        self._answers: dict[str, asyncio.Future[Answer]] = {}
        self._watches: dict[RunKey, set[Watch]] = {}
        bus.listen(self._hear)

    @contextmanager
    def answer(self, subject: str) -> Iterator[asyncio.Future[Answer]]:
        self._answers[subject] = future = asyncio.get_running_loop().create_future()
        try:
            yield future
        finally:
            del self._answers[subject]

    @contextmanager
    def watch(self, run: RunKey, *, only_the_end: bool) -> Iterator[Watch]:
        watch = Watch(only_the_end=only_the_end)
        self._watches.setdefault(run, set()).add(watch)
        try:
            yield watch
        finally:
            self._watches[run].remove(watch)
            if not self._watches[run]:
                del self._watches[run]

    def _hear(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            if isinstance(notice, RunUpdate):
                for watch in self._watches.get(notice.run, ()):
                    watch.hear(notice)
            elif isinstance(notice, Answer):
                future = self._answers.get(notice.subject)
                if future and not future.done():
                    future.set_result(notice)
