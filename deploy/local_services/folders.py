"""Where downloads and state live, and how their files are guarded."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import ServiceError

DEFAULT_STATE = Path(__file__).resolve().parents[2] / ".cache" / "services"


def download_cache() -> Path:
    """Outside the checkout, so that every clone shares the downloads."""
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (configured if configured.is_absolute() else Path.home() / ".cache") / "stretto"


@contextmanager
def locked(lock_file: Path, *, wait: bool = True) -> Iterator[None]:
    """Create the file's folder and wait until nobody else holds the lock. Not re-entrant."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ServiceError(f"Another process uses {lock_file.parent}. Stop it first.") from None
        yield


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner only: it may hold a key or password."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
