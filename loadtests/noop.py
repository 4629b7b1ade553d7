"""The task that every system's worker runs."""

import time
from typing import Any

Json = dict[str, Any]


def run_noop(i: int, text: str) -> Json:
    # The monotonic clock is the same in every process, so the driver can compare it with its own.
    return {"started": time.monotonic(), "next": i + 1, "text": text}
