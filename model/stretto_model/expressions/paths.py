"""The JSONPath inside `${...}`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from stretto_model.errors import InvalidArgument
from stretto_model.expressions.functions import Call
from stretto_model.expressions.pacing import UNHURRIED, Pace
from stretto_model.expressions.path_syntax import parse_query
from stretto_model.expressions.selectors import (
    MISSING,
    Filter,
    Key,
    Keys,
    Query,
    UnsupportedPath,
    descend,
)
from stretto_model.limits import MAX_EXPRESSION_LENGTH

__all__ = ["Beyond", "Key", "Path", "UnsupportedPath", "parse_path", "walk"]


class Beyond(Struct):
    """Where a walk through a payload with blob refs met a stub, and the keys that were left."""

    stub: Raw
    keys: Keys


def walk(value: Any, keys: Keys) -> Any:
    for key in (left := iter(keys)):
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and type(key) is int and -len(value) <= key < len(value):
            value = value[key]
        else:
            return Beyond(value, (key, *left)) if type(value) is Raw else None
    return value


class Path(Struct, frozen=True):
    """Split so that the leading keys tell what to read, and the usual path is a plain walk."""

    root: str
    keys: Keys
    query: Query | None = None
    # What the `$` in its filters and arguments name. These have only keys.
    reads: "tuple[Path, ...]" = ()

    @property
    def all_keys(self) -> Keys:
        return (self.root, *self.keys)

    @property
    def tells_null_from_missing(self) -> bool:
        first = self.query and self.query.steps[0]
        return isinstance(first, Filter) or (isinstance(first, Call) and first.name != "length")

    def finish(self, value: Any, from_root: Mapping[Keys, Any], pace: Pace) -> Any:
        """Applies what follows the keys to the value that they lead to, which may be MISSING."""
        if self.query is not None:
            first = self.query.steps[0]
            is_alone = isinstance(first, Call) and first.is_alone
            value = self.query.find(None if is_alone else value, from_root, pace)
        return None if value is MISSING else value

    def read(self, document: Any, pace: Pace = UNHURRIED) -> Any:
        from_root = {path.all_keys: descend(document, path.all_keys) for path in self.reads}
        return self.finish(descend(document, self.all_keys), from_root, pace)


def parse_path(text: str) -> Path:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise UnsupportedPath(f"An expression is longer than {MAX_EXPRESSION_LENGTH:,} characters.")
    return _parse(text)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Path:
    path = text.strip()
    try:
        query = parse_query(path if path.startswith(("$.", "$[", "@.", "@[")) else f"$.{path}")
    except InvalidArgument as error:
        raise type(error)(f"${{{text}}}: {error}") from None
    keys, rest = query.split()
    reads = tuple(_plain(text, each) for each in query.from_root)
    if reads and isinstance(first := query.steps[0], Call):
        keys = reads[0].all_keys
        rest = Query((replace(first, is_alone=True), *query.steps[1:]))
    start = _plain(text, keys)
    return Path(start.root, start.keys, rest if rest.steps else None, reads)


def _plain(text: str, keys: Keys) -> Path:
    if not keys or not isinstance(keys[0], str):
        raise UnsupportedPath(
            f"${{{text}}} must begin with `workflow` or a task reference name, and so must "
            "what follows any `$.` in it."
        )
    return Path(keys[0], keys[1:])
