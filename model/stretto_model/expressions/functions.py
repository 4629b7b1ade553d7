"""The functions that a JSONPath may call, such as `.length()`."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import add
from typing import Any

from stretto_model import payloads
from stretto_model.expressions.java_text import Matches, as_text
from stretto_model.expressions.operands import Operand
from stretto_model.expressions.selectors import MISSING, Aggregate, NoResult, Search, child

# Takes the value that the path has come to, and the arguments.
Function = Callable[[Any, list[Any], Search], Any]


def _items(value: Any, search: Search) -> list[Any]:
    items = value if isinstance(value, list) else []
    search.spend(len(items))
    return items


def _flattened(arguments: list[Any], search: Search) -> Iterator[Any]:
    for argument in arguments:
        yield from _items(argument, search) if isinstance(argument, list) else [argument]


def _over_numbers(combine: Callable[[list[float]], float]) -> Function:
    def apply(value: Any, arguments: list[Any], search: Search) -> float:
        given = _flattened([_items(value, search), *arguments], search)
        try:
            numbers = [float(item) for item in given if type(item) in (int, float)]
        except OverflowError:
            raise NoResult from None
        if not numbers or not math.isfinite(result := combine(numbers)):
            raise NoResult
        return result

    return apply


def _sum(numbers: Iterable[float]) -> float:
    # Since Python 3.12, `sum` rounds differently from Java's loop.
    total: float = reduce(add, numbers, 0.0)
    return total


def _deviation(numbers: list[float]) -> float:
    count, total = len(numbers), _sum(numbers)
    squares = _sum(number * number for number in numbers)
    return math.sqrt(max(squares / count - total * total / count / count, 0.0))


def _length(value: Any, arguments: list[Any], search: Search) -> int | None:
    if arguments and value is None:
        counted = arguments[0] if isinstance(arguments[0], Matches) else arguments[:1]
        return sum(len(each) for each in _items(counted, search) if isinstance(each, list | dict))
    return len(value) if isinstance(value, list | dict) else None


def _keys(value: Any, arguments: list[Any], search: Search) -> list[str] | None:
    return _items(list(value), search) if isinstance(value, dict) else None


def _index(value: Any, arguments: list[Any], search: Search) -> Any:
    numbers = [each for each in _flattened(arguments, search) if type(each) in (int, float)]
    if not (numbers and isinstance(value, list)):
        raise NoResult
    return child(value, int(numbers[0]))


def _concat(value: Any, arguments: list[Any], search: Search) -> str:
    parts = [item for item in _items(value, search) if isinstance(item, str)]
    size = sum(map(len, parts))
    for argument in _flattened(arguments, search):
        if isinstance(argument, dict | list):
            search.spend(payloads.encode(argument).count(b","))
        if argument is not None:
            parts.append(as_text(argument))
            size += len(parts[-1])
            payloads.check_size(size, "The result of concat()")
    search.spend_on(text := "".join(parts))
    return text


def _append(value: Any, arguments: list[Any], search: Search) -> Any:
    return [*_items(value, search), *arguments] if isinstance(value, list) else value


_OF_ANY_VALUE: dict[str, Function] = {
    "length": _length,
    "size": _length,
    "keys": _keys,
    "concat": _concat,
    "append": _append,
}
_OF_A_LIST: dict[str, Function] = {
    "min": _over_numbers(min),
    "max": _over_numbers(max),
    "sum": _over_numbers(_sum),
    "avg": _over_numbers(lambda numbers: _sum(numbers) / len(numbers)),
    "stddev": _over_numbers(_deviation),
    "first": lambda value, _, search: _index(value, [0], search),
    "last": lambda value, _, search: _index(value, [-1], search),
    "index": _index,
}
FUNCTIONS = _OF_ANY_VALUE | _OF_A_LIST


class Call(Aggregate, frozen=True):
    name: str
    arguments: tuple[Operand, ...]
    # It has only its arguments to work on, as in `$.sum($.a.output.n, 1)`.
    is_alone: bool = False

    @property
    def is_definite(self) -> bool:
        return True

    @property
    def may_repeat(self) -> bool:
        return self.name == "append"

    def takes_all(self, matches: list[Any]) -> bool:
        """Jayway calls it for each match, and `rows[*].price.sum()` then fails."""
        if self.name not in _OF_A_LIST or (self.arguments and self.name != "index"):
            return False
        return bool(matches) and not any(isinstance(each, list) for each in matches)

    def select(self, value: Any, search: Search) -> Iterable[Any]:
        search.spend(len(self.arguments))
        given = [argument.read(value, search) for argument in self.arguments]
        arguments = [None if each is MISSING else each for each in given]
        result = FUNCTIONS[self.name](None if self.is_alone else value, arguments, search)
        return () if result is MISSING else (result,)
