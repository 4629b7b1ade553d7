"""Evaluates long paths in threads, which keep giving way to the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any
from weakref import WeakValueDictionary

from stretto_model.expressions.pacing import Pace, TooLong
from stretto_model.run.steps import ThreadAnswer

_THREADS = ThreadPoolExecutor(4, "paths")
# Left to itself, a thread keeps Python's lock for 5 ms after each of the loop's system calls.
_STEPS_BETWEEN_RESTS = 1_000
_REST_SECONDS = 0.00001


class LongPaths:
    def __init__(self) -> None:
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    async def run(self, owner: str, work: Callable[[Pace], Any]) -> ThreadAnswer:
        """An owner gets one thread at a time, so that its paths do not hold up another's."""
        abandoned = Event()
        async with self._turns.setdefault(owner, asyncio.Lock()):
            try:
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(_THREADS, _do, work, abandoned)
            finally:
                abandoned.set()


def _do(work: Callable[[Pace], Any], abandoned: Event) -> ThreadAnswer:
    def rest() -> None:
        if abandoned.is_set():
            raise TooLong
        time.sleep(_REST_SECONDS)

    began, answer = time.thread_time(), ThreadAnswer()
    try:
        answer.value = work(Pace(_STEPS_BETWEEN_RESTS, rest))
    except Exception as error:
        answer.error = error
    answer.cpu_ms = int((time.thread_time() - began) * 1000)
    return answer
