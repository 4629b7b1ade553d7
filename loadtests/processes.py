"""Starts a system's processes, reads their CPU and memory, and ends them. Linux only."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NoReturn, Self, TypeVar

import psutil

from local_services import free_port

ROOT = Path(__file__).resolve().parents[1]
LOOPBACK = "127.0.0.1"
STARTUP_SECONDS = 60
LOG_TAIL_LINES = 15

T = TypeVar("T")


class ProcessError(Exception):
    """A server or worker exited, or never became ready."""


class Processes:
    """The named processes of one trial, which share a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._started.values()):
            # The data is discarded, so there is no reason to wait for an orderly shutdown.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self, name: str, *command: object, env: dict[str, str] | None = None) -> None:
        with self._log_path(name).open("wb") as log:
            self._started[name] = subprocess.Popen(
                [str(part) for part in command],
                cwd=self.folder,
                env=bare_environment(self.folder) | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    async def wait_until(self, what: str, probe: Callable[[], Awaitable[T]]) -> T:
        """Repeat `probe` until it stops raising, and return its value."""
        deadline = time.monotonic() + STARTUP_SECONDS
        while True:
            try:
                return await asyncio.wait_for(probe(), deadline - time.monotonic())
            except Exception as error:  # Each client has its own ways to say "not yet".
                if time.monotonic() >= deadline:
                    raise ProcessError(
                        f"Waited {STARTUP_SECONDS} s for {what}. Last error: {error!r}"
                    ) from error
            await asyncio.sleep(0.05)

    async def wait_until_healthy(self, port: int, path: str) -> None:
        await self.wait_until(
            f"{path} on port {port}", lambda: asyncio.to_thread(_require_http_ok, port, path)
        )

    async def raise_when_one_exits(self) -> NoReturn:
        while True:
            for name, process in self._started.items():
                if process.poll() is not None:
                    raise ProcessError(f"The {name} exited with status {process.returncode}.")
            await asyncio.sleep(0.25)

    def cpu_seconds(self) -> dict[str, float]:
        """User and system time so far, by name, children included. This process is `driver`."""
        seconds = dict.fromkeys(self._started, 0.0)
        for name in seconds:
            for process in self._family(name):
                with suppress(psutil.NoSuchProcess):
                    used = process.cpu_times()
                    seconds[name] += used.user + used.system
                    seconds[name] += used.children_user + used.children_system
        return seconds | {"driver": time.process_time()}

    def peak_rss_mib(self) -> dict[str, float]:
        """The kernel's high-water marks, which miss no spike, summed over living children."""
        return {name: self._peak_rss_mib(name) for name in self._started}

    def _peak_rss_mib(self, name: str) -> float:
        kibibytes = 0
        for process in self._family(name):
            with suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                kibibytes += sum(int(row.split()[1]) for row in status if row.startswith("VmHWM:"))
        return kibibytes / 1024

    def log_tails(self) -> str:
        return "\n".join(
            f"{name}: {line}"
            for name in self._started
            for line in self._log_lines(name)[-LOG_TAIL_LINES:]
        )

    def _family(self, name: str) -> list[psutil.Process]:
        parent = psutil.Process(self._started[name].pid)
        return [parent, *parent.children(recursive=True)]

    def _log_path(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _log_lines(self, name: str) -> list[str]:
        return self._log_path(name).read_text(errors="replace").splitlines()


def bare_environment(home: Path) -> dict[str, str]:
    """An environment in which no proxy, token or tuning from the caller's shell has a say."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join([str(ROOT / "loadtests"), str(ROOT / "deploy")]),
        "DO_NOT_TRACK": "1",
    }


def unused_ports(how_many: int) -> list[int]:
    return [free_port() for _ in range(how_many)]


def _require_http_ok(port: int, path: str) -> None:
    with closing(HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
        connection.request("GET", path)
        status = connection.getresponse().status
    if status != 200:
        raise ConnectionError(f"GET {path} answered {status}.")
