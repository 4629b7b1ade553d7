"""JSON with `${...}` expressions in its strings, parsed once and filled many times."""

import re
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any

from stretto_model.errors import InvalidArgument
from stretto_model.expressions.java_text import as_text
from stretto_model.expressions.pacing import UNHURRIED, Pace
from stretto_model.expressions.paths import Path, UnsupportedPath, parse_path
from stretto_model.expressions.secrets import SecretText, joined
from stretto_model.limits import MAX_EXPRESSION_NESTING
from stretto_model.payloads import JsonObject

_TOKEN = re.compile(r"\$\$\{|\$\{|[{}]")

# Told the place within the template and what is wrong there.
OnError = Callable[[str, InvalidArgument], None]


class Origin(Enum):
    """Where an expression was written, which decides whether it may refer to a secret."""

    # In the run's definition.
    DEFINITION = auto()
    # In a task that a dynamic fork was given.
    DATA = auto()
    # In the registered task definition of a worker's task, whoever called for that task.
    REGISTERED = auto()


class Text:
    """A string assembled from literal parts and expressions."""

    __slots__ = ("parts",)

    def __init__(self, parts: "list[str | Expression]") -> None:
        self.parts = parts

    def fill(self, values: "Values") -> str:
        parts = [part if isinstance(part, str) else as_text(values[part]) for part in self.parts]
        return joined(parts) if SecretText in map(type, parts) else "".join(parts)


class Expression:
    """One `${...}`. Its path is Text if it nests others, and None if it is malformed."""

    __slots__ = ("is_alone", "origin", "path", "place")

    def __init__(self, path: Path | Text | None, place: str) -> None:
        self.path = path
        self.place = place
        # The expression is all of its string, so its value goes into the result as it is.
        self.is_alone = False
        self.origin = Origin.DEFINITION

    def paths(self) -> list[Path | None]:
        return [self.path, *self.path.reads] if isinstance(self.path, Path) else [None]


Values = Mapping[Expression, Any]


class Template:
    __slots__ = ("_tree", "expressions", "is_empty", "roots")

    def __init__(
        self,
        source: JsonObject,
        on_error: OnError | None = None,
        origins: Mapping[str, Origin] | None = None,
    ) -> None:
        """`origins` is for the keys of `source` that were not written in the run's definition."""
        # Inner expressions come before the ones that hold them.
        self.expressions: list[Expression] = []
        self.is_empty = not source
        self._tree = {}
        for key, value in source.items():
            first = len(self.expressions)
            self._tree[key] = self._parse(value, f".{key}", on_error)
            if origins and key in origins:
                for expression in self.expressions[first:]:
                    expression.origin = origins[key]
        self.roots = tuple({path.root: None for path in self.paths() if path})

    def paths(self) -> list[Path | None]:
        """All that it reads. None stands for a path that is computed or malformed."""
        return [path for expression in self.expressions for path in expression.paths()]

    def fill(self, values: Values) -> JsonObject:
        """Values go in as they are: text that came from data is never expanded."""
        filled: JsonObject = _fill(self._tree, values)
        return filled

    def fill_from(self, document: JsonObject, pace: Pace = UNHURRIED) -> JsonObject:
        """Reads every path in this one document."""
        values: dict[Expression, Any] = {}
        for expression in self.expressions:
            path = expression.path
            if isinstance(path, Text):
                path = parse_path(path.fill(values))
            values[expression] = path and path.read(document, pace)
        return self.fill(values)

    def _parse(self, value: Any, place: str, on_error: OnError | None) -> Any:
        if isinstance(value, dict):
            return {k: self._parse(v, f"{place}.{k}", on_error) for k, v in value.items()}
        if isinstance(value, list):
            return [self._parse(v, f"{place}[{i}]", on_error) for i, v in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value
        parts = self._split(value, place, on_error, depth=1)
        if len(parts) > 1:
            return Text(parts)
        if isinstance(parts[0], Expression):
            parts[0].is_alone = True
        return parts[0]

    def _split(
        self, text: str, place: str, on_error: OnError | None, depth: int
    ) -> list[str | Expression]:
        parts: list[str | Expression] = []
        position = 0
        for start, end in _spans(text):
            if start > position:
                parts.append(text[position:start].replace("$${", "${"))
            position = end
            inner = text[start + 2 : end - 1]
            if not inner.strip():
                parts.append("")
                continue
            path: Path | Text | None = None
            try:
                if "${" not in inner:
                    path = parse_path(inner)
                elif depth < MAX_EXPRESSION_NESTING:
                    path = Text(self._split(inner, place, on_error, depth + 1))
                else:
                    raise UnsupportedPath(f"Expressions nest more than {depth} deep.")
            except InvalidArgument as error:
                if on_error:
                    on_error(place, error)
            parts.append(expression := Expression(path, place))
            self.expressions.append(expression)
        if position < len(text):
            parts.append(text[position:].replace("$${", "${"))
        return parts


def _spans(text: str) -> list[tuple[int, int]]:
    """The outermost expressions: each runs from `${` to its balancing brace."""
    spans = []
    start = depth = 0
    for token in _TOKEN.finditer(text):
        if depth:
            depth += -1 if token[0] == "}" else 1
            if not depth:
                spans.append((start, token.end()))
        elif token[0] == "${":
            start, depth = token.start(), 1
    return spans


def _fill(tree: Any, values: Values) -> Any:
    kind = type(tree)
    if kind is Expression:
        return values[tree]
    if kind is dict:
        filled = {}
        for key, value in tree.items():
            filled[key] = values[value] if type(value) is Expression else _fill(value, values)
        return filled
    if kind is list:
        return [_fill(value, values) for value in tree]
    return tree.fill(values) if kind is Text else tree


def escaped(value: Any) -> Any:
    """Data as a template that fills to just that data."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
