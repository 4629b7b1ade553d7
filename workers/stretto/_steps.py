"""What a workflow may call besides tasks. The compiler turns each into operators.

The bodies here run only when a workflow is called as plain Python, one branch after another.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar, overload

from stretto_model.errors import StrettoError

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")
T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Fork(Generic[T]):
    branch: Callable[[], T]


def fork(branch: Callable[[], A], /) -> Fork[A]:
    """A branch of `all_of`: a lambda, or a function defined inside the workflow."""
    return Fork(branch)


@overload
def all_of(a: Fork[A], b: Fork[B], /) -> tuple[A, B]: ...
@overload
def all_of(a: Fork[A], b: Fork[B], c: Fork[C], /) -> tuple[A, B, C]: ...
@overload
def all_of(a: Fork[A], b: Fork[B], c: Fork[C], d: Fork[D], /) -> tuple[A, B, C, D]: ...
@overload
def all_of(
    a: Fork[A], b: Fork[B], c: Fork[C], d: Fork[D], e: Fork[E], /
) -> tuple[A, B, C, D, E]: ...
@overload
def all_of(
    a: Fork[A], b: Fork[B], c: Fork[C], d: Fork[D], e: Fork[E], f: Fork[F], /
) -> tuple[A, B, C, D, E, F]: ...
@overload
def all_of(*forks: Fork[A]) -> tuple[A, ...]: ...
def all_of(*forks: Fork[Any]) -> tuple[Any, ...]:
    """Runs the branches side by side, waits for all, and gives their results in order."""
    return tuple(_each(each.branch for each in forks))


@overload
def parallel_map(call: Callable[[A], Coroutine[Any, Any, B]], items: Iterable[A], /) -> list[B]: ...
@overload
def parallel_map(call: Callable[[A], B], items: Iterable[A], /) -> list[B]: ...
def parallel_map(call: Callable[[A], Any], items: Iterable[A], /) -> list[Any]:
    """Runs a task or a workflow for every item side by side, and gives the results in order."""

    def one(item: A) -> Any:
        result = call(item)
        return awaited(result) if isinstance(result, Coroutine) else result

    return _each(partial(one, item) for item in items)


def awaited(call: Coroutine[Any, Any, A], /) -> A:
    """The result of an `async` task, as in `awaited(get_movie(7))`."""
    return asyncio.run(call)


def sleep(duration: int | timedelta, /) -> None:
    """Waits for whole seconds. No worker or thread is held meanwhile."""
    time.sleep(duration.total_seconds() if isinstance(duration, timedelta) else duration)


@overload
def wait_for_signal(name: str, /) -> None: ...
@overload
def wait_for_signal(name: str, kind: type[A], /) -> A: ...
@overload
def wait_for_signal(name: str, kind: type[A], /, *, timeout: int | timedelta) -> A | None: ...
def wait_for_signal(name: str, kind: object = None, /, *, timeout: object = None) -> object:
    """Waits for `run.signal(value, ref=name)` and gives the value, or None after the timeout."""
    raise StrettoError(
        f"Only a run can get the signal {name!r}. Start the workflow with a client, "
        "or give the signal to a stretto.testing.Rehearsal."
    )


def _each(calls: Iterable[Callable[[], A]]) -> list[A]:
    """As in a run that catches it, a failure is raised only once all have ended."""
    results, failures = [], []
    for call in calls:
        try:
            results.append(call())
        except Exception as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return results
