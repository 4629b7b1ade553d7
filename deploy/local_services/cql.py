"""Just enough of Cassandra's native protocol (version 4) to tell whether a node is ready."""

import socket
import struct
from enum import IntEnum

from .errors import NotReady

_VERSION = 4
_HEADER = struct.Struct(">BBhBi")


class Consistency(IntEnum):
    ONE = 1
    ALL = 5


class _Opcode(IntEnum):
    ERROR = 0
    STARTUP = 1
    AUTHENTICATE = 3
    QUERY = 7
    AUTH_RESPONSE = 15


def log_in(connection: socket.socket, user: str, password: str) -> None:
    """Open the conversation. The credentials are sent only if the node asks for them."""
    options = struct.pack(">H", 1) + _short_string("CQL_VERSION") + _short_string("3.0.0")
    if _exchange(connection, _Opcode.STARTUP, options) == _Opcode.AUTHENTICATE:
        _exchange(connection, _Opcode.AUTH_RESPONSE, _long_string(f"\0{user}\0{password}"))


def execute(
    connection: socket.socket, statement: str, consistency: Consistency = Consistency.ONE
) -> None:
    no_flags = 0
    body = _long_string(statement) + struct.pack(">HB", consistency, no_flags)
    _exchange(connection, _Opcode.QUERY, body)


def _exchange(connection: socket.socket, request: _Opcode, body: bytes) -> int:
    connection.sendall(_HEADER.pack(_VERSION, 0, 0, request, len(body)) + body)
    *_, opcode, length = _HEADER.unpack(_receive(connection, _HEADER.size))
    reply = _receive(connection, length)
    if opcode == _Opcode.ERROR:
        (size,) = struct.unpack_from(">H", reply, 4)
        raise NotReady(reply[6 : 6 + size].decode(errors="replace"))
    return int(opcode)


def _receive(connection: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        if not (chunk := connection.recv(size - len(received))):
            raise NotReady("the node closed the connection")
        received += chunk
    return received


def _short_string(text: str) -> bytes:
    return struct.pack(">H", len(text.encode())) + text.encode()


def _long_string(text: str) -> bytes:
    return struct.pack(">i", len(text.encode())) + text.encode()
