"""The life cycle that every server shares."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from .errors import NotReady, StartFailed
from .folders import locked
from .network import Address, require_free
from .process import RecordedProcess

START_TIMEOUT_SECONDS = 180.0
_LOG_LINES_SHOWN = 15


class Server(ABC):
    """One process, with its configuration, data, log and pid file in one folder."""

    def __init__(self, name: str, folder: Path, address: Address) -> None:
        self.name = name
        self.folder = folder.resolve()
        self.address = address
        self.log_path = self.folder / "server.log"
        self._process = RecordedProcess(self.folder / "pid.json")

    @property
    def pid(self) -> int | None:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self.pid is not None

    @property
    def ready(self) -> bool:
        """Whether the server answers a request now."""
        return self.running and _objection(self.probe) is None

    def start(self, timeout: float = START_TIMEOUT_SECONDS) -> None:
        """Start on the folder's data, unless already running, and wait until ready."""
        with starting([self], timeout):
            pass

    def stop(self, grace_seconds: float = 30) -> None:
        """Shut down cleanly, or by force after the grace. The data stays."""
        self._process.stop(grace_seconds)

    def kill(self) -> None:
        """Send SIGKILL and wait until the process is gone. The data stays."""
        self._process.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def wait_until(self, probe: Callable[[], None], deadline: float) -> None:
        """Repeat a probe until it passes. The deadline is on the monotonic clock."""
        while self.running:
            objection = _objection(probe)
            if objection is None:
                return
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready in time ({objection})")
            time.sleep(0.05)
        raise self._failure("exited while starting")

    @abstractmethod
    def prepare(self) -> list[str]:
        """Write the configuration and return the command, which runs in the foreground."""

    @abstractmethod
    def probe(self) -> None:
        """Raise NotReady or OSError unless the server is ready."""

    def _settle(self) -> None:
        """Like the probe, but free to finish the set-up of a starting server."""
        self.probe()

    def _listeners(self) -> list[Address]:
        return [self.address]

    def _launch(self) -> bool:
        with locked(self.folder / "launch.lock"):
            if self.running:
                return False
            for address in self._listeners():
                require_free(address, self.name)
            self._process.spawn(self.prepare(), self.log_path)
            return True

    def _failure(self, what_happened: str) -> StartFailed:
        lines = self.log_path.read_text(errors="replace").splitlines()
        # Java's stack frames would push the cause out of view.
        tail = [line for line in lines if not line.startswith("\t")][-_LOG_LINES_SHOWN:]
        return StartFailed(
            "\n".join([f"{self.name} {what_happened}. The end of {self.log_path}:", *tail])
        )


@contextmanager
def starting(servers: Sequence[Server], timeout: float) -> Iterator[float]:
    """Start servers side by side, then yield the deadline for any further checks.

    A failure kills the servers launched here and leaves those that were already running.
    """
    launched = []
    try:
        for server in servers:
            if server._launch():
                launched.append(server)
        deadline = time.monotonic() + timeout
        for server in servers:
            server.wait_until(server._settle, deadline)
        yield deadline
    except BaseException:
        for server in launched:
            server.kill()
        raise


def _objection(probe: Callable[[], None]) -> Exception | None:
    try:
        probe()
    except (NotReady, OSError) as error:
        return error
    return None
