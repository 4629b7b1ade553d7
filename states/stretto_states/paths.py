"""Paths into a state's data (`$`), the context object (`$$`) or a variable (`$name`).

The leading keys are read here, since they follow the language's own grammar for reference paths.
Whatever selects several values is left to the engine's JSONPath.
"""

import re
from typing import Any

from msgspec import Struct

from stretto_model.errors import InvalidArgument
from stretto_model.expressions.path_syntax import parse_query
from stretto_model.expressions.selectors import MISSING, Query, UnsupportedPath, descend
from stretto_model.limits import MAX_JSON_DEPTH
from stretto_states.environment import Env, Reads, all_of, reads_of_context
from stretto_states.failures import RESULT_PATH, RUNTIME, StateFailed, kind_of

Key = str | int

DATA, CONTEXT = "", "$"

_ROOT = re.compile(r"\$(\$|[^\W\d]\w*|)")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_KEY = re.compile(
    rf"\.((?:[^.\[\]*()\\]|\\.)++)(?!\()|\.?\[\s*(?:(-?\d{{1,18}})|({_STRING}))\s*\]", re.DOTALL
)
# Inside a filter: a path that does not start at the item, and a word that is compared as text.
_IN_FILTER = re.compile(
    rf"{_STRING}|=~\s*/(?:[^/\\]|\\.)*/"
    rf"|(?P<path>(?<![\w.])\$\$?\w*(?:\.[\w-]++(?!\()|\[(?:\d+|{_STRING})\])*)"
    r"|(?P<operator>[=!]=\s*)(?!(?:true|false|null)\b)(?P<word>[^\W\d][\w-]*)"
)


class Path(Struct, frozen=True):
    text: str
    # DATA, CONTEXT, or a variable's name.
    root: str
    keys: tuple[Key, ...]
    # What follows the keys. Its filters have `$[n]` in the place of each inner path.
    query: Query | None = None
    inner: tuple["Path", ...] = ()

    @property
    def is_reference(self) -> bool:
        """Whether it names a single place."""
        return self.query is None

    @property
    def reads(self) -> Reads:
        own = Reads(frozenset({self.root} - {DATA}))
        inner = [each.reads for each in self.inner]
        return all_of([reads_of_context(self.keys) if self.root == CONTEXT else own, *inner])

    def evaluate(self, data: Any, env: Env) -> Any:
        if (value := self.find(data, env)) is not MISSING:
            return value
        if self.root not in (DATA, CONTEXT) and self.root not in env.variables:
            raise StateFailed(RUNTIME, f"The variable ${self.root} has not been assigned.")
        raise StateFailed(RUNTIME, f"The path {self.text} finds nothing.")

    def find(self, data: Any, env: Env) -> Any:
        """The value, or MISSING. A path that can select several gives a list, even an empty one."""
        if self.root == DATA:
            value = data
        elif self.root == CONTEXT:
            value = env.context
        elif (value := env.variables.get(self.root, MISSING)) is MISSING:
            return MISSING
        for key in self.keys:
            if type(value) is dict:
                value = value.get(key, MISSING)
            else:
                value = value[key] if _has(value, key) else MISSING
        if self.query is None:
            return value
        inner = [each.find(data, env) for each in self.inner]
        try:
            from_root = {keys: descend(inner, keys) for keys in self.query.from_root}
            found = self.query.find(value, from_root, env.pace)
        except InvalidArgument as error:
            raise StateFailed(RUNTIME, f"The path {self.text} failed: {error}") from None
        # Everything else goes by a value's exact type.
        return list(found) if isinstance(found, list) else found

    def with_value(self, data: Any, value: Any) -> Any:
        """A copy of the data with the value at this place. Missing objects are made on the way."""
        containers = []
        for key in self.keys:
            containers.append(data)
            if _has(data, key):
                data = data[key]
            elif isinstance(data, dict) and isinstance(key, str):
                data = {}
            else:
                raise StateFailed(
                    RESULT_PATH,
                    f"ResultPath {self.text} meets {kind_of(data)} with no place for {key!r}.",
                )
        for container, key in zip(reversed(containers), reversed(self.keys), strict=True):
            copy = container.copy()
            copy[key], value = value, copy
        return value


def _has(value: Any, key: Key) -> bool:
    if isinstance(key, str):
        return isinstance(value, dict) and key in value
    return isinstance(value, list) and -len(value) <= key < len(value)


def parse_path(text: str) -> Path:
    """Raises InvalidArgument, or its subclass UnsupportedPath for one that AWS would run."""
    whole = text.rstrip()
    if not (root := _ROOT.match(whole)):
        raise InvalidArgument(f"{text!r} is not a path. A path begins with $, as in $.order.id.")
    keys: list[Key] = []
    position = root.end()
    while match := _KEY.match(whole, position):
        name, index, quoted = match.groups()
        if quoted:
            # As on AWS, any other backslash between quotes is part of the key.
            keys.append(quoted[1:-1].replace(f"\\{quoted[0]}", quoted[0]))
        else:
            keys.append(int(index) if index else re.sub(r"\\(.)", r"\1", name))
        position = match.end()
    if len(keys) > MAX_JSON_DEPTH:
        raise InvalidArgument(f"The path is deeper than the {MAX_JSON_DEPTH} levels of any data.")
    if position == len(whole):
        return Path(whole, root[1], tuple(keys))
    invalid = InvalidArgument(f"{text!r} is not a valid path from {whole[position:]!r} on.")
    if whole[position] not in ".[" or whole.endswith("."):
        raise invalid
    inner: list[Path] = []

    def as_the_engine_reads(match: re.Match[str]) -> str:
        if match["path"]:
            inner.append(parse_path(match["path"]))
            return f"$[{len(inner) - 1}]"
        return f"{match['operator']}'{match['word']}'" if match["word"] else match[0]

    try:
        query = parse_query("$" + _IN_FILTER.sub(as_the_engine_reads, whole[position:]))
    except UnsupportedPath:
        raise
    except InvalidArgument:
        raise invalid from None
    return Path(whole, root[1], tuple(keys), query, tuple(inner))
