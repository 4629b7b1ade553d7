"""Shares a fixed number of places fairly between owners."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Turns:
    """An owner gets a place only while it holds fewer than are free.

    So one owner holds half at most, and the last place goes to an owner that holds none.
    """

    def __init__(self, places: int) -> None:
        self._places = places
        self._taken = 0
        self._held: Counter[str] = Counter()
        self._lines: dict[str, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def place(self, owner: str) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(owner, deque()).append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            granted.cancel()
            if not granted.cancelled():
                self._release(owner)

    def _release(self, owner: str) -> None:
        self._taken -= 1
        self._held[owner] -= 1
        if not self._held[owner]:
            del self._held[owner]
        self._grant()

    def _grant(self) -> None:
        while free := self._places - self._taken:
            owner = next((each for each in self._lines if self._held[each] < free), None)
            if owner is None:
                return
            line = self._lines.pop(owner)
            while line and line[0].cancelled():
                line.popleft()
            if line:
                line.popleft().set_result(None)
                self._taken += 1
                self._held[owner] += 1
            if line:
                self._lines[owner] = line
