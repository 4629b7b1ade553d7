import asyncio
import os
from contextlib import suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stretto_model.limits import MAX_MESSAGE_BYTES
from stretto_router import planes
from support.echoes import FLOOD_BYTES, FLOOD_MESSAGES, HEADERS, STREAM, TRAILERS, UNARY
from support.waiting import eventually

either_path = pytest.mark.parametrize("method", [UNARY, STREAM])


async def until_still(count):
    """Gives the count once it has stopped rising."""
    before = -1
    while (now := count()) != before or not now:
        before = now
        await asyncio.sleep(0.3)
    return now


@either_path
@pytest.mark.parametrize("size", [0, 10, 6_000_000])
async def test_bytes_headers_and_trailers_pass_unchanged(channel, echo, method, size):
    message, sent = os.urandom(size), [("traceparent", "00-ab"), ("x-raw-bin", b"\x00\x01")]
    call = channel.unary_unary(method)(message, metadata=sent)
    assert await call == message
    assert tuple(await call.initial_metadata()) == HEADERS
    assert tuple(await call.trailing_metadata()) == TRAILERS
    assert set(sent) < set(echo.calls[0])


def test_the_router_passes_any_message_that_a_server_takes():
    assert planes.MAX_MESSAGE_BYTES > MAX_MESSAGE_BYTES


@either_path
@pytest.mark.parametrize("code", ["NOT_FOUND", "UNAVAILABLE", "INTERNAL"])
async def test_an_error_keeps_its_code_message_and_details(channel, method, code):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await channel.unary_unary(method)(f"fail {code}".encode())
    assert (raised.value.code().name, raised.value.details()) == (code, "naïve 100%")
    assert tuple(raised.value.trailing_metadata()) == TRAILERS


async def test_an_error_arrives_whole_while_the_caller_is_still_writing(router):
    # gRPC's asyncio client may report its failed write instead, so this is the blocking one.
    def call():
        with grpc.insecure_channel(router.address) as channel:
            stream = channel.stream_stream(STREAM)(iter([b"fail NOT_FOUND", *[b"more"] * 200]))
            return stream.code()

    assert {await asyncio.to_thread(call) for _ in range(100)} == {grpc.StatusCode.NOT_FOUND}


@either_path
async def test_the_deadline_reaches_the_cluster(channel, echo, method):
    await channel.unary_unary(method)(b"", timeout=100)
    await channel.unary_unary(method)(b"")
    assert 50 < echo.deadlines[0] < 105
    assert echo.deadlines[1] is None
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await channel.unary_unary(method)(b"wait", timeout=0.5)
    assert raised.value.code() is grpc.StatusCode.DEADLINE_EXCEEDED


@either_path
async def test_cancelling_a_call_cancels_it_at_the_cluster(channel, echo, method):
    call = channel.unary_unary(method)(b"wait")
    await echo.waiting.wait()
    call.cancel()
    await eventually(echo.abandoned.is_set)


async def test_a_stream_goes_both_ways_in_order_and_closes_by_halves(channel):
    stream = channel.stream_stream(STREAM)()
    for number in range(20):
        await stream.write(b"%d" % number)
        assert await stream.read() == b"%d" % number
    await stream.done_writing()
    assert await stream.read() is grpc.aio.EOF
    assert await stream.code() is grpc.StatusCode.OK


async def test_a_slow_reader_holds_the_cluster_back_and_nobody_else(channel, echo):
    stream = channel.unary_stream(STREAM)(b"flood")
    assert await until_still(lambda: echo.flooded) < FLOOD_MESSAGES / 2
    assert await channel.unary_unary(UNARY)(b"other") == b"other"
    assert len([message async for message in stream]) == FLOOD_MESSAGES + 1


async def test_a_slow_cluster_holds_the_writer_back(channel, echo):
    stream, written = channel.stream_stream(STREAM)(), []

    async def write():
        await stream.write(b"wait")
        for _ in range(FLOOD_MESSAGES):
            written.append(await stream.write(bytes(FLOOD_BYTES)))

    writing = asyncio.create_task(write())
    assert await until_still(written.__len__) < FLOOD_MESSAGES / 2
    writing.cancel()
    with suppress(asyncio.CancelledError):
        await writing


@either_path
async def test_an_unknown_namespace_is_refused_and_reaches_no_cluster(channel, echo, method):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await channel.unary_unary(method)(b"", metadata=[("x-stretto-namespace", "studio")])
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert "no namespace 'studio'" in raised.value.details()
    assert not echo.calls


@either_path
async def test_a_refused_credential_is_not_blamed_on_the_caller(channel, method, caplog):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await channel.unary_unary(method)(b"fail UNAUTHENTICATED")
    assert raised.value.code() is grpc.StatusCode.UNAVAILABLE
    assert "refuses the router's credential" in caplog.text


async def test_the_router_answers_health_checks_itself(channel, echo):
    await echo.set_serving(False)
    reply = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING
