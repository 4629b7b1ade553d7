"""One user opens many workers' streams, leaves them idle, and runs small workflows beside them.

At the end it queues a task for each stream, and every stream must still deliver.
"""

import json
import secrets
import time
from collections.abc import Iterator

import gevent
import grpc
from gevent.queue import Queue
from locust import events, task

from locustfiles.common import StrettoUser, counts, request
from stretto_proto.v1 import tasks_pb2, tasks_pb2_grpc
from workloads import WrongResultError

_STREAMS_PER_CONNECTION = 100
# Without its own pool, a channel would share one connection with the others.
_CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


@events.init_command_line_parser.add_listener
def _add_options(parser) -> None:
    parser.add_argument("--streams", type=int, default=2_000, help="how many stay idle")
    parser.add_argument("--seconds", type=int, default=30, help="for how long")


class Streams(StrettoUser):
    @task
    def beside_idle_streams(self) -> None:
        task_type, wanted = f"idle_{secrets.token_hex(4)}", self.options.streams
        channels = [
            grpc.insecure_channel(self.host, _CHANNEL_OPTIONS)
            for _ in range(0, wanted, _STREAMS_PER_CONNECTION)
        ]
        streams = []
        for number in range(wanted):
            with request("open a stream"):
                streams.append(_open(channels[number // _STREAMS_PER_CONNECTION], task_type))
        deadline = time.monotonic() + self.options.seconds
        self.run_sequence()
        while time.monotonic() < deadline:
            self.run_sequence()
        with request("a task for each stream"):
            self._wake(streams, task_type)
        for channel in channels:
            channel.close()
        self.retire()

    def _wake(self, streams: list[Iterator], task_type: str) -> None:
        inputs = [{"number": number} for number in range(len(streams))]
        fork = {"forkTaskName": task_type, "forkTaskInputs": inputs}
        steps = [
            {"taskReferenceName": "fork", "type": "FORK_JOIN_DYNAMIC", "inputParameters": fork},
            {"taskReferenceName": "join", "type": "JOIN"},
        ]
        run = self.client.start({"name": "wake", "tasks": [s | {"name": "step"} for s in steps]})
        received = {json.loads(_next_delivery(stream).input_json)["number"] for stream in streams}
        run.terminate()
        if received != set(range(len(streams))):
            raise WrongResultError(f"{len(streams)} streams got {len(received)} different tasks.")
        counts["streams_that_still_delivered"] = len(received)


def _open(channel: grpc.Channel, task_type: str) -> Iterator:
    requests = Queue()
    requests.put(
        tasks_pb2.StreamTasksRequest(
            hello=tasks_pb2.Hello(session_id=secrets.token_hex(8), worker_id="idle"),
            credit=tasks_pb2.Credit(slots={task_type: 1}, total_slots=1),
        )
    )
    responses = tasks_pb2_grpc.TaskServiceStub(channel).StreamTasks(requests)
    next(responses)
    return responses


def _next_delivery(stream: Iterator) -> tasks_pb2.Delivery:
    with gevent.Timeout(60, WrongResultError("A stream got no task within 60 s.")):
        return next(response.deliveries[0] for response in stream if response.deliveries)
