"""Picks ports for servers that are about to start, or to stop and start again."""

import fcntl
import itertools
import random
from contextlib import suppress
from functools import cache
from typing import IO

from .errors import PortUnavailable
from .folders import download_cache
from .network import LOOPBACK, Address, require_free

# Linux gives outgoing connections ports from 32768, and macOS from 49152. Any connection could
# take one of those while its server is down.
_PORTS = range(20_000, 32_768)
_turns = itertools.count(random.SystemRandom().randrange(len(_PORTS)))


def free_port() -> int:
    """Free on 127.0.0.1. While this process lives, no other gets it from here."""
    for turn in itertools.islice(_turns, len(_PORTS)):
        port = _PORTS[turn % len(_PORTS)]
        with suppress(BlockingIOError, PortUnavailable):
            fcntl.lockf(_reservations(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            require_free(Address(LOOPBACK, port), "A server")
            return port
    raise PortUnavailable(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free. Stop some servers.")


@cache
def _reservations() -> IO[str]:
    """A lock on its nth byte reserves port n."""
    download_cache().mkdir(parents=True, exist_ok=True)
    return (download_cache() / "ports.lock").open("a")
