"""Carries what a child process prints into an attempt's log."""

import asyncio
import os
from collections import deque
from collections.abc import Callable

from stretto._context import Attempt
from stretto_model.limits import MAX_LOG_LINE_LENGTH, MAX_LOG_LINES, MIB

# A character takes up to four.
_LINE_BYTES = 4 * MAX_LOG_LINE_LENGTH
_LAST_LINES = 100
# One line says how many were left out.
_FIRST_LINES = MAX_LOG_LINES - _LAST_LINES - 1
_READ_BYTES = 64 * 1024
# The most that Linux lets a pipe hold.
_PIPE_BYTES = MIB


class Excerpt:
    """Logs the first lines as they come, and the last ones on closing, since those say why."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._count = 0
        self._last = deque[bytes](maxlen=_LAST_LINES)

    def add(self, lines: list[bytes]) -> None:
        room = max(_FIRST_LINES - self._count, 0)
        self._count += len(lines)
        for line in lines[:room]:
            self._attempt.log(text_of(line))
        self._last.extend(line[:_LINE_BYTES] for line in lines[room:][-_LAST_LINES:])

    def close(self) -> None:
        if (left_out := self._count - _FIRST_LINES - _LAST_LINES) > 0:
            self._attempt.log(f"[lines left out: {left_out:,}]")
        while self._last:
            self._attempt.log(text_of(self._last.popleft()))


def text_of(line: bytes) -> str:
    return line[:_LINE_BYTES].decode(errors="replace").removesuffix("\r")


class LinePipe:
    """Give `inlet` to a child. A line stops growing once it is longer than `line_bytes`."""

    def __init__(self, hear: Callable[[list[bytes]], None], line_bytes: int = _LINE_BYTES) -> None:
        self.hear = hear
        self._line_bytes = line_bytes
        self._unfinished = bytearray()
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._outlet, self._read)

    def flush(self) -> None:
        """Hears all that has been written so far, without waiting for whoever goes on writing."""
        for _ in range(_PIPE_BYTES // _READ_BYTES):
            if not self._read():
                break
        if self._unfinished:
            self.hear([bytes(self._unfinished)])
            self._unfinished.clear()

    def close(self) -> None:
        self.flush()
        self._loop.remove_reader(self._outlet)
        os.close(self._outlet)
        os.close(self.inlet)

    def _read(self) -> bool:
        try:
            *lines, rest = os.read(self._outlet, _READ_BYTES).split(b"\n")
        except BlockingIOError:
            return False
        if lines:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
            self.hear(lines)
        if len(self._unfinished) <= self._line_bytes:
            self._unfinished += rest
        return True
