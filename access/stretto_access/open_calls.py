"""Calls in progress, which a server can cut off with a reason."""

import asyncio
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Self

from stretto_access.errors import Denial


class OpenCall:
    """A member of its groups while it is entered. Once cut off, its block raises the denial."""

    __slots__ = ("_denial", "_groups", "_task", "stop")

    def __init__(self, *groups: set["OpenCall"]) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._groups = list(groups)
        self._denial: Denial | None = None
        # Another way to make the block raise CancelledError than by cancelling its task.
        self.stop: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        for group in self._groups:
            group.add(self)
        return self

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for group in self._groups:
            group.discard(self)
        stop, self.stop = self.stop, None
        if self._denial:
            others = self._task.cancelling() if stop else self._task.uncancel()
            if isinstance(error, asyncio.CancelledError) and not others:
                raise self._denial from None

    def join(self, group: set["OpenCall"]) -> None:
        self._groups.append(group)
        group.add(self)

    def cut_off(self, denial: Denial) -> None:
        if not self._denial:
            # Its own, or the tracebacks of all who share it would pile up on one.
            self._denial = type(denial)(str(denial), denial.retry_seconds)
            (self.stop or self._task.cancel)()


def cut_off(calls: Iterable[OpenCall], denial: Denial) -> None:
    for call in list(calls):
        call.cut_off(denial)
