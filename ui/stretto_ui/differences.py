"""What changed between two versions of a definition."""

from difflib import SequenceMatcher

from msgspec import Struct

from stretto_model import payloads
from stretto_ui.json_text import indented

MAX_LINES = 2_000
_CONTEXT = 3


class Change(Struct):
    # One of: same, removed, added, gap.
    kind: str
    text: str = ""


def differences(old: bytes, new: bytes) -> list[Change] | None:
    """None if they differ over too long a stretch, which could take minutes to match."""
    before, after = (
        indented(payloads.encode(payloads.decode(each))).split("\n") for each in (old, new)
    )
    if before == after:
        return []
    head = max(_shared(before, after) - _CONTEXT, 0)
    before, after = before[head:], after[head:]
    tail = max(_shared(before[::-1], after[::-1]) - _CONTEXT, 0)
    before, after = before[: len(before) - tail], after[: len(after) - tail]
    if max(len(before), len(after)) > MAX_LINES:
        return None
    changes = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        changes.append(Change("gap"))
        for tag, start, end, new_start, new_end in group:
            changes += [
                Change("same" if tag == "equal" else "removed", x) for x in before[start:end]
            ]
            changes += [Change("added", x) for x in after[new_start:new_end] if tag != "equal"]
    return changes[1:]


def _shared(one: list[str], other: list[str]) -> int:
    """How many lines they both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
