"""Loopback addresses, and the connections that probes use."""

import errno
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .errors import PortUnavailable, ServiceError

LOOPBACK = "127.0.0.1"
_PROBE_TIMEOUT_SECONDS = 10


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    """A server's PEM files. The key is unencrypted, and PKCS#8 for Cassandra.

    With `client_ca`, clients must present a certificate that it signed. The readiness probe
    presents the server's own, so that one must be valid for a client too.
    """

    certificate: Path
    key: Path
    client_ca: Path | None = None

    def probe_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Tests start servers with deliberately wrong names and issuers.
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise ServiceError(
                f"Cannot load {self.certificate} with {self.key}: {error}. "
                "Give a PEM certificate and its unencrypted key."
            ) from error
        return context


def connect(address: Address, tls: Tls | None) -> socket.socket:
    context = tls.probe_context() if tls else None
    connection = socket.create_connection(address, _PROBE_TIMEOUT_SECONDS)
    return context.wrap_socket(connection) if context else connection


def require_free(address: Address, wanted_by: str) -> None:
    with socket.socket() as listener:
        # Connections that a killed server left in TIME_WAIT do not hold the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(address)
        except OSError as error:
            remedy = {
                errno.EADDRINUSE: "Another process holds it: stop that one or choose another port.",
                errno.EADDRNOTAVAIL: f"On macOS, run: sudo ifconfig lo0 alias {address.host}",
            }.get(error.errno or 0, "Choose another port.")
            raise PortUnavailable(
                f"{wanted_by} cannot listen on {address} ({error.strerror}). {remedy}"
            ) from error
