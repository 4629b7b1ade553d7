"""Wall-clock time, as the whole milliseconds that every record uses."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def epoch_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def datetime_at(ms: int) -> datetime:
    """In UTC, and exact where a float of seconds would round."""
    return _EPOCH + ms * _MILLISECOND
