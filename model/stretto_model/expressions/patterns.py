"""Java's regular expressions, for JSONPath's `=~`, translated for a matcher that can be timed."""

import re
import time
from contextlib import suppress

import regex

from stretto_model.errors import LimitExceeded
from stretto_model.expressions.selectors import Search, UnsupportedPath
from stretto_model.limits import MAX_PATTERN_SECONDS, MAX_PATTERN_SIZE, MAX_PATTERN_SUBJECT

_TOKEN = re.compile(
    r"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
    | \\(?P<sign>[pP])(?P<property>\{[^}]*\}|.)
    | \\k<(?P<group>\w+)>
    | \\(?:x\{(?P<code>[0-9a-fA-F]{1,6})\}|0(?P<octal>[0-3]?[0-7]{1,2})|c(?P<control>.))
    | \(\?(?P<on>[dimsuxU]*)(?:-(?P<off>[dimsuxU]*))?(?P<scope>[:)])
    | \{(?P<least>\d+)(?:,\d*)?\}
    | \(\?(?:<?[=!]|>|<\w+>) | \(\?|\(\* | \[\^?\]? | &&
    | \\N\{[^}]*\} | \\u.{4} | \\x.. | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_LINE_ENDS = r"\n\r\x85\u2028\u2029"
_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "ASCII": r"\x00-\x7f",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "Punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "Graph": r"\x21-\x7e",
    "Print": r"\x20-\x7e",
    "Blank": r"\x20\t",
    "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9a-fA-F",
    "Space": r"\x20\t-\r",
}
_ASCII_CLASSES = {"d": _POSIX["Digit"], "s": _POSIX["Space"], "w": "a-zA-Z0-9_"}
_CLASSES = {"h": r"\t\p{Zs}\u180e", "v": rf"\x0b\f{_LINE_ENDS}"}
# Compiling these takes time that grows with the square of their repeats.
_SIZE_OF_AN_EMPTY_GROUP = 10
_SHORT_SECONDS = 0.003
_STEPS_IN_A_SECOND = 2_000_000
_SHARED_ESCAPES = frozenset("aAbBdDfGnNrRsStuwWxX")


class Pattern:
    def __init__(self, source: str, flags: str) -> None:
        """Raises UnsupportedPath, since Java may accept what the matcher does not."""
        try:
            self._compiled = regex.compile(_Translation(flags).of(source), regex.VERSION1)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise UnsupportedPath(
                f"The regular expression /{source}/ cannot be used: {cause}."
            ) from None

    def matches(self, text: str, search: Search) -> bool:
        """Whether all of the text does."""
        # The matcher looks at the time only between its steps, and one step may read all the text.
        if len(text) > MAX_PATTERN_SUBJECT:
            raise LimitExceeded(
                f"A regular expression met a text of more than {MAX_PATTERN_SUBJECT:,} "
                "characters. Filter in a task instead."
            )
        left = MAX_PATTERN_SECONDS - search.pattern_seconds
        # A short match keeps Python's lock, since a thread may wait long to get that back.
        found, seconds = self._try(text, min(left, _SHORT_SECONDS), lets_others_run=False)
        # The matcher counts the CPU of all threads, so it may give up before it has had its time.
        for allowed in (left, 4 * left):
            if found is None and seconds < 0.9 * left:
                search.pace.give_way()
                found, seconds = self._try(text, allowed, lets_others_run=True)
        if found is None:
            raise LimitExceeded(
                f"A path's regular expressions took more than {MAX_PATTERN_SECONDS} s. Avoid "
                "repeating a group that itself repeats, or filter in a task."
            )
        search.pattern_seconds += seconds
        search.pace.spend(int(seconds * _STEPS_IN_A_SECOND))
        return found

    def _try(self, text: str, limit: float, *, lets_others_run: bool) -> tuple[bool | None, float]:
        """Whether it matches, or None if the time ran out; and the seconds that it took."""
        began, found = time.thread_time(), None
        if limit > 0:
            with suppress(TimeoutError, MemoryError):
                match = self._compiled.fullmatch(text, timeout=limit, concurrent=lets_others_run)
                found = match is not None
        return found, time.thread_time() - began


class _Translation:
    """Flags are applied here, piece by piece, because Java's differ from the matcher's."""

    def __init__(self, flags: str) -> None:
        self._flags = set(flags)
        # For each open group, the flags outside it and the size of what came before it.
        self._groups: list[tuple[set[str], int]] = []
        self._size = self._last_size = 0
        self._class: list[str] = []
        self._class_depth = 0

    def of(self, source: str) -> str:
        pieces, position = [], 0
        while token := _TOKEN.match(source, position):
            position = token.end()
            if "x" in self._flags and token[0] == "#":
                position = (source + "\n").index("\n", position)
            elif not ("x" in self._flags and token[0].isspace()):
                in_class = self._class_depth or token[0].startswith("[")
                pieces.append(self._in_class(token) if in_class else self._outside_class(token))
        if self._class_depth:
            raise ValueError("a [ is not closed")
        return "".join(pieces)

    def _in_class(self, token: re.Match[str]) -> str:
        text = token[0]
        if text.startswith("["):
            self._class_depth += 1
            text = text.replace("]", r"\]")
        elif text == "]":
            self._class_depth -= 1
        elif text.startswith("\\"):
            text = self._escape(token)
        elif text == "-":
            text = r"\-" if self._class[-1] == "-" else text
        elif text != "&&":
            text = "".join(each if each == "-" else _literal(each) for each in text)
        self._class.append(text)
        if self._class_depth:
            return ""
        whole, self._class = "".join(self._class), []
        return self._atom(whole)

    def _outside_class(self, token: re.Match[str]) -> str:
        text = token[0]
        if token["least"]:
            # The matcher writes a counted repeat out in full.
            self._grow(self._last_size * int(token["least"]))
            self._last_size *= int(token["least"]) + 1
        elif text in ("(?", "(*", "{"):
            raise ValueError(f"Java has nothing that begins with this {text}")
        elif text.startswith("("):
            if token["scope"] != ")":
                self._groups.append((self._flags, self._size))
            if token["scope"]:
                self._flags = (self._flags | set(token["on"])) - set(token["off"] or "")
                return "(?:" if token["scope"] == ":" else ""
        elif text == ")" and self._groups:
            self._flags, before = self._groups.pop()
            self._grow(1 if self._size > before else _SIZE_OF_AN_EMPTY_GROUP)
            self._last_size = self._size - before
        elif text == "|":
            self._grow(1)
        elif text in ("+", "*", "?"):
            self._grow(self._last_size if text == "+" else 0)
        elif text in (".", "^", "$", r"\Z", r"\z"):
            return self._atom(self._of_lines(text))
        elif token["quoted"] is not None:
            return "".join(self._atom(_literal(each)) for each in token["quoted"])
        else:
            return self._atom(self._escape(token) if text.startswith("\\") else _literal(text))
        return text

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_PATTERN_SIZE:
            raise ValueError(f"its repeats come to more than {MAX_PATTERN_SIZE:,} characters")

    def _atom(self, text: str) -> str:
        self._grow(1)
        self._last_size = 1
        if "i" not in self._flags:
            return text
        if self._flags & set("uU") or (text.isascii() and not text.startswith("[")):
            return f"(?i-f:{text})"
        # Java ignores the case of letters beyond ASCII only if it is told to.
        return rf"(?(?=[\x00-\x7f])(?i-f:{text})|{text})"

    def _of_lines(self, text: str) -> str:
        ends = r"\n" if "d" in self._flags else _LINE_ENDS
        if text == ".":
            return "(?s:.)" if "s" in self._flags else f"[^{ends}]"
        if text == "^":
            return rf"(?:(?<![^{ends}])(?!\Z))" if "m" in self._flags else r"\A"
        if text == "$" and "m" in self._flags:
            return f"(?![^{ends}])"
        return r"\Z" if text == r"\z" else rf"(?=(?:\r\n|[{ends}])?\Z)"

    def _escape(self, token: re.Match[str]) -> str:
        if token["quoted"] is not None:
            return _literal(token["quoted"])
        if token["group"]:
            return f"(?P={token['group']})"
        if token["code"] or token["octal"]:
            return _literal(chr(int(token["code"] or token["octal"], 16 if token["code"] else 8)))
        if token["control"]:
            return _literal(chr(ord(token["control"]) ^ 64))
        if token["property"]:
            name = token["property"].strip("{}")
            if name in _POSIX and "U" not in self._flags:
                return _class_of(_POSIX[name], is_negated=token["sign"] == "P")
            return rf"\{token['sign']}{{{name.removeprefix('java')}}}"
        letter = token[0][1:2]
        classes = _CLASSES if "U" in self._flags else _CLASSES | _ASCII_CLASSES
        if letter.lower() in classes:
            return _class_of(classes[letter.lower()], is_negated=letter.isupper())
        if letter in ("b", "B") and "U" not in self._flags:
            return f"(?a:{token[0]})"
        if letter == "e":
            return r"\x1b"
        if not letter or (letter.isascii() and letter.isalpha() and letter not in _SHARED_ESCAPES):
            raise ValueError(f"Java has no {token[0]}")
        return token[0] if letter.isascii() and letter.isalnum() else _literal(letter)


def _class_of(members: str, *, is_negated: bool) -> str:
    return f"[{'^' * is_negated}{members}]"


def _literal(text: str) -> str:
    return "".join(f"\\x{ord(each):02x}" if each.isascii() else each for each in text)
