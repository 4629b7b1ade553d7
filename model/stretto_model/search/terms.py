"""Turns words and JSON values into terms, so that no index needs a field for each JSON key.

    w<word>                 a word, in lower case and without accents
    v<path's hash>s<hex>    text, true or false at a path
    v<path's hash>n<hex>    a number at a path; these sort as their numbers do
    v<path's hash>o         an object at a path, with something in it

No term has ASCII punctuation or capitals, so no index splits or changes one. Changing how terms
are made changes the format of the indexes.
"""

import math
import re
import struct
import sys
import unicodedata
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

from stretto_model.limits import (
    MAX_INDEXED_PATH,
    MAX_INDEXED_TEXT,
    MAX_INDEXED_VALUES,
    MAX_SEARCH_PREFIX_BYTES,
)

# Sorts after whatever a term may continue with.
LAST = "\U0010ffff"

_WORD = re.compile(r"[^\W_]+")
_WORD_LENGTH = 64
_SIGN = 1 << 63
_DOUBLE = struct.Struct(">d")


def words(text: str) -> list[str]:
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in letters if not unicodedata.combining(each))
    return ["w" + word[:_WORD_LENGTH] for word in _WORD.findall(text.casefold())]


@lru_cache(4096)
def at_path(path: str) -> str:
    """Begins every term of the path."""
    return "v" + blake2b(path.encode(), digest_size=8).hexdigest()


def text_term(path: str, text: str) -> str:
    data = text.encode()
    if len(data) > MAX_SEARCH_PREFIX_BYTES:
        data = data[:MAX_SEARCH_PREFIX_BYTES] + blake2b(data, digest_size=16).digest()
    return f"{at_path(path)}s{data.hex()}"


def number_term(path: str, number: float) -> str:
    rest = 0
    if isinstance(number, int) and abs(number) > 2**53:
        # What a double cannot hold follows it, so that 64-bit ids stay apart.
        whole = max(-int(sys.float_info.max), min(number, int(sys.float_info.max)))
        number = float(whole)
        if number > whole:
            number = math.nextafter(number, -math.inf)
        rest = min(whole - int(number), 2**128 - 1)
    # Adding zero makes -0.0 plain zero.
    bits = int.from_bytes(_DOUBLE.pack(number + 0.0))
    bits = 2 * _SIGN - 1 - bits if bits & _SIGN else bits | _SIGN
    return f"{at_path(path)}n{bits:016x}" + (f"{rest:032x}" if rest else "")


def terms_of(texts: Iterable[str], documents: dict[str, Any], hidden: Collection[str]) -> list[str]:
    """`documents` are JSON values by name. Nothing under a `hidden` key is looked at."""
    terms = set(words(" ".join(texts)))
    for name, document in documents.items():
        prose, room, objects = [], MAX_INDEXED_TEXT, set[str]()
        for path, value in islice(_leaves(name, document, hidden, objects), MAX_INDEXED_VALUES):
            if isinstance(value, bool):
                terms.add(text_term(path, "true" if value else "false"))
                continue
            is_text = isinstance(value, str)
            terms.add(text_term(path, value) if is_text else number_term(path, value))
            if room > 0:
                prose.append(text := str(value)[:room])
                room -= len(text)
        terms.update(words(" ".join(prose)))
        terms.update(at_path(path) + "o" for path in objects)
    return list(terms)


def _leaves(
    name: str, document: Any, hidden: Collection[str], objects: set[str]
) -> Iterator[tuple[str, Any]]:
    """The shallowest first, so that one long list does not crowd out the fields beside it.

    The paths of the objects on the way are added to `objects`.
    """
    pending = deque([(name, document)])
    while pending:
        path, parent = pending.popleft()
        children: Iterable[tuple[str, Any]]
        if type(parent) is dict:
            children = ((f"{path}.{k}", child) for k, child in parent.items() if k not in hidden)
        else:
            children = ((path, child) for child in parent)
        for at, child in children:
            if len(at) > MAX_INDEXED_PATH:
                continue
            if type(child) is dict or type(child) is list:
                if type(child) is dict and child and len(objects) < MAX_INDEXED_VALUES:
                    objects.add(at)
                if len(pending) < MAX_INDEXED_VALUES:
                    pending.append((at, child))
            elif child is not None:
                yield at, child
