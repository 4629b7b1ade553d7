"""The client for code without an event loop. It may be shared between threads."""

import time
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar, Unpack

import grpc

from stretto import _calls
from stretto._calls import Call, StartOptions
from stretto._connection import DEFAULT_ADDRESS, Endpoint, Retries, methods_of
from stretto._records import Progress, TaskInfo, read_progress
from stretto_model.keys import DEFAULT_NAMESPACE
from stretto_proto.v1.workflows_pb2 import WatchWorkflowRequest

P = ParamSpec("P")
T = TypeVar("T")


def _of_client(build: Callable[P, Call[T]]) -> Callable[Concatenate["BlockingClient", P], T]:
    def method(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._perform(build(*args, **kwargs))

    return wraps(build)(method)


def _of_run(
    build: Callable[Concatenate[str, P], Call[T]],
) -> Callable[Concatenate["BlockingRun", P], T]:
    def method(self: "BlockingRun", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._client._perform(build(self.id, *args, **kwargs))

    return wraps(build)(method)


class BlockingClient(Endpoint):
    """`Client`, without `await`."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        patience: float = 30,
    ) -> None:
        super().__init__(address, namespace, patience)
        self._channel = grpc.insecure_channel(address, self._options)
        self._methods = methods_of(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    register = _of_client(_calls.register)
    register_task = _of_client(_calls.register_task)
    definition = _of_client(_calls.definition)
    task_definition = _of_client(_calls.task_definition)
    execute = _of_client(_calls.execute)
    task = _of_client(_calls.task)
    queues = _of_client(_calls.queues)

    def start(
        self, name: str, input: object = None, **options: Unpack[StartOptions]
    ) -> "BlockingRun":
        """Returns once the run is stored."""
        return BlockingRun(self, self._perform(_calls.start(name, input, options)))

    def run(self, workflow_id: str) -> "BlockingRun":
        """A handle on a run that has already started."""
        return BlockingRun(self, workflow_id)

    def _perform(self, call: Call[T]) -> T:
        retries = Retries(self)
        while True:
            try:
                return call.read(self._methods[call.method](call.request, metadata=self._metadata))
            except grpc.RpcError as failure:
                time.sleep(retries.pause_after(failure))


class BlockingRun:
    """`Run`, without `await`."""

    def __init__(self, client: BlockingClient, workflow_id: str) -> None:
        self._client = client
        self.id = workflow_id

    result = _of_run(_calls.result)
    info = _of_run(_calls.info)
    remaining = _of_run(_calls.remaining)
    pause = _of_run(_calls.pause)
    resume = _of_run(_calls.resume)
    terminate = _of_run(_calls.terminate)

    def tasks(self, *, payloads: bool = False) -> Iterator[TaskInfo]:
        """Every attempt in the order of creation, fetched a page at a time."""
        token = ""
        while True:
            page, token = self._client._perform(_calls.task_page(self.id, token, payloads))
            yield from page
            if not token:
                return

    def watch(self) -> Iterator[Progress]:
        """The run's progress now and as it changes, until it ends."""
        client, retries = self._client, Retries(self._client)
        request = WatchWorkflowRequest(workflow_id=self.id)
        while True:
            stream = client._methods["WatchWorkflow"](request, metadata=client._metadata)
            try:
                for update in stream:
                    retries.reset()
                    yield read_progress(update)
                return
            except grpc.RpcError as failure:
                time.sleep(retries.pause_after(failure))
            finally:
                stream.cancel()
