"""Reads Conductor's `freeText`: words, and the commonest parts of Lucene's query syntax."""

import re

from stretto_model.errors import InvalidArgument, LimitExceeded
from stretto_model.limits import MAX_QUERY_CLAUSES, MAX_QUERY_NESTING
from stretto_model.search.clauses import Subject, beginning_with, check_wildcards, is_field, subject
from stretto_model.search.conditions import TERMS, AllOf, AnyOf, Condition, Not, OneOf
from stretto_model.search.hits import Hit
from stretto_model.search.terms import words

_FIELD = re.compile(r"\s*([-+]?)([\w.-]+):(?=\S)")
_VALUE = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"|((?:[^\s()\\]|\\.?)+))', re.DOTALL)
_RANGE = re.compile(r'([\[{])"?([^\s"]+)"? +TO +"?([^\s"\]}]+)"?([\]}])')
_BOUND = re.compile(r'([<>])(=?)"?([^\s()"]+)"?')
_SIGN = re.compile(r"\s*(\(|\)|(?:AND|OR|NOT|&&|\|\|)(?=[\s(])|\Z)")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_STAR = re.compile(r"(?<!\\)\*")
# Conductor indexes each of these as one text.
_PAYLOADS = ("input", "output")
# Each level can add two to the depth of the query that an index gets.
_DEEPEST = MAX_QUERY_NESTING // 2
# Reading recurses, so text with still more brackets is taken for words.
_DEEPEST_READ = 50


class _NotAQuery(Exception):
    """The text's brackets or operators do not fit together, so it is searched for as words."""


def read_free_text(kind: type[Hit], text: str) -> list[Condition]:
    if text.strip() in ("", "*"):
        return []
    try:
        conditions = _Reader(kind, text).read()
    except _NotAQuery:
        conditions = _all_words(text)
        _check_count(len(conditions))
    if not conditions:
        raise InvalidArgument("The free text has no letter or digit to look for.")
    return conditions


def _all_words(text: str) -> list[Condition]:
    conditions: list[Condition] = []
    for piece in text.split():
        found = words(piece)
        if found and piece.endswith("*"):
            conditions.append(beginning_with(found.pop()))
        conditions += [OneOf(TERMS, (word,)) for word in found]
    return conditions


def _check_count(count: int) -> None:
    if count > MAX_QUERY_CLAUSES:
        raise LimitExceeded(
            f"The free text has more than {MAX_QUERY_CLAUSES} words. Keep the rarest."
        )


def _joined(conditions: list[Condition]) -> Condition:
    if not conditions:
        raise _NotAQuery
    return AllOf(tuple(conditions)) if len(conditions) > 1 else conditions[0]


class _Reader:
    """Each method gives conditions that must all hold. `field` is the one that brackets follow."""

    def __init__(self, kind: type[Hit], text: str) -> None:
        self._kind = kind
        self._text = text
        self._at = 0
        self._count = 0
        self._is_too_deep = False

    def read(self) -> list[Condition]:
        conditions = self._any(None, 0)
        if not self._take(""):
            raise _NotAQuery
        # Brackets around plain words mean nothing, however deep they are.
        if self._is_too_deep and conditions != _all_words(self._text):
            raise LimitExceeded(
                f"The free text's brackets nest deeper than {_DEEPEST}. Use fewer, or a query."
            )
        return conditions

    def _any(self, field: Subject | None, depth: int) -> list[Condition]:
        choices = [self._all(field, depth)]
        while self._take("OR", "||"):
            choices.append(self._all(field, depth))
        return [AnyOf(tuple(map(_joined, choices)))] if len(choices) > 1 else choices[0]

    def _all(self, field: Subject | None, depth: int) -> list[Condition]:
        conditions = self._one(field, depth)
        while self._sign() not in ("", ")", "OR", "||"):
            self._take("AND", "&&")
            conditions += self._one(field, depth)
        return conditions

    def _one(self, field: Subject | None, depth: int) -> list[Condition]:
        is_negated = self._take("NOT")
        named = None if field else _FIELD.match(self._text, self._at)
        if named and (named[2] in _PAYLOADS or is_field(self._kind, named[2])):
            self._at, is_negated = named.end(), is_negated != (named[1] == "-")
            field = None if named[2] in _PAYLOADS else subject(self._kind, named[2])
        if self._take("("):
            if depth == _DEEPEST_READ:
                raise _NotAQuery
            self._is_too_deep |= depth == _DEEPEST
            conditions = self._any(field, depth + 1)
            if not self._take(")"):
                raise _NotAQuery
        else:
            conditions = [self._value_of(field)] if field else _all_words(self._value()[0])
            self._count += len(conditions)
            _check_count(self._count)
        return [Not(_joined(conditions))] if is_negated else conditions

    def _value_of(self, field: Subject) -> Condition:
        if ends := _RANGE.match(self._text, self._at):
            self._at = ends.end()
            low, high = (None if each == "*" else each for each in (ends[2], ends[3]))
            above = field.between(low, None, inclusive=ends[1] == "[")
            return AllOf((above, field.between(None, high, inclusive=ends[4] == "]")))
        if bound := _BOUND.match(self._text, self._at):
            self._at = bound.end()
            low, high = (bound[3], None) if bound[1] == ">" else (None, bound[3])
            return field.between(low, high, inclusive=bool(bound[2]))
        value = self._value()
        if value[2] == "*":
            return field.has_value()
        pieces = [value[1]] if value[2] is None else _STAR.split(value[2])
        check_wildcards(pieces)
        parts = [_ESCAPE.sub(r"\1", piece) for piece in pieces]
        return field.like(parts) if len(parts) > 1 else field.one_of(parts)

    def _value(self) -> re.Match[str]:
        if self._sign() is not None or not (value := _VALUE.match(self._text, self._at)):
            raise _NotAQuery
        self._at = value.end()
        return value

    def _sign(self) -> str | None:
        """The bracket or operator that comes next. It is empty at the end of the text."""
        sign = _SIGN.match(self._text, self._at)
        return sign[1] if sign else None

    def _take(self, *signs: str) -> bool:
        if (sign := _SIGN.match(self._text, self._at)) and sign[1] in signs:
            self._at = sign.end()
            return True
        return False
