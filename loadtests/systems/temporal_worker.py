"""The benchmark's task and workflows as a Temporal worker. Arguments: address, pollers."""

import asyncio
import sys
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from noop import Json, run_noop
from systems import WORKER_CONCURRENCY

TASK_QUEUE = "benchmark"


@activity.defn
async def noop(task_input: Json) -> Json:
    return run_noop(**task_input)


async def dispatch_noop(task_input: Json) -> Json:
    output: Json = await workflow.execute_activity(
        noop, task_input, start_to_close_timeout=timedelta(minutes=2)
    )
    return output


@workflow.defn
class Sequence:
    @workflow.run
    async def run(self, length: int, first_input: Json) -> Json:
        task_input, starts = first_input, []
        for _ in range(length):
            output = await dispatch_noop(task_input)
            starts.append(output["started"])
            task_input = {"i": output["next"], "text": output["text"]}
        return {"next": output["next"], "text": output["text"], "starts": starts}


@workflow.defn
class FanOut:
    @workflow.run
    async def run(self, inputs: list[Json]) -> list[Json]:
        return await asyncio.gather(*(dispatch_noop(task_input) for task_input in inputs))


async def serve(address: str, pollers: int) -> None:
    worker = Worker(
        await Client.connect(address),
        task_queue=TASK_QUEUE,
        activities=[noop],
        workflows=[Sequence, FanOut],
        max_concurrent_activities=WORKER_CONCURRENCY,
        max_concurrent_workflow_tasks=WORKER_CONCURRENCY,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(pollers),
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(pollers),
        disable_eager_activity_execution=True,  # It brings no clear gain on these workloads.
        workflow_runner=UnsandboxedWorkflowRunner(),
        debug_mode=True,  # Otherwise scheduling a large fan-out is taken for a deadlock.
    )
    await worker.run()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], int(sys.argv[2])))
