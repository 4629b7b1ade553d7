"""What a pool and its children say to each other: MessagePack, each message after its length.

A child sends an empty result once it is confined, then one result per job. A result that names
something missing goes ahead of that one, because the script may catch its error and never end.
"""

import struct

import msgspec

from stretto_sandbox.scripts import Script, ScriptResult

LENGTH = struct.Struct("!Q")
EXIT_OUT_OF_MEMORY = 12


class Job(msgspec.Struct):
    script: Script
    parse_only: bool = False


decode_job = msgspec.msgpack.Decoder(Job).decode
decode_result = msgspec.msgpack.Decoder(ScriptResult).decode
_encode = msgspec.msgpack.Encoder().encode


def frame(message: Job | ScriptResult) -> bytes:
    body = _encode(message)
    return LENGTH.pack(len(body)) + body
