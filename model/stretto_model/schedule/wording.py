"""A schedule's times as people write and read them."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, tzinfo
from typing import Protocol

from stretto_model.errors import InvalidArgument
from stretto_model.schedule.timing import UNITS_MS
from stretto_model.schedule.zones import zone_named


class _InZone(Protocol):
    @property
    def zone(self) -> str: ...


def zone_of(crons: Sequence[_InZone]) -> tzinfo:
    """Gives the zone in which a schedule's times are shown and read."""
    return zone_named(crons[0].zone) if crons else UTC


def parse_time(what: str, text: str, zone: tzinfo) -> datetime:
    """Reads a time in the zone, unless it has an offset of its own."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidArgument(
            f"{what} takes a time such as 2027-03-01, 2027-03-01T09:30 or 2027-03-01T09:30Z."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or zone)


def parse_end(what: str, text: str, zone: tzinfo) -> datetime:
    """Reads the end of a range. A date alone includes the whole of that day."""
    moment = parse_time(what, text, zone)
    is_date = len(text) <= len("2027-03-01")
    return datetime.combine(moment, time(23, 59, 59, 999_000), zone) if is_date else moment


def time_text(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%a %Y-%m-%d %H:%M:%S %Z}"


def duration_text(ms: int) -> str:
    """Writes a duration exactly, in the largest unit that divides it."""
    whole = (f"{ms // size}{unit}" for unit, size in UNITS_MS.items() if not ms % size)
    return next(whole, f"{ms / 1000}s")
