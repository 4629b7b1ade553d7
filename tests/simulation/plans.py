"""A task's input says what its workers do, so the oracle can tell from a definition alone."""

import json
from enum import StrEnum
from hashlib import blake2b

# Task types. Workers for LATER come only once the faults have stopped.
STREAMED, POLLED, LATER = "streamed", "polled", "later"


class Act(StrEnum):
    COMPLETE = "complete"
    # Sends heartbeats for longer than its response timeout, then completes.
    LINGER = "linger"
    # Asks to be called back, then completes.
    HAND_BACK = "hand back"
    FAIL = "fail"
    REFUSE = "refuse"
    GO_SILENT = "go silent"


def act_of(input, attempt):
    """The last act repeats."""
    return Act(input["plan"][min(attempt, len(input["plan"]) - 1)])


def output_of(input):
    """Depends on all of the input, so one wrong value spoils everything after it."""
    digest = blake2b(json.dumps(input, sort_keys=True).encode(), digest_size=6).hexdigest()
    return {"value": digest, "bulk": digest * (input.get("bulk", 0) // len(digest))}
