"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import grpc

from stretto import _calls
from stretto._calls import Call, StartOptions
from stretto._connection import DEFAULT_ADDRESS, Endpoint, Retries, methods_of
from stretto._records import Progress, TaskInfo, read_progress
from stretto_model.keys import DEFAULT_NAMESPACE
from stretto_proto.v1.workflows_pb2 import WatchWorkflowRequest

P = ParamSpec("P")
T = TypeVar("T")


def _of_client(
    build: Callable[P, Call[T]],
) -> Callable[Concatenate["Client", P], Coroutine[Any, Any, T]]:
    async def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._perform(build(*args, **kwargs))

    return wraps(build)(method)


def _of_run(
    build: Callable[Concatenate[str, P], Call[T]],
) -> Callable[Concatenate["Run", P], Coroutine[Any, Any, T]]:
    async def method(self: "Run", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._client._perform(build(self.id, *args, **kwargs))

    return wraps(build)(method)


class Client(Endpoint):
    """Talks to one namespace of a server.

    While the server is away a call is repeated for `patience` seconds, and counts once.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        patience: float = 30,
    ) -> None:
        super().__init__(address, namespace, patience)
        self._channel: grpc.aio.Channel | None = None
        self._methods: dict[str, Any] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if channel := self._channel:
            self._channel = None
            await channel.close()

    register = _of_client(_calls.register)
    register_task = _of_client(_calls.register_task)
    definition = _of_client(_calls.definition)
    task_definition = _of_client(_calls.task_definition)
    execute = _of_client(_calls.execute)
    task = _of_client(_calls.task)
    queues = _of_client(_calls.queues)

    async def start(
        self, name: str, input: object = None, **options: Unpack[StartOptions]
    ) -> "Run":
        """Returns once the run is stored."""
        return Run(self, await self._perform(_calls.start(name, input, options)))

    def run(self, workflow_id: str) -> "Run":
        """A handle on a run that has already started."""
        return Run(self, workflow_id)

    def _call(self, method: str, *request: object) -> Any:
        # A channel belongs to the event loop in which it is made.
        if self._channel is None:
            self._channel = grpc.aio.insecure_channel(self.address, self._options)
            self._methods = methods_of(self._channel)
        return self._methods[method](*request, metadata=self._metadata)

    async def _perform(self, call: Call[T]) -> T:
        retries = Retries(self)
        while True:
            try:
                return call.read(await self._call(call.method, call.request))
            except grpc.RpcError as failure:
                await asyncio.sleep(retries.pause_after(failure))


class Run:
    """One run of a workflow."""

    def __init__(self, client: Client, workflow_id: str) -> None:
        self._client = client
        self.id = workflow_id

    result = _of_run(_calls.result)
    info = _of_run(_calls.info)
    remaining = _of_run(_calls.remaining)
    pause = _of_run(_calls.pause)
    resume = _of_run(_calls.resume)
    terminate = _of_run(_calls.terminate)

    async def tasks(self, *, payloads: bool = False) -> AsyncIterator[TaskInfo]:
        """Every attempt in the order of creation, fetched a page at a time."""
        token = ""
        while True:
            page, token = await self._client._perform(_calls.task_page(self.id, token, payloads))
            for task in page:
                yield task
            if not token:
                return

    async def watch(self) -> AsyncIterator[Progress]:
        """The run's progress now and as it changes, until it ends."""
        retries = Retries(self._client)
        while True:
            stream = self._client._call("WatchWorkflow", WatchWorkflowRequest(workflow_id=self.id))
            try:
                async for update in stream:
                    retries.reset()
                    yield read_progress(update)
                return
            except grpc.RpcError as failure:
                await asyncio.sleep(retries.pause_after(failure))
            finally:
                stream.cancel()
