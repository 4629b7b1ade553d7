"""A running engine as a test sees it: the SDK, and the raw API for playing a worker by hand."""

import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import grpc
import pytest

from stretto import Client
from stretto_proto.v1 import (
    definitions_pb2_grpc,
    records_pb2,
    schedules_pb2_grpc,
    tasks_pb2,
    tasks_pb2_grpc,
    workflows_pb2_grpc,
)
from stretto_server.cluster import serve_control_plane, serve_evaluator
from stretto_server.embedded import serve_engine
from stretto_storage.backends import assemble
from stretto_storage.redis import open_redis

# For a test in which a worker that is away, or between two polls, must still count.
long_grace = pytest.mark.parametrize("grace_seconds", [600], ids=["long grace"])


@asynccontextmanager
async def evaluator_apart(config, backends):
    """It shares the store of `backends`, whose users reach it only through Redis. Gives its own."""
    async with open_redis(config.redis, backends.log.shards, backends.tasks.grace_ms) as redis:
        store = backends.catalog, backends.log, backends.rows
        own = assemble(*store, redis.queue, redis.tasks, redis.bus, redis.problem)
        fields = ("queue", "tasks", "bus", "requests", "owners", "runs", "problem")
        own = replace(backends, **{name: getattr(own, name) for name in fields})
        async with serve_evaluator(config, own):
            yield own


@asynccontextmanager
async def staged(config, backends, namespace, secrets=None):
    """`secrets` are for the embedded engine. A cluster has its own in `config`."""
    async with AsyncExitStack() as stack:
        if config:
            await stack.enter_async_context(evaluator_apart(config, backends))
        serving = (
            serve_control_plane(config, backends, 0)
            if config
            else serve_engine(backends, 0, 0, secrets=secrets)
        )
        address, http_address = await stack.enter_async_context(serving)
        yield await stack.enter_async_context(Stage(address, namespace, http_address))


class Stage:
    def __init__(self, address, namespace, http_address=None):
        self.address = address
        self.http_address = http_address
        self.namespace = namespace
        self.metadata = (("x-stretto-namespace", namespace),)
        self.client = Client(address, namespace=namespace, patience=60)
        self.channel = grpc.aio.insecure_channel(address)
        self.definitions = definitions_pb2_grpc.DefinitionServiceStub(self.channel)
        self.workflows = workflows_pb2_grpc.WorkflowServiceStub(self.channel)
        self.schedules = schedules_pb2_grpc.ScheduleServiceStub(self.channel)
        self.tasks = tasks_pb2_grpc.TaskServiceStub(self.channel)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        await self.channel.close()

    async def start(self, definition, input=None, **options):
        await self.client.register(definition, overwrite=True)
        return await self.client.start(definition["name"], input, **options)

    async def poll(self, task_type, count=1, seconds=50, domain=None):
        request = tasks_pb2.PollTasksRequest(
            task_type=task_type,
            worker_id="tester",
            count=count,
            wait_ms=int(seconds * 1000),
            domain=domain,
        )
        return list((await self.tasks.PollTasks(request, metadata=self.metadata)).deliveries)

    async def take(self, task_type, domain=None):
        deliveries = await self.poll(task_type, domain=domain)
        assert deliveries, f"no {task_type} task came"
        return deliveries[0]

    async def report(self, delivery, output=None, status="COMPLETED", **fields):
        """Returns the verdict's name, such as ACCEPTED."""
        result = tasks_pb2.TaskResult(
            task_id=delivery.task_id,
            token=delivery.token,
            status=records_pb2.TaskStatus.Value(f"TASK_STATUS_{status}"),
            output_json="" if output is None else json.dumps(output),
            **fields,
        )
        return await self._update(result=result)

    async def heartbeat(self, delivery):
        beat = tasks_pb2.Heartbeat(task_id=delivery.task_id, token=delivery.token)
        return await self._update(heartbeat=beat)

    async def work(self, task_type, output=None, status="COMPLETED", domain=None, **fields):
        """Takes one task, reports on it, and returns its input."""
        delivery = await self.take(task_type, domain)
        verdict = await self.report(delivery, output, status, **fields)
        assert verdict == "ACCEPTED", verdict
        return json.loads(delivery.input_json)

    async def _update(self, **update):
        request = tasks_pb2.UpdateTaskRequest(**update)
        response = await self.tasks.UpdateTask(request, metadata=self.metadata)
        return tasks_pb2.Verdict.Name(response.verdict).removeprefix("VERDICT_")


async def history(run):
    """The statuses of each ref's attempts, in order."""
    statuses = {}
    async for task in run.tasks():
        statuses.setdefault(task.ref, []).append(str(task.status))
    return statuses
