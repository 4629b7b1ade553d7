"""The steps of a JSONPath, with the meaning that Jayway's library gives them in Conductor."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Final

from msgspec import Struct

from stretto_model import payloads
from stretto_model.errors import InvalidArgument, LimitExceeded
from stretto_model.expressions.java_text import Matches
from stretto_model.expressions.pacing import UNHURRIED, Pace
from stretto_model.limits import MAX_PATH_MATCHES, MAX_PATH_STEPS

Key = str | int
Keys = tuple[Key, ...]

# What a path that leads nowhere finds, as opposed to a null that is there.
MISSING: Final[Any] = object()

_FREE_STEPS = 250_000
_STEPS_FOR_EACH_VALUE = 20
_BYTES_FOR_EACH_STEP = 500


class UnsupportedPath(InvalidArgument):
    """Conductor would run it, so reading it as null would be a wrong result."""


class NoResult(Exception):
    """A function has no value, as with the sum of no numbers. The whole path is then null."""


class Inapplicable(NoResult):
    """A filter or an operator met the wrong kind of value. A filter around it drops the item."""


class Search:
    """One evaluation of a path. It runs inside the evaluator, so its work is bounded."""

    def __init__(self, start: Any, from_root: Mapping[Keys, Any], pace: Pace) -> None:
        self.from_root = from_root
        self.pace = pace
        # For what is the same for every item that a filter tests.
        self.memo: dict[int, Any] = {}
        self.pattern_seconds = 0.0
        self._unmeasured = [start, *from_root.values()]
        self._left = _FREE_STEPS

    def spend(self, steps: int) -> None:
        self.pace.spend(steps)
        self._left -= steps
        if self._left < 0 and self._unmeasured:
            data = [value for value in self._unmeasured if value is not MISSING]
            values = payloads.encode(data).count(b",")
            self._left += min(values * _STEPS_FOR_EACH_VALUE, MAX_PATH_STEPS - _FREE_STEPS)
            self._unmeasured = []
        if self._left < 0:
            raise LimitExceeded(
                "A path goes over its data too many times. Name the keys, or filter in a task."
            )

    def spend_on(self, text: str | bytes) -> None:
        self.spend(len(text) // _BYTES_FOR_EACH_STEP)


class Step(Struct, frozen=True):
    @property
    def is_definite(self) -> bool:
        """Whether it selects at most one value."""
        return False

    @property
    def may_repeat(self) -> bool:
        """Whether what it selects can be larger than the value that it selects from."""
        return False

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        raise NotImplementedError

    def select_from_all(self, values: list[Any], search: Search) -> list[Any]:
        found: list[Any] = []
        for value in values:
            before = len(found)
            found += self.select(value, search)
            search.spend(len(found) - before or 1)
        return found


def child(value: Any, key: Key) -> Any:
    if isinstance(value, dict):
        return value.get(key, MISSING)
    if isinstance(value, list) and type(key) is int and -len(value) <= key < len(value):
        return value[key]
    return MISSING


class Children(Step, frozen=True):
    """`.a` or `[0]`, and also `[0, 2]`, and `['a', 'b']` if more steps follow."""

    keys: Keys

    @property
    def is_definite(self) -> bool:
        return len(self.keys) == 1

    @property
    def may_repeat(self) -> bool:
        return len(self.keys) > 1

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        if len(self.keys) > 1:
            search.spend(len(self.keys))
        return [found for key in self.keys if (found := child(value, key)) is not MISSING]


class Pick(Step, frozen=True):
    """`['a', 'b']` at the end of a path, which gives an object with those keys."""

    keys: Keys
    needs_all: bool

    @property
    def is_definite(self) -> bool:
        return True

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        search.spend(len(self.keys))
        if not isinstance(value, dict):
            return ()
        picked = {key: value[key] for key in self.keys if key in value}
        return () if self.needs_all and len(picked) < len(set(self.keys)) else (picked,)


class Wildcard(Step, frozen=True):
    def select(self, value: Any, search: Search) -> Iterable[Any]:
        if isinstance(value, dict):
            return value.values()
        return value if isinstance(value, list) else ()


class Slice(Step, frozen=True):
    start: int | None
    stop: int | None
    stride: int | None

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        return value[self.start : self.stop : self.stride] if isinstance(value, list) else ()


class Filter(Step, frozen=True):
    """A filter such as `[?(@.a)]`. It tests each item of a list, but an object as a whole."""

    test: Callable[[Any, Search], bool]
    # The steps before it lead to one value, which must then be a list or an object.
    is_strict: bool

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        if isinstance(value, list):
            return [item for item in value if self.accepts(item, search)]
        if isinstance(value, dict):
            return (value,) if self.accepts(value, search) else ()
        if self.is_strict:
            raise Inapplicable
        return ()

    def accepts(self, item: Any, search: Search) -> bool:
        try:
            return self.test(item, search)
        except Inapplicable:
            return False


class Scan(Step, frozen=True):
    """`..`, and the step after it."""

    step: Step
    is_last: bool

    @property
    def may_repeat(self) -> bool:
        return True

    def select(self, value: Any, search: Search) -> Iterator[Any]:
        step, left = self.step, [value]
        while left:
            value = left.pop()
            if not isinstance(value, dict | list):
                continue
            search.spend(len(value))
            left += reversed(value.values() if isinstance(value, dict) else value)
            # The scan will come to a list's objects by itself. Jayway filters the list as well
            # only if the list passes the test.
            if isinstance(step, Filter) and isinstance(value, list):
                if self.is_last and step.accepts(value, search):
                    yield from step.select(value, search)
            else:
                yield from step.select(value, search)


class Query(Struct, frozen=True):
    steps: tuple[Step, ...]
    # The keys of each `$` in its filters and arguments.
    from_root: tuple[Keys, ...] = ()

    @property
    def is_definite(self) -> bool:
        return all(step.is_definite for step in self.steps)

    @property
    def keys(self) -> Keys | None:
        """The query's keys and indexes, or None if it has any other step."""
        keys, rest = self.split()
        return None if rest.steps else keys

    def split(self) -> "tuple[Keys, Query]":
        """The query's leading keys and indexes, and what follows them."""
        keys: list[Key] = []
        for step in self.steps:
            if not (isinstance(step, Children) and step.is_definite):
                break
            keys += step.keys
        return tuple(keys), Query(self.steps[len(keys) :], self.from_root)

    def find(
        self, start: Any, from_root: Mapping[Keys, Any] | None = None, pace: Pace = UNHURRIED
    ) -> Any:
        """A definite query's value or MISSING, and any other's matches.

        `from_root` has what each `$` leads to, if `start` is not the root.
        """
        if from_root is None:
            from_root = {keys: descend(start, keys) for keys in self.from_root}
        try:
            found = self.within(start, Search(start, from_root, pace))
        except NoResult:
            return None
        if isinstance(found, list) and any(step.may_repeat for step in self.steps):
            _check_size(found, pace)
        return found

    def within(self, start: Any, search: Search) -> Any:
        found = [] if start is MISSING else [start]
        is_definite = True
        for step in self.steps:
            if isinstance(step, Aggregate) and not is_definite and step.takes_all(found):
                found, is_definite = [found], True
            found = step.select_from_all(found, search)
            is_definite = is_definite and step.is_definite
        if is_definite:
            return found[0] if found else MISSING
        if len(found) > MAX_PATH_MATCHES:
            raise LimitExceeded(f"A path matches more than {MAX_PATH_MATCHES:,} values.")
        return Matches(found)


class Aggregate(Step, frozen=True):
    """A step that needs a list, and so may take the matches before it as one."""

    def takes_all(self, matches: list[Any]) -> bool:
        raise NotImplementedError


def descend(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = child(value, key)
    return value


def _check_size(values: list[Any], pace: Pace) -> None:
    size = 0
    for value in values:
        size += (its_size := len(payloads.encode(value)))
        pace.spend(1 + its_size // _BYTES_FOR_EACH_STEP)
        payloads.check_size(size, "What a path matches")
