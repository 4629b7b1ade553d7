"""What one clause of a query means, such as `status = FAILED` or `input.movieId > 7`."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol, get_type_hints

from stretto_model.errors import InvalidArgument, LimitExceeded
from stretto_model.limits import MAX_INDEXED_PATH, MAX_SEARCH_PATTERN, MAX_SEARCH_PREFIX_BYTES
from stretto_model.search.conditions import TERMS, Between, Condition, Like, Not, OneOf
from stretto_model.search.hits import NUMBERS, SCHEDULE_NAME, TIMES, Hit, WorkflowHit
from stretto_model.search.terms import LAST, at_path, number_term, text_term

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,299})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_PAYLOAD_PATH = re.compile(r"(input|output)\..+", re.DOTALL)
_ENDLESS = 2**62
_MOST_STARS = 8


class Subject(Protocol):
    """The left side of a clause."""

    def one_of(self, values: list[str]) -> Condition: ...

    def like(self, parts: list[str]) -> Condition: ...

    def has_value(self) -> Condition: ...

    def between(self, low: str | None, high: str | None, *, inclusive: bool) -> Condition: ...


def is_field(kind: type[Hit], name: str) -> bool:
    is_schedule = kind is WorkflowHit and name == SCHEDULE_NAME
    return name in kind.FIELDS or is_schedule or bool(_PAYLOAD_PATH.fullmatch(name))


def check_wildcards(parts: list[str]) -> None:
    """`parts` are what lies around a value's wildcards."""
    if len(parts) > _MOST_STARS + 1:
        raise LimitExceeded(f"A value has more than {_MOST_STARS} wildcards. Use fewer.")


def subject(kind: type[Hit], name: str) -> Subject:
    if _PAYLOAD_PATH.fullmatch(name):
        if len(name) > MAX_INDEXED_PATH:
            raise LimitExceeded(
                f"No path of more than {MAX_INDEXED_PATH:,} characters is indexed. Use another."
            )
        return _PayloadValue(name)
    if kind is WorkflowHit and name == SCHEDULE_NAME:
        return _PayloadValue(name)
    others = f", {SCHEDULE_NAME}" if kind is WorkflowHit else ""
    attribute = attribute_of(kind, name, f"{others}, input.PATH, output.PATH")
    if attribute in NUMBERS:
        return _NumberField(name, attribute)
    statuses = list(get_type_hints(kind)["status"]) if attribute == "status" else []
    return _TextField(name, attribute, statuses)


def attribute_of(kind: type[Hit], name: str, others: str = "") -> str:
    if name not in kind.FIELDS:
        raise InvalidArgument(
            f"{name[:100]!r} is not a field of {kind.KIND}. "
            f"Use one of: {', '.join(kind.FIELDS)}{others}."
        )
    return kind.FIELDS[name]


class _TextField:
    def __init__(self, name: str, attribute: str, choices: list[str]) -> None:
        self._name = name
        self._attribute = attribute
        self._choices = choices

    def one_of(self, values: list[str]) -> Condition:
        for value in values if self._choices else ():
            if value not in self._choices:
                raise InvalidArgument(
                    f"{value[:100]!r} is not a {self._name}. "
                    f"Use one of: {', '.join(self._choices)}."
                )
        return OneOf(self._attribute, tuple(values))

    def like(self, parts: list[str]) -> Condition:
        # Each index gives up on long ones, at a length of its own.
        if sum(map(len, parts)) > MAX_SEARCH_PATTERN:
            raise LimitExceeded(
                f"A prefix or pattern for {self._name} may have {MAX_SEARCH_PATTERN} characters. "
                "Shorten it, or give the whole value."
            )
        return Like(self._attribute, tuple(parts))

    def has_value(self) -> Condition:
        return Not(OneOf(self._attribute, ("",)))

    def between(self, low: str | None, high: str | None, *, inclusive: bool) -> Condition:
        raise InvalidArgument(f"{self._name} is text. Use =, !=, IN or STARTS_WITH with it.")


class _NumberField:
    def __init__(self, name: str, attribute: str) -> None:
        self._name = name
        self._attribute = attribute

    def one_of(self, values: list[str]) -> Condition:
        return OneOf(self._attribute, tuple(map(self._number, values)))

    def like(self, parts: list[str]) -> Condition:
        raise InvalidArgument(f"{self._name} is a number. Use =, <, > or BETWEEN with it.")

    def has_value(self) -> Condition:
        return Between(self._attribute, -_ENDLESS, _ENDLESS)

    def between(self, low: str | None, high: str | None, *, inclusive: bool) -> Condition:
        least = -_ENDLESS if low is None else self._number(low) + (not inclusive)
        below = _ENDLESS if high is None else self._number(high) + inclusive
        return Between(self._attribute, least, below)

    def _number(self, text: str) -> int:
        if _WHOLE.fullmatch(text):
            return int(text)
        wanted = "a whole number"
        if self._attribute in TIMES:
            wanted = "milliseconds since 1970, or a time such as 2026-01-02T03:04:05Z"
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        raise InvalidArgument(f"{self._name} takes {wanted}, and not {text[:100]!r}.")


class _PayloadValue:
    def __init__(self, path: str) -> None:
        self._path = path

    def one_of(self, values: list[str]) -> Condition:
        """Quotes are optional in Conductor, so 42 and "42" each find both."""
        terms = [text_term(self._path, value) for value in values]
        terms += [term for value in values if (term := self._number_term(value))]
        return OneOf(TERMS, tuple(terms))

    def like(self, parts: list[str]) -> Condition:
        if parts[1:] != [""]:
            raise InvalidArgument(f"In a value of {self._path}, * may stand only at the end.")
        if len(parts[0].encode()) > MAX_SEARCH_PREFIX_BYTES:
            raise LimitExceeded(
                f"Only the first {MAX_SEARCH_PREFIX_BYTES} bytes of {self._path} can be searched "
                "as a prefix. Shorten it, or give the whole value."
            )
        return beginning_with(text_term(self._path, parts[0]))

    def has_value(self) -> Condition:
        return beginning_with(at_path(self._path))

    def between(self, low: str | None, high: str | None, *, inclusive: bool) -> Condition:
        numbers = at_path(self._path) + "n"
        # Nothing sorts between a term and that term with a 0 added.
        least = numbers if low is None else self._bound(low) + ("" if inclusive else "0")
        below = numbers + LAST if high is None else self._bound(high) + ("0" if inclusive else "")
        return Between(TERMS, least, below)

    def _bound(self, text: str) -> str:
        if term := self._number_term(text):
            return term
        raise InvalidArgument(f"{self._path} can be ordered only by a number, not {text[:100]!r}.")

    def _number_term(self, text: str) -> str:
        if not (match := _NUMBER.fullmatch(text)):
            return ""
        number = float(text) if match[2] or match[3] else int(text)
        return number_term(self._path, number) if math.isfinite(number) else ""


def beginning_with(term: str) -> Condition:
    return Between(TERMS, term, term + LAST)
