"""Wall-clock time, as the whole milliseconds that every record uses."""

import time
from collections.abc import Callable

Clock = Callable[[], int]


def now_ms() -> int:
    return time.time_ns() // 1_000_000
