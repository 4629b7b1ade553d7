import asyncio
import gzip
import logging
import os
from contextlib import asynccontextmanager

import httpx
import pytest

from support.waiting import eventually


@asynccontextmanager
async def connection(router):
    host, port = router.http_address.split(":")
    reader, writer = await asyncio.open_connection(host, port)
    try:
        yield reader, writer
    finally:
        writer.close()


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
@pytest.mark.parametrize("size", [0, 10, 200_000])
async def test_a_request_and_its_answer_pass_unchanged(http, method, size):
    body, target = os.urandom(size), "/api/a%2Fb/%C3%A9//c?status=409&x=%26+y&x="
    response = await http.request(method, target, content=body)
    assert (response.status_code, response.content) == (409, body)
    assert response.headers["x-asked"] == f"{method} {target}"
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]


async def test_redirects_cookies_and_compression_are_left_to_the_client(http, echo):
    body = gzip.compress(b"text")
    response = await http.post("/?status=307", content=body, headers={"content-encoding": "gzip"})
    assert (response.status_code, response.content) == (307, body)
    http.cookies.clear()
    await http.get("/")
    assert len(echo.calls) == 2
    assert "cookie" not in dict(echo.calls[1])


async def test_both_bodies_are_streamed(router):
    async with connection(router) as (reader, writer):
        writer.write(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        for word in (b"first", b"later"):
            writer.write(b"5\r\n%b\r\n" % word)
            await reader.readuntil(word)
        writer.write(b"0\r\n\r\n")
        await reader.readuntil(b"0\r\n\r\n")


async def test_a_client_that_leaves_ends_its_request_at_the_cluster(router, echo):
    async with connection(router) as (_, writer):
        writer.write(b"GET /wait HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await echo.waiting.wait()
    await eventually(echo.abandoned.is_set)


async def test_an_answer_that_breaks_off_does_not_pass_for_a_whole_one(http, echo):
    async with http.stream("POST", "/half", content=b"some") as response:
        echo.release.set()
        with pytest.raises(httpx.TransportError):
            await response.aread()


async def test_long_polls_do_not_queue_behind_each_other(router, echo, http):
    host, port = router.http_address.split(":")
    writers = [(await asyncio.open_connection(host, port))[1] for _ in range(150)]
    for writer in writers:
        writer.write(b"GET /wait HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await eventually(lambda: len(echo.calls) == 150)
    assert (await http.get("/")).status_code == 200
    for writer in writers:
        writer.close()


async def test_only_the_router_says_who_calls(http, echo):
    forged = {"x-stretto-role": "read", "x-authorization": "mine", "authorization": "Bearer mine"}
    await http.get("/", headers=forged | {"connection": "x-stretto-namespace, x-hop", "x-hop": "1"})
    passed = [each for each in echo.calls[0] if each[0].startswith(("x-", "auth"))]
    assert passed == [("x-stretto-namespace", "default"), ("x-stretto-role", "admin")]


async def test_an_unknown_namespace_is_refused_and_reaches_no_cluster(http, echo):
    response = await http.get("/api/workflow/1", headers={"x-stretto-namespace": "studio"})
    assert response.status_code == 400
    assert "no namespace 'studio'" in response.json()["message"]
    assert not echo.calls


async def test_a_refused_credential_is_not_blamed_on_the_caller(http):
    assert (await http.get("/?status=401")).status_code == 503


async def test_without_tokens_the_exchange_answers_exactly_404(http):
    response = await http.post("/api/token", json={"keyId": "a", "keySecret": "b"})
    assert response.status_code == 404


@pytest.mark.parametrize(
    "headers",
    [{"host": "site.example"}, {"origin": "http://site.example"}, {"sec-fetch-site": "cross-site"}],
)
async def test_without_tokens_a_web_page_cannot_call(http, echo, headers):
    assert (await http.get("/api/tasks/poll/a", headers=headers)).status_code in (400, 403)
    assert not echo.calls


async def test_a_malformed_request_is_refused_and_not_logged(router, caplog):
    caplog.set_level(logging.DEBUG)
    async with connection(router) as (reader, writer):
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\nX-Authorization : s3cret\r\n\r\n")
        answer = await reader.read()
    assert b" 400 " in answer
    assert "s3cret" not in caplog.text
