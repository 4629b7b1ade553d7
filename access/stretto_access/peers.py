"""How one server calls another."""

from collections.abc import Iterable, Sequence
from typing import Any

import grpc

from stretto_access.errors import BadSettings
from stretto_access.listening import is_loopback
from stretto_access.tls import PeerTls


def check_private(addresses: Iterable[str], *, encrypted: bool, remedy: str) -> None:
    """Credentials and payloads leave this machine only under TLS."""
    for address in addresses:
        if not (encrypted or is_loopback(address.rpartition(":")[0])):
            raise BadSettings(f"Calls to {address} would cross the network in clear. {remedy}")


def open_channel(
    address: str, tls: PeerTls | None, options: Sequence[tuple[str, Any]]
) -> grpc.aio.Channel:
    # With the scheme, a host that is named `unix` is still a host.
    target = f"dns:///{address}"
    if tls:
        return grpc.aio.secure_channel(target, tls.credentials(), options)
    return grpc.aio.insecure_channel(target, options)
