"""Runs JavaScript, each script in an engine of its own."""

import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import msgspec
import quickjs

from stretto_sandbox.confinement import MIB
from stretto_sandbox.scripts import Script, ScriptFailed
from stretto_sandbox.values import check_size, may_hold_long_integers

STACK_MIB = 4

# Read now: a confined process can open no file.
_RUNNER = files(__package__).joinpath("runner.js").read_text("utf-8")
_JAVA_METHODS = files(__package__).joinpath("java_methods.js").read_text("utf-8")

_JAVA_NAMES = "|".join(sorted(set(re.findall(r"^    (\w+)\(.*\) \{", _JAVA_METHODS, re.MULTILINE))))
_JAVA_CALL = re.compile(rf"(?<!\bObject)\.\s*({_JAVA_NAMES})\s*\(")
_JAVA_NAME_AS_KEY = re.compile(rf"\b({_JAVA_NAMES})\b(?!\s*\()")
# JSON.stringify escapes a surrogate only when it stands alone.
_LONE_SURROGATE = re.compile(r"(\\\\)|\\u[dD][89a-fA-F]..")
_LINE = re.compile(r"<input>:(\d+)")
_HOST_NAME = re.compile(
    r"ReferenceError: (process|require|load|console|print|fetch|std|os|java|Java|Packages) is not"
)


class Realm:
    """Good for one script."""

    def __init__(
        self, memory_bytes: int, report_missing: Callable[[list[str], bool], None]
    ) -> None:
        self._context = quickjs.Context()
        self._context.set_memory_limit(memory_bytes)
        self._context.set_max_stack_size(STACK_MIB * MIB)
        self._context.add_callable(
            "reportMissing", lambda path, whole: report_missing(_decode(path), whole)
        )
        self._runner = self._context.eval(_RUNNER)

    def parse(self, source: str) -> None:
        self._call({"source": source, "parseOnly": True}, "null", None)

    def run(self, script: Script) -> bytes:
        called = set(_JAVA_CALL.findall(script.source))
        job = {
            "source": script.source,
            "partial": script.partial,
            "longIntegers": may_hold_long_integers(script.data),
            "methods": list(called),
            "onlyMethods": list(called and called - set(_JAVA_NAME_AS_KEY.findall(script.source))),
        }
        java_methods = self._context.eval(_JAVA_METHODS) if called else None
        value = self._call(job, script.data.decode(errors="replace"), java_methods)
        check_size(len(value))
        return _well_formed(value).encode()

    def _call(self, job: dict[str, Any], data: str, java_methods: Any) -> str:
        # Everything crosses as JSON, since the binding cuts a string at its first NUL.
        try:
            answer: str = self._runner(msgspec.json.encode(job).decode(), data, java_methods)
        except quickjs.JSException:
            # The runner catches all that a script throws, unless it lacks the memory to.
            raise MemoryError from None
        if answer.startswith("!"):
            raise ScriptFailed(_explain(*_decode("[" + answer[1:] + "]")))
        return answer


def _explain(thrown: str, stack: str) -> str:
    if thrown.startswith(("InternalError: out of memory", "InternalError: string too long")):
        raise MemoryError
    if re.match(r"RangeError: Maximum call stack|\w+Error: stack overflow", thrown):
        return (
            f"The script went past the stack limit of {STACK_MIB} MiB. "
            "Look for a recursion that never ends, or a value nested too deeply."
        )
    if line := _LINE.search(stack):
        thrown += f" (line {line[1]})"
    if _HOST_NAME.match(thrown):
        return f"{thrown}. A script has only `$`: no environment, files, network, console or Java."
    if thrown.startswith("TypeError") and "bigint" in thrown.lower():
        return (
            f"{thrown}. An integer beyond 2^53 is a BigInt, which keeps it exact. "
            "Round it with Number(x), or calculate with BigInts such as 1000n."
        )
    return thrown


def _decode(text: str) -> Any:
    return msgspec.json.decode(_well_formed(text))


def _well_formed(text: str) -> str:
    return _LONE_SURROGATE.sub(lambda match: match[1] or "\ufffd", text) if "\\u" in text else text
