"""Reads Conductor's `query`, `freeText` and `sort`. docs/reference/search.md has the grammar."""

import re
from collections.abc import Callable

from stretto_model.arguments import check_range
from stretto_model.errors import InvalidArgument, LimitExceeded
from stretto_model.limits import (
    MAX_QUERY_CLAUSES,
    MAX_QUERY_LENGTH,
    MAX_QUERY_NESTING,
    MAX_SEARCH_SIZE,
    MAX_SEARCH_WINDOW,
)
from stretto_model.search.clauses import Subject, attribute_of, check_wildcards, subject
from stretto_model.search.conditions import (
    AllOf,
    AnyOf,
    Condition,
    HasTask,
    Not,
    Order,
    SearchQuery,
)
from stretto_model.search.free_text import read_free_text
from stretto_model.search.hits import Hit, TaskHit, WorkflowHit

_QUOTED = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')""", re.DOTALL)
_BARE_FIELD = re.compile(r"""\s*([^\s=<>!(),'"]+)""")
_BARE_VALUE = re.compile(r"""\s*([^\s=<>(),'"][^\s(),]*)""")
_PIECE = re.compile(r"\\(.)|(\*)|([^\\*]+)", re.DOTALL)


def quoted(value: str) -> str:
    """Writes any text as a value that stands for itself."""
    return '"' + re.sub(r'(["\\*])', r"\\\1", value) + '"'


def read_query(
    kind: type[Hit], namespace: str, query: str, free_text: str, sort: str, start: int, size: int
) -> SearchQuery:
    for what, text in (("The query", query), ("The free text", free_text), ("The sort", sort)):
        if len(text) > MAX_QUERY_LENGTH:
            raise LimitExceeded(
                f"{what} is longer than {MAX_QUERY_LENGTH:,} characters. Shorten it."
            )
        if "\0" in text:
            raise InvalidArgument(f"{what} has a NUL character. Remove it.")
    check_range("The size", size, 0, MAX_SEARCH_SIZE)
    if check_range("The start", start, 0, MAX_SEARCH_WINDOW) + size > MAX_SEARCH_WINDOW:
        raise LimitExceeded(
            f"A search reaches only its first {MAX_SEARCH_WINDOW:,} results. "
            "Narrow it, for example by startTime."
        )
    conditions = read_free_text(kind, free_text)
    if query.strip() not in ("", "*"):
        conditions.append(_Reader(kind, query).read())
    return SearchQuery(namespace, AllOf(tuple(conditions)), _read_sort(kind, sort), start, size)


def _read_sort(kind: type[Hit], sort: str) -> tuple[Order, ...]:
    orders: dict[str, bool] = {}
    for item in filter(None, map(str.strip, sort.split("|"))):
        name, _, direction = map(str.strip, item.partition(":"))
        if direction.upper() not in ("", "ASC", "DESC"):
            raise InvalidArgument(f"Sort by FIELD:ASC or FIELD:DESC, and not by {item[:100]!r}.")
        orders.setdefault(attribute_of(kind, name), direction.upper() == "DESC")
    orders = orders or {kind.NEWEST_BY: True}
    orders.setdefault("id", next(iter(orders.values())))
    return tuple(Order(*each) for each in orders.items())


class _Reader:
    def __init__(self, kind: type[Hit], text: str) -> None:
        self._kind = kind
        self._text = text
        self._at = 0
        self._clauses = 0
        self._depth = 0

    def read(self) -> Condition:
        condition = self._any()
        if self._text[self._at :].strip():
            raise self._expected("AND, OR or the end (put a value with spaces in quotes)")
        return condition

    def _any(self) -> Condition:
        return self._joined("OR", AnyOf, lambda: self._joined("AND", AllOf, self._one))

    def _joined(
        self, word: str, join: type[AllOf | AnyOf], read: Callable[[], Condition]
    ) -> Condition:
        conditions = [read()]
        while self._take(word):
            conditions.append(read())
        return join(tuple(conditions)) if len(conditions) > 1 else conditions[0]

    def _one(self) -> Condition:
        if self._take("("):
            return self._bracketed()
        if self._kind is WorkflowHit and self._take("HAS"):
            self._need("TASK")
            self._need("(")
            self._kind = TaskHit
            condition = self._bracketed()
            self._kind = WorkflowHit
            return HasTask(condition)
        self._clauses += 1
        if self._clauses > MAX_QUERY_CLAUSES:
            raise LimitExceeded(f"The query has more than {MAX_QUERY_CLAUSES} clauses. Use IN.")
        return self._clause(subject(self._kind, "*".join(self._parts(_BARE_FIELD, "a field"))))

    def _bracketed(self) -> Condition:
        self._depth += 1
        if self._depth > MAX_QUERY_NESTING:
            raise LimitExceeded(
                f"The query's brackets nest deeper than {MAX_QUERY_NESTING}. Use fewer."
            )
        condition = self._any()
        self._need(")")
        self._depth -= 1
        return condition

    def _clause(self, left: Subject) -> Condition:
        if self._take("!="):
            return Not(self._equal(left))
        if self._take("="):
            return self._equal(left)
        for sign in (">=", ">", "<=", "<"):
            if self._take(sign):
                low, high = (self._value(), None) if ">" in sign else (None, self._value())
                return left.between(low, high, inclusive="=" in sign)
        if self._take("BETWEEN"):
            low = self._value()
            self._need("AND")
            return left.between(low, self._value(), inclusive=True)
        if self._take("STARTS_WITH"):
            return left.like([self._value(), ""])
        if self._take("IS"):
            negated = self._take("NOT")
            self._need("NULL")
            return left.has_value() if negated else Not(left.has_value())
        if not self._take("IN"):
            raise self._expected("=, !=, <, >, <=, >=, IN, BETWEEN, STARTS_WITH or IS")
        self._need("(")
        values = [self._value()]
        while self._take(","):
            values.append(self._value())
        self._need(")")
        return left.one_of(values)

    def _equal(self, left: Subject) -> Condition:
        parts = self._parts(_BARE_VALUE, "a value")
        check_wildcards(parts)
        return left.like(parts) if len(parts) > 1 else left.one_of(parts)

    def _value(self) -> str:
        return "*".join(self._parts(_BARE_VALUE, "a value"))

    def _parts(self, bare: re.Pattern[str], what: str) -> list[str]:
        """The next word or quotation, split at its wildcards."""
        if match := bare.match(self._text, self._at):
            self._at = match.end()
            return match[1].split("*")
        if not (match := _QUOTED.match(self._text, self._at)):
            raise self._expected(what)
        self._at, parts = match.end(), [""]
        for escaped, star, plain in _PIECE.findall(match[1] or match[2] or ""):
            if star:
                parts.append("")
            parts[-1] += escaped or plain
        return parts

    def _take(self, token: str) -> bool:
        pattern = rf"\s*{token}\b" if token[0].isalpha() else rf"\s*{re.escape(token)}"
        if match := re.compile(pattern, re.IGNORECASE).match(self._text, self._at):
            self._at = match.end()
        return bool(match)

    def _need(self, token: str) -> None:
        if not self._take(token):
            raise self._expected(token)

    def _expected(self, what: str) -> InvalidArgument:
        rest = self._text[self._at :].strip()
        place = f"at {rest[:40]!r}" if rest else "at its end"
        return InvalidArgument(f"The query cannot be read {place}: expected {what}.")
