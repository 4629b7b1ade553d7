"""What the engine asks of its backends.

Calls take lists, because one round trip per task is too slow. When a backend does not answer,
an adapter raises `Unavailable`, and a write may still take effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

from stretto_storage.ports.catalog import Catalog, Shelf
from stretto_storage.ports.queues import Attendee, Bus, Lease, Presence, SignalQueue, TaskQueues
from stretto_storage.ports.runs import Claim, OpenRun, RunStore
from stretto_storage.ports.search import SearchIndex

__all__ = [
    "Attendee",
    "Backends",
    "Bus",
    "Catalog",
    "Claim",
    "Lease",
    "OpenRun",
    "Presence",
    "RunStore",
    "SearchIndex",
    "Shelf",
    "SignalQueue",
    "TaskQueues",
]


@dataclass(frozen=True)
class Backends:
    catalog: Catalog
    runs: RunStore
    signals: SignalQueue
    tasks: TaskQueues
    bus: Bus
    # Why they cannot be used just now, or nothing. It does no I/O.
    problem: Callable[[], str] = str
    search: SearchIndex | None = None
    # How many of the change log's records each consumer has yet to apply, where that is at hand.
    lags: Callable[[], dict[str, int]] = dict
