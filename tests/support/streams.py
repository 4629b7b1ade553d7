"""A worker's two-way stream, played by hand."""

import asyncio

import grpc

from stretto_proto.v1 import records_pb2
from stretto_proto.v1 import tasks_pb2 as pb


def credit(total=None, **slots):
    return pb.Credit(slots=slots, total_slots=sum(slots.values()) if total is None else total)


def result(delivery, output_json="{}", status="COMPLETED", **fields):
    return pb.TaskResult(
        task_id=delivery.task_id,
        token=delivery.token,
        status=records_pb2.TaskStatus.Value(f"TASK_STATUS_{status}"),
        output_json=output_json,
        **fields,
    )


class Stream:
    def __init__(self, stage):
        self.call = stage.tasks.StreamTasks(metadata=stage.metadata)
        self.unread = {"deliveries": [], "acknowledgements": [], "canceled_task_ids": []}

    @classmethod
    async def open(cls, stage, granted=None, *, session="session", held=(), domain=None):
        stream = cls(stage)
        hello = pb.Hello(session_id=session, worker_id=session, domain=domain)
        for delivery in held:
            hello.held.add(task_id=delivery.task_id, task_type=delivery.task_type)
        await stream.send(hello=hello, credit=granted)
        assert await stream.call.read() == pb.StreamTasksResponse()
        return stream

    async def send(self, **fields):
        await self.call.write(pb.StreamTasksRequest(**fields))

    async def delivery(self):
        return await self._next("deliveries")

    async def cancellation(self):
        return await self._next("canceled_task_ids")

    async def acknowledgement(self):
        return await self._next("acknowledgements")

    async def report(self, task_result):
        """Returns the verdict's name, such as ACCEPTED."""
        await self.send(results=[task_result])
        answer = await self.acknowledgement()
        assert (answer.task_id, answer.token) == (task_result.task_id, task_result.token)
        return pb.Verdict.Name(answer.verdict).removeprefix("VERDICT_")

    async def end(self):
        """Reads until the server closes the stream."""
        async with asyncio.timeout(60):
            while await self.call.read() is not grpc.aio.EOF:
                pass

    def drop(self):
        self.call.cancel()

    async def _next(self, kind):
        async with asyncio.timeout(60):
            while not self.unread[kind]:
                response = await self.call.read()
                assert response is not grpc.aio.EOF, "the server closed the stream"
                for field, items in self.unread.items():
                    items.extend(getattr(response, field))
        return self.unread[kind].pop(0)
