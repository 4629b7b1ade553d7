"""Runs jq, without the builtins that reach outside the data."""

import re
from functools import lru_cache
from typing import Any

import jq

from stretto_sandbox.scripts import Script, ScriptFailed
from stretto_sandbox.values import check_size

MAX_CACHED_LENGTH = 20_000

_REFUSED = {
    name: reason
    for reason, names in {
        "a script cannot read the environment": "env ENV",
        "a script cannot read files": (
            "import include modulemeta get_search_list get_prog_origin get_jq_origin __loc__"
        ),
        "a script has no input but `.`": "input inputs input_filename input_line_number",
        "a script has no output but its results": "debug stderr",
        "a script cannot stop its process; use `error` or `empty`": "halt halt_error",
    }.items()
    for name in names.split()
}
_MARK = "__refused"
_REFUSED_WORD = re.compile(rf"\b({'|'.join(_REFUSED)})\b", re.ASCII)
_REFUSED_USE = re.compile(rf"error: (\$?({'|'.join(_REFUSED)})){_MARK}(?:/\d+)? is not defined")
_DIRECTIVE = re.compile(r'(?:^|;)[ \t]*((import|include))\s*"', re.MULTILINE)

# Conductor's jq is close to 1.5, in which these two pass over whatever is not text.
_AS_IN_CONDUCTOR = "".join(
    f"def _{name}($part): {name}($part);"
    f'def {name}($part): if [., $part] | all(type == "string") then _{name}($part) else . end;'
    for name in ("ltrimstr", "rtrimstr")
)
_DROPPED_SINCE = {"leaf_paths": "paths(scalars)", "recurse_down": "recurse"}


def parse(source: str) -> None:
    _compile(source)


def run(script: Script) -> bytes:
    compile_ = _compile_once if len(script.source) <= MAX_CACHED_LENGTH else _compile
    program = compile_(script.source)
    results = bytearray()
    try:
        for text in program.input_text(script.data.decode()):
            results += b"," + text.encode()
            check_size(len(results))
    except (ValueError, ScriptFailed) as error:
        # A program that stopped halfway holds on to its data.
        _compile_once.cache_clear()
        raise ScriptFailed(str(error) or "The jq program raised an empty error.") from None
    return b"[" + results[1:] + b"]"


def _compile(source: str) -> Any:
    if "\0" in source:
        raise ScriptFailed(r"The jq program holds a NUL character. Write it as \u0000.")
    for name, body in _DROPPED_SINCE.items():
        if name in source:
            source = f"def {name}: {body}; {source}"
    try:
        # With the refused words renamed, a field, a string or the program's own definition still
        # compiles, and only a real use does not. So jq's parser decides, not a pattern of ours.
        jq.compile(_REFUSED_WORD.sub(rf"\1{_MARK}", source))
        # Results leave as text, since the binding would round integers to doubles. It takes two
        # line breaks to end a last comment that has a backslash at its end.
        return jq.compile(f"{_AS_IN_CONDUCTOR}({source}\n\n) | tojson")
    except ValueError as error:
        if use := _REFUSED_USE.search(str(error)) or _DIRECTIVE.search(source):
            raise ScriptFailed(f"jq's `{use[1]}` is not available: {_REFUSED[use[2]]}.") from None
        raise ScriptFailed(str(error).replace(_MARK, "")) from None


_compile_once = lru_cache(maxsize=128)(_compile)
