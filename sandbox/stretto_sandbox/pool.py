"""The pool of child processes, which grows with demand and shrinks to nothing."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from typing import Any, Self

from stretto_sandbox import wire
from stretto_sandbox.process import ScriptProcess
from stretto_sandbox.scripts import Language, Script, ScriptResult
from stretto_sandbox.turns import Turns


class Sandbox:
    """Runs untrusted scripts. Whatever a script does, the caller gets a result.

    `run` and `check` raise OSError only when no process can be started, or the sandbox is closed.
    """

    def __init__(
        self,
        processes: int = 8,
        seconds: float = 4,
        memory_mib: int = 512,
        idle_seconds: float = 60,
    ) -> None:
        if processes < 2:
            raise ValueError("Allow at least 2 processes, so that one script cannot stall all.")
        if seconds <= 0 or memory_mib < 16:
            raise ValueError("Allow a script more than 0 seconds and at least 16 MiB.")
        self._seconds = seconds
        self._memory_mib = memory_mib
        self._idle_seconds = idle_seconds
        self._turns = Turns(processes)
        self._starting = 0
        self._busy: set[ScriptProcess] = set()
        self._idle: dict[ScriptProcess, asyncio.TimerHandle] = {}
        self._waiting: deque[asyncio.Future[ScriptProcess]] = deque()
        self._chores: set[asyncio.Task[Any]] = set()
        self._closed = False
        self._none_busy = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        while waiter := self._next_waiter():
            waiter.set_exception(_closed())
        for process in list(self._idle):
            self._retire(process)
        for process in self._busy:
            process.kill()
        if self._busy:
            await self._none_busy.wait()
        while self._chores:
            await asyncio.wait(self._chores)

    async def run(self, script: Script, owner: str = "") -> ScriptResult:
        """Owners are served in turn, and none gets more than half of the processes."""
        if script.partial and script.language != "javascript":
            raise ValueError("Only JavaScript can run on partial data. Supply all of it.")
        return await self._do(wire.Job(script), owner)

    async def check(self, language: Language, source: str, owner: str = "") -> str:
        """Says why the source does not parse, or "". Nothing of it runs."""
        job = wire.Job(Script(language, source, b"null"), parse_only=True)
        return (await self._do(job, owner)).error

    async def _do(self, job: wire.Job, owner: str) -> ScriptResult:
        async with self._turns.place(owner):
            try:
                message = wire.frame(job)
            except UnicodeError:
                return ScriptResult(error="The script holds half a surrogate pair. Escape it.")
            while True:
                process = await self._take()
                try:
                    result = await process.ask(message)
                finally:
                    self._put(process)
                if self._closed:
                    raise _closed()
                if result:
                    return result

    async def _take(self) -> ScriptProcess:
        if self._closed:
            raise _closed()
        if self._idle:
            # The most recently used, so that the others can retire.
            process, retirement = self._idle.popitem()
            retirement.cancel()
            self._busy.add(process)
            return process
        waiter: asyncio.Future[ScriptProcess] = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        self._grow()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled() and not waiter.exception():
                self._put(waiter.result())
            raise

    def _put(self, process: ScriptProcess) -> None:
        self._busy.discard(process)
        if self._closed and not self._busy:
            self._none_busy.set()
        if self._closed or not process.alive:
            self._in_background(process.reap())
            self._grow()
        elif waiter := self._next_waiter():
            self._busy.add(process)
            waiter.set_result(process)
        else:
            loop = asyncio.get_running_loop()
            self._idle[process] = loop.call_later(self._idle_seconds, self._retire, process)

    def _grow(self) -> None:
        # A waiter takes whichever process is ready first, not the one started on its account.
        while self._starting < sum(not waiter.done() for waiter in self._waiting):
            self._starting += 1
            self._in_background(self._start())

    async def _start(self) -> None:
        try:
            process = await ScriptProcess.start(self._seconds, self._memory_mib)
        except OSError as error:
            self._starting -= 1
            if waiter := self._next_waiter():
                waiter.set_exception(error)
        else:
            self._starting -= 1
            self._put(process)

    def _next_waiter(self) -> asyncio.Future[ScriptProcess] | None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                return waiter
        return None

    def _retire(self, process: ScriptProcess) -> None:
        self._idle.pop(process).cancel()
        self._in_background(process.reap())

    def _in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)


def _closed() -> OSError:
    return ChildProcessError("The sandbox is closed.")
