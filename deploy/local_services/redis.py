"""One Redis server or Sentinel."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import MissingPrerequisite, NotReady
from .folders import write_private
from .network import LOOPBACK, Address, Tls, connect
from .server import Server

DEFAULT_PORT = 6379

_DATA_SERVER_LINES = (
    "maxmemory-policy noeviction",
    'save ""',
    "appendonly no",
    # Otherwise a replica writes its first copy to disk and loads it again after a restart.
    "repl-diskless-load swapdb",
    "repl-diskless-sync yes",
    "repl-diskless-sync-delay 0",
)
# The refusals come from a server that is up and doing as configured.
_READY_REPLIES = (b"+PONG", b"-NOAUTH", b"-NOPERM", b"-MASTERDOWN")


def find_redis() -> str:
    if program := shutil.which("redis-server"):
        return str(Path(program).absolute())
    raise MissingPrerequisite(
        "redis-server is not on PATH. Install it (apt install redis-server, or brew install redis)."
    )


class Redis(Server):
    """A server that neither evicts nor persists, so it comes back empty.

    `config` holds further lines of redis.conf, which override the defaults. With `tls`, the
    port speaks only TLS. A `sentinel` remembers across restarts what it has learned.
    """

    def __init__(
        self,
        folder: Path,
        port: int = DEFAULT_PORT,
        *,
        config: Sequence[str] = (),
        tls: Tls | None = None,
        sentinel: bool = False,
    ) -> None:
        super().__init__("sentinel" if sentinel else "redis", folder, Address(LOOPBACK, port))
        self._sentinel = sentinel
        self._lines = [
            f"bind {LOOPBACK}",
            *(_tls_lines(tls, port) if tls else [f"port {port}"]),
            *(() if sentinel else _DATA_SERVER_LINES),
            *config,
        ]

    def prepare(self) -> list[str]:
        program = find_redis()
        text = "".join(f"{line}\n" for line in self._lines)
        live, original = self.folder / "redis.conf", self.folder / "redis.conf.original"
        # A Sentinel keeps its identity and the current primary in its configuration file.
        if not (self._sentinel and original.exists() and original.read_text() == text):
            write_private(live, text)
            write_private(original, text)
        return [program, str(live), *(["--sentinel"] if self._sentinel else [])]

    def probe(self) -> None:
        with connect(self.address, self._tls_in_effect()) as connection:
            connection.sendall(b"PING\r\n")
            reply = connection.recv(256)
        if not reply.startswith(_READY_REPLIES):
            raise NotReady(f"PING was answered with {reply!r}")

    def _tls_in_effect(self) -> Tls | None:
        """Read from the lines, since callers may set up TLS there themselves."""
        tls_lines = (shlex.split(line) for line in self._lines if line.startswith("tls-"))
        values = {words[0]: words[-1] for words in tls_lines}
        if values.get("tls-port") != str(self.address.port):
            return None
        return Tls(
            self.folder / values.get("tls-cert-file", ""),
            self.folder / values.get("tls-key-file", ""),
        )


def _tls_lines(tls: Tls, port: int) -> list[str]:
    return [
        "port 0",
        f"tls-port {port}",
        f"tls-cert-file {_quoted(tls.certificate)}",
        f"tls-key-file {_quoted(tls.key)}",
        f"tls-ca-cert-file {_quoted(tls.client_ca or tls.certificate)}",
        f"tls-auth-clients {'yes' if tls.client_ca else 'no'}",
        "tls-replication yes",
    ]


def _quoted(path: Path) -> str:
    escaped = str(path.resolve()).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
