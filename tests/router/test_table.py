import asyncio
import logging
from pathlib import Path

import grpc
import pytest

from stretto_access.errors import BadSettings
from stretto_router.table import parse_table
from support.echoes import STREAM, UNARY, echoing
from support.routers import cluster, http_client, routing, write_table
from support.waiting import eventually

GOOD = """
clusters.a.control_planes = [{ grpc = "127.0.0.1:1", http = "127.0.0.1:2" }]
namespaces.default.cluster = "a"
"""
STUDIO = [("x-stretto-namespace", "studio")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[clusters", "cannot be read as TOML"),
        ("", "missing required field `clusters`"),
        (GOOD + "namespaces.default.start_per_second = 1", "unknown field `start_per_second`"),
        (GOOD + "router.tokens = 'x'", "unknown field `tokens`"),
        (GOOD + "namespaces.default.starts_per_second = 0", "starts_per_second"),
        (GOOD + "namespaces.default.requests_per_second = nan", "requests_per_second"),
        (GOOD + "namespaces.b.cluster = 'b'", "names the cluster 'b'"),
        (GOOD + "namespaces.'a/b'.cluster = 'a'", "cannot be a namespace"),
        (GOOD.replace(":1", ":99999"), "between 1 and 65535"),
        (GOOD.replace("127.0.0.1:2", "http://127.0.0.1:2"), "matching regex"),
        (GOOD + GOOD.split("\n")[1].replace(".a.", ".b."), "127.0.0.1:1 twice"),
        (GOOD.replace("127.0.0.1", "plane.invalid"), "in clear"),
        (GOOD + "router.token_file = 'tokens.json'", "around it"),
        (GOOD + "router.host = '0.0.0.0'", "needs a token file"),
        (GOOD + "abandoned_clusters = ['a']", "both listed and abandoned"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text, complaint):
    with pytest.raises(BadSettings, match=complaint):
        parse_table(text.encode(), Path("router.toml"))


async def echoes(stream):
    await stream.write(b"still here")
    return await stream.read() == b"still here"


async def test_a_changed_file_comes_into_force_and_streams_go_on(router, channel, echo):
    stream = channel.stream_stream(STREAM)()
    assert await echoes(stream)
    async with echoing() as second:
        clusters = {"renamed": cluster(echo), "b": cluster(second)}
        write_table(router.table, clusters, {"default": "renamed", "studio": "b"})

        async def routed():
            call = channel.unary_unary(UNARY)(b"", metadata=STUDIO)
            return await call.code() is grpc.StatusCode.OK

        await eventually(routed)
        assert (len(echo.calls), len(second.calls)) == (1, 1)
        assert await echoes(stream)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: path.write_text("namespaces = ["), "cannot be read as TOML"),
        (Path.unlink, "cannot be read: No such file"),
        (lambda path: path.write_text(path.read_text() + "router.host = '::1'"), "a restart"),
        (
            lambda path: path.write_text(path.read_text() + "clusters.a.credential_file = 'no'"),
            "credential file no cannot be read",
        ),
    ],
)
async def test_a_bad_change_leaves_the_old_table(router, channel, caplog, spoil, complaint):
    caplog.set_level(logging.INFO)
    stream, good = channel.stream_stream(STREAM)(), router.table.read_text()
    spoil(router.table)
    await eventually(lambda: complaint in caplog.text)
    assert (await router.health())["tableRefused"]
    assert await channel.unary_unary(UNARY)(b"served") == b"served"
    router.table.write_text(good)
    await eventually(lambda: "The new table is in force" in caplog.text)
    assert not (await router.health())["tableRefused"]
    assert await echoes(stream)


async def test_calls_are_shared_among_the_healthy_control_planes(table, caplog):
    caplog.set_level(logging.INFO)

    async def shares():
        for plane in (one, two):
            plane.calls.clear()
        for _ in range(4):
            await channel.unary_unary(UNARY)(b"")
        await asyncio.gather(*(http.get("/") for _ in range(4)))
        return len(one.calls), len(two.calls)

    async with (
        echoing() as one,
        echoing() as two,
        routing(write_table(table, {"a": cluster(one, two)}, {"default": "a"})) as router,
        grpc.aio.insecure_channel(router.address) as channel,
        http_client(router.http_address) as http,
    ):
        await eventually(lambda: caplog.text.count("is healthy") == 2)
        assert await shares() == (4, 4)
        await one.set_serving(False)
        await eventually(lambda: f"{one.address} is unhealthy" in caplog.text)
        assert await shares() == (0, 8)
        await one.set_serving(True)
        await eventually(lambda: caplog.text.count("is healthy") == 3)
        assert await shares() == (4, 4)


async def test_a_control_plane_taken_off_the_table_keeps_its_streams(router, channel, echo, caplog):
    caplog.set_level(logging.INFO)
    stream = channel.stream_stream(STREAM)()
    assert await echoes(stream)
    async with echoing() as second:
        for step, planes in enumerate([(echo, second), (second,)], 1):
            write_table(router.table, {"a": cluster(*planes)}, {"default": "a"})
            await eventually(lambda n=step: caplog.text.count("table is in force") == n)
        for _ in range(3):
            await channel.unary_unary(UNARY)(b"")
        assert (len(echo.calls), len(second.calls)) == (1, 3)
        await asyncio.sleep(0.6)
        assert await echoes(stream)
