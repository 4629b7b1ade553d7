"""What the scripts share: an option's type, word of their progress, and a clean way to stop."""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PROGRESS_SECONDS = 15
_began = time.monotonic()


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def say(text: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _began), 60)
    print(f"{minutes:2}:{seconds:02} {text}", file=sys.stderr, flush=True)


@asynccontextmanager
async def progress(describe: Callable[[], str]) -> AsyncIterator[None]:
    """Says what `describe` gives, now and then, while the body runs."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            say(describe())

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()


@contextmanager
def run_folder(keep: Path | None = None, within: Path | None = None) -> Iterator[Path]:
    """`keep`, or a temporary folder. From here on, a stop ends all that the script has started."""

    def stop(number: int, _: object) -> None:
        # No exception: it would surface in whichever task was running, and then wait for threads.
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        _kill_descendants()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
        # A thread may have started one meanwhile.
        _kill_descendants()
        with suppress(OSError):
            os.write(sys.stderr.fileno(), b"Stopped.\n")
        os._exit(128 + number)

    if keep:
        (folder := keep.resolve()).mkdir(parents=True)
    else:
        if within:
            within.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="stretto-", dir=within)).resolve()
    for each in _STOP_SIGNALS:
        signal.signal(each, stop)
    try:
        yield folder
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _kill_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for each in descendants:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    # Until they are gone they could write to the folder. An orphan may stay a zombie.
    psutil.wait_procs(descendants, timeout=2)
