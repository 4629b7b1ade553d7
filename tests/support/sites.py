"""A web server on loopback that records requests and answers as it is told."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


def reply(body=b"", status=200, headers=()):
    lines = [f"HTTP/1.1 {status} Whatever", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def redirect(location, status=302):
    return reply(status=status, headers=[f"Location: {location}"])


class Site:
    """Each of `answers` is bytes, or an async function of the writer. The last one repeats."""

    def __init__(self, host="127.0.0.1", tls=None):
        self._host, self._tls = host, tls
        self._handlers = []
        self.answers = [reply()]
        self.seen = []

    @property
    def connections(self):
        return len(self._handlers)

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, self._host, 0, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://{self._host}:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers)

    async def _serve(self, reader, writer):
        self._handlers.append(asyncio.current_task())
        with suppress(EOFError, OSError, asyncio.CancelledError):
            while True:
                self.seen.append(await _read(reader))
                answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
                if callable(answer):
                    await answer(writer)
                    break
                writer.write(answer)
        writer.transport.abort()


async def _read(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip("\r\n").split("\r\n")
    headers = {}
    for line in lines:
        name, _, value = line.partition(": ")
        headers.setdefault(name.lower(), []).append(value)
    body = await reader.readexactly(int(headers.get("content-length", [0])[0]))
    return Seen(*first.split()[:2], headers, body)
