"""A run's notes: the indexes and counts that let a step avoid reading its other tasks.

They are stored by position, like records: add a field only at the end, and with a default.
"""

from msgspec import Struct

from stretto_model.keys import Place


class FanOut(Struct, array_like=True):
    """What a dynamic fork expands to."""

    size: int
    # Children are named by this and their position. Empty when they bring their own names.
    prefix: str
    # The first few, for describing it.
    task_types: list[str]


class Tally(Struct, array_like=True):
    """How far the tasks that one join waits for have come. It may precede the join's row."""

    # Final outcomes of any kind; the next three count some of them again.
    finished: int = 0
    with_errors: int = 0
    failed: int = 0
    canceled: int = 0
    first_failure: str = ""
    # For a dynamic fork: the children scheduled so far, and the key of the latest retry.
    created: int = 0
    last_retry: str = ""


def fan_out_note(fork: Place) -> str:
    return f"fan:{fork}"


def chunk_note(fork: Place, number: int) -> str:
    """Children that are still to be scheduled."""
    return f"chunk:{fork}:{number}"


def tally_note(join: Place) -> str:
    return f"tally:{join}"


def latest_note(place: Place) -> str:
    """The key of the newest attempt. Written only when that is not the first."""
    return f"latest:{place}"


def ref_note(ref: str) -> str:
    """The place of a ref that the blueprint does not give."""
    return f"ref:{ref}"


def prefix_note(prefix: str) -> str:
    """The place of the fork whose children have this prefix."""
    return f"prefix:{prefix}"
