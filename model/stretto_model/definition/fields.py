"""Reads one JSON object of a definition, finding every problem instead of the first."""

from collections.abc import Collection
from copy import copy
from enum import Enum
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from stretto_model.coercion import coerced
from stretto_model.definition.definitions import TaskDef, TaskNode, WorkflowDef
from stretto_model.errors import InvalidDefinition, Problem
from stretto_model.limits import MAX_INT32, MAX_PROBLEMS
from stretto_model.misspellings import did_you_mean

S = TypeVar("S", TaskDef, TaskNode, WorkflowDef)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_AUDIT = "description metadata ownerEmail ownerApp createTime updateTime createdBy updatedBy"

# Stored and returned with the definition. They ask nothing of a run.
_DESCRIPTIVE = {
    WorkflowDef: _names(f"{_AUDIT} inputParameters semver"),
    TaskDef: _names(f"{_AUDIT} inputKeys outputKeys baseType taskStatusListenerEnabled"),
    TaskNode: _names("description metadata workflowTaskType callbackFromWorker joinMode"),
}
# Conductor's fields that could change a run, and that Stretto does not act on.
_INACTIVE = {
    WorkflowDef: _names("cacheConfig"),
    TaskDef: _names("isolationGroupId executionNameSpace"),
    TaskNode: _names("scriptExpression rateLimited joinStatus onStateChange cacheConfig"),
}
_RECORDS = ("inputSchema", "outputSchema", "rateLimitConfig")
_REQUIRED = {WorkflowDef: ("name",), TaskDef: (), TaskNode: ("name", "taskReferenceName")}
# Conductor reads null as 0, which for these differs from leaving the field out.
_NULL_IS_ZERO = ("retryCount", "retryDelaySeconds")
_ZERO_IF_NEGATIVE = _names(
    "timeoutSeconds retryDelaySeconds concurrentExecLimit rateLimitPerFrequency"
)


class Findings:
    """Errors stop a definition from running. Warnings do not."""

    def __init__(self) -> None:
        self._errors: list[Problem] = []
        self._warnings: list[Problem] = []
        self._prefix = ""

    def within(self, place: str) -> "Findings":
        """The same findings, for a definition nested at that place."""
        nested = copy(self)
        nested._prefix = f"{self.placed(place)}."
        return nested

    def placed(self, place: str) -> str:
        return self._prefix + place.lstrip(".")

    def error(self, place: str, message: str) -> None:
        self._errors.append(_problem(self.placed(place), message))

    def warn(self, place: str, message: str) -> None:
        self._warnings.append(_problem(self.placed(place), message))

    def unknown(self, place: str, key: str, known: Any) -> None:
        self.warn(place, f"This field is unknown, and has no effect.{self.hint(key, known)}")

    def unknown_among(self, place: str, given: Any, known: Collection[str]) -> None:
        """Reports unknown fields, but not null ones.

        Conductor writes null for each field that is not set.
        """
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in known and value is not None:
                self.unknown(f"{place}.{key}", key, known)

    def hint(self, word: str, known: Any) -> str:
        """A guess at a misspelling. Guessing is slow, so it stops once the list is full."""
        if max(len(self._errors), len(self._warnings)) >= MAX_PROBLEMS or len(known) > 1000:
            return ""
        return f" {question}" if (question := did_you_mean(word, known)) else ""

    def raise_errors(self) -> None:
        if self._errors:
            raise InvalidDefinition(_shortened(self._errors))

    @property
    def warnings(self) -> list[Problem]:
        return _shortened(self._warnings)


def _problem(place: str, message: str) -> Problem:
    # Problems travel in gRPC trailers, which are small.
    return Problem(_clipped(place, 200), _clipped(message, 400))


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"


def _shortened(problems: list[Problem]) -> list[Problem]:
    if len(problems) <= MAX_PROBLEMS:
        return problems
    return [*problems[:MAX_PROBLEMS], Problem("", f"And {len(problems) - MAX_PROBLEMS:,} more.")]


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def read(kind: type[S], raw: Any, place: str, findings: Findings, *, exact: bool = False) -> S:
    """A field that is wrong keeps its default, so that checking can go on.

    Unless it is to be `exact`, a value that Conductor would take is read as Conductor reads it.
    """
    if not isinstance(raw, dict):
        findings.error(place, "Expected a JSON object.")
        return kind()
    fields = _fields(kind)
    values: dict[str, Any] = {}
    for key, value in raw.items():
        if field := fields.get(key):
            try:
                taken = _converted(key, value, field.type)
            except msgspec.ValidationError as error:
                try:
                    meant = value if exact else _as_conductor_reads(kind, key, value, field.type)
                    taken = _converted(key, meant, field.type)
                except msgspec.ValidationError:
                    findings.error(f"{place}.{key}", f"{error}.{_choices(field.type)}")
                    continue
                if isinstance(meant, int | str):
                    findings.warn(f"{place}.{key}", f"It is read as {meant!r}.")
            if taken is not None or (kind is TaskDef and key in _NULL_IS_ZERO):
                values[field.name] = 0 if taken is None else taken
        elif key in _INACTIVE[kind]:
            if value:
                findings.warn(f"{place}.{key}", "Stretto stores this field and does not act on it.")
        elif key not in _DESCRIPTIVE[kind]:
            findings.unknown(f"{place}.{key}", key, fields)
    for key in _REQUIRED[kind]:
        if raw.get(key) is None:
            findings.error(f"{place}.{key}", "This field is required.")
    return kind(**values)


def _converted(key: str, value: Any, kind: Any) -> Any:
    if key in _RECORDS and isinstance(value, dict):
        value = {name: item for name, item in value.items() if item is not None}
    # Like Conductor, take "3" for 3.
    return None if value is None else msgspec.convert(value, kind, strict=False)


def _as_conductor_reads(owner: type, key: str, value: Any, kind: Any) -> Any:
    if owner is TaskDef and (key, value) == ("name", ""):
        return None
    value = coerced(value, kind)
    may_be_negative = key in _ZERO_IF_NEGATIVE or (owner, key) == (TaskNode, "retryCount")
    if may_be_negative and type(value) is int:
        return max(0, min(value, MAX_INT32))
    return min(value, MAX_INT32) if key.endswith("Seconds") and type(value) is int else value


def _choices(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f" Use {' or '.join(map(str, get_args(kind)))}."
    if isinstance(kind, type) and issubclass(kind, Enum):
        return f" Use {' or '.join(kind.__members__)}."
    return ""
