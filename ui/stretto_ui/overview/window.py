"""The stretch of time that the overview covers."""

from msgspec import Struct

from stretto_model.errors import InvalidArgument
from stretto_ui.overview.searches import during
from stretto_ui.run_search import PERIODS

LABELS = {"15m": "15 min", "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days"}
_STEPS = {"15m": 30, "1h": 30, "24h": 24, "7d": 28, "30d": 30}


class Window(Struct):
    """A period in equal steps. The present lies in the last step."""

    period: str
    since: int
    until: int
    step: int

    @property
    def steps(self) -> range:
        return range(self.since, self.until, self.step)

    def holds(self, field: str) -> str:
        return during(field, self.since, self.until)


def window_of(period: str, now: int) -> Window:
    if period not in _STEPS:
        raise InvalidArgument(f"{period[:50]!r} is not one of: {', '.join(_STEPS)}.")
    _, length = PERIODS[period]
    step = length // _STEPS[period]
    # Whole steps cover the period, so there is one more than it holds.
    present = now - now % step
    return Window(period, present - length, present + step, step)
