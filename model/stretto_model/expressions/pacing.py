"""Lets paths share a process with other work.

Work on paths is first tried in the event loop, at a `quick` pace. If it turns out to be long, it is
done again in a thread. The pace never changes a result.
"""

from collections.abc import Callable

# A few milliseconds.
_QUICK_STEPS = 10_000


class TooLong(Exception):
    """The work must leave the event loop. It is no fault of the path."""


class Pace:
    """Calls `give_way` whenever so many steps have been taken."""

    __slots__ = ("_give_way", "_left", "_steps")

    def __init__(self, steps: int, give_way: Callable[[], None]) -> None:
        self._left = self._steps = steps
        self._give_way = give_way

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            self.give_way()

    def give_way(self) -> None:
        self._left = self._steps
        self._give_way()


def quick() -> Pace:
    """Many paths may share it, so that short ones cannot add up to a stall."""
    return Pace(_QUICK_STEPS, _give_up)


def _give_up() -> None:
    raise TooLong


# For a caller that holds up nobody.
UNHURRIED = Pace(_QUICK_STEPS, lambda: None)
