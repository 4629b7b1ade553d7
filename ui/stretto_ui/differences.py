"""What changed between two versions of a definition."""

from collections import Counter
from itertools import groupby
from typing import Literal

from msgspec import Struct

from stretto_model import payloads
from stretto_ui.formats import clipped
from stretto_ui.json_text import indented

# Comparisons of two lines. These take about a second, and find some 2,000 changed lines.
_MOST_STEPS = 3_000_000
_MOST_CHARACTERS = 1_000_000
_CONTEXT_LINES = 3
_CONTEXT_CHARACTERS = 200

Kind = Literal["same", "removed", "added", "gap"]


class Change(Struct):
    kind: Kind
    text: str = ""
    # In a long line that replaces another, the part that differs and what follows it.
    marked: str = ""
    rest: str = ""


def differences(old: bytes, new: bytes) -> list[Change] | None:
    """Gives None if too much differs to match quickly, or to show."""
    before, after = (
        indented(payloads.encode(payloads.decode(each))).split("\n") for each in (old, new)
    )
    if (lines := _aligned(before, after)) is None:
        return None
    runs = [(same, list(run)) for same, run in groupby(lines, lambda line: line.kind == "same")]
    changes: list[Change] = []
    for number, (is_same, run) in enumerate(runs):
        changes += _context(run, number > 0, number < len(runs) - 1) if is_same else _paired(run)
    size = sum(len(each.text) + len(each.marked) for each in changes)
    return changes if size <= _MOST_CHARACTERS else None


def _aligned(before: list[str], after: list[str]) -> list[Change] | None:
    """Myers's method, whose cost follows the number of changes and not their distance."""
    # Each line without a partner takes an edit, and the steps grow with the square of those.
    surplus = Counter(before)
    surplus.subtract(after)
    if sum(map(abs, surplus.values())) ** 2 > 2 * _MOST_STEPS:
        return None
    # For each count of edits, how far into `before` they reach on each diagonal. Numbers in lists
    # spare the garbage collector, whose passes would stall the whole server.
    fronts: list[list[int]] = []
    steps, last, ours, theirs = 0, [0], len(before), len(after)
    while steps < _MOST_STEPS:
        edits, front = len(fronts), list[int]()
        for at, diagonal in enumerate(range(-edits, edits + 1, 2)):
            start = x = last[at] if _adds(last, at) else last[at - 1] + 1
            while x < ours and x - diagonal < theirs and before[x] == after[x - diagonal]:
                x += 1
            if x == ours and x - diagonal == theirs:
                return _lines_along(fronts, at, before, after)
            front.append(x)
            steps += 1 + x - start
        fronts.append(last := front)
    return None


def _adds(front: list[int], at: int) -> bool:
    """Whether this place of the next front is reached by adding a line, and not by removing one."""
    return not at or (at < len(front) and front[at - 1] < front[at])


def _lines_along(
    fronts: list[list[int]], at: int, before: list[str], after: list[str]
) -> list[Change]:
    backwards, end = [], len(before)
    for edits, front in reversed(list(enumerate(fronts))):
        is_added = _adds(front, at)
        at -= not is_added
        x, diagonal = front[at], 2 * at - edits
        backwards += [Change("same", line) for line in reversed(before[x + (not is_added) : end])]
        backwards.append(
            Change("added", after[x - diagonal]) if is_added else Change("removed", before[x])
        )
        end = x
    return [Change("same", line) for line in before[:end]] + backwards[::-1]


def _context(run: list[Change], follows_change: bool, leads_to_change: bool) -> list[Change]:
    head = run[:_CONTEXT_LINES] if follows_change else []
    tail = run[len(head) :][-_CONTEXT_LINES:] if leads_to_change else []
    gap = [Change("gap")] if head and tail and len(run) > 2 * _CONTEXT_LINES else []
    return [Change(x.kind, clipped(x.text, _CONTEXT_CHARACTERS)) for x in (*head, *gap, *tail)]


def _paired(run: list[Change]) -> list[Change]:
    """Cuts from long lines only what a line and its replacement have in common."""
    removed, added = ([each for each in run if each.kind == kind] for kind in ("removed", "added"))
    for old, new in zip(removed, added, strict=False):
        if min(len(old.text), len(new.text)) > 2 * _CONTEXT_CHARACTERS:
            head = _shared(old.text, new.text)
            tail = _shared(old.text[head:][::-1], new.text[head:][::-1])
            for each in (old, new):
                end = len(each.text) - tail
                each.marked = each.text[head:end]
                each.rest = clipped(each.text[end:], _CONTEXT_CHARACTERS)
                each.text = clipped(each.text[:head][::-1], _CONTEXT_CHARACTERS)[::-1]
    return removed + added


def _shared(one: str, other: str) -> int:
    """Counts the characters that they both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
