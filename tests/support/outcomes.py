"""Ways to read how a run or a call turned out."""

from contextlib import suppress

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from msgspec import structs

from stretto import NotFound, WorkflowFailed
from support.stage import history
from support.waiting import eventually


async def failure(run):
    """Waits for a run that must not complete, and returns its record."""
    with pytest.raises(WorkflowFailed) as caught:
        await run.result()
    return caught.value.workflow


async def until_ended(run, status):
    """Unlike `run.result()`, it fails with the run's status if the run is stuck."""

    async def probe():
        assert (await run.info()).status == status
        return True

    await eventually(probe)


async def attempts(run, ref):
    return [task async for task in run.tasks(payloads=True) if task.ref == ref]


async def until_history(run, ref, *statuses):
    async def probe():
        assert (await history(run)).get(ref) == [*statuses]
        return True

    await eventually(probe)


async def until_item(run, ref, **expected):
    """Waits until what remains shows `ref` with these fields, and returns that item."""

    async def probe():
        [item] = [each for each in (await run.remaining()).items if each.ref == ref]
        assert {field: getattr(item, field) for field in expected} == expected
        return item

    return await eventually(probe)


async def until_equal(read, expected):
    async def probe():
        assert await read() == expected
        return True

    await eventually(probe)


async def refusal(call):
    """The gRPC code, the stable reason and the places at fault of a call that must fail."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    trailer = caught.value.trailing_metadata()["grpc-status-details-bin"]
    info, request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status_pb2.Status.FromString(trailer).details:
        if not detail.Unpack(info):
            detail.Unpack(request)
    return caught.value.code().name, info.reason, *[v.field for v in request.field_violations]


async def until_queues(client, *expected):
    """Waits for these counts, however long the tasks have been ready."""

    async def counts():
        return [structs.replace(queue, ready_since_ms=0) for queue in await client.queues()]

    await until_equal(counts, [*expected])


async def child_of(stage, run, ref):
    """The run that the newest attempt at `ref` started, once it exists."""

    async def probe():
        made = await attempts(run, ref)
        with suppress(NotFound):
            return made and await stage.client.run(made[-1].sub_workflow_id).info()

    return stage.client.run((await eventually(probe)).workflow_id)


async def is_idle(stage, task_type, **options):
    """A slow machine is idle too, so a test also checks the state that explains the silence."""
    return not await stage.poll(task_type, seconds=0.2, **options)


async def open_runs(backends, namespace):
    return [key async for page in backends.open_runs(namespace) for key in page]


async def log_of(stage, run, ref="t"):
    """The lines of the ref's last attempt."""
    attempt = (await attempts(run, ref))[-1]
    return [line.text for line in await stage.client.task_logs(attempt.task_id)]


async def progress_of(run, ref="t"):
    """Waits until the ref's last attempt shows an output."""

    async def probe():
        return (made := await attempts(run, ref)) and made[-1].output

    return await eventually(probe)


async def failed_attempt(run, ref="t"):
    """The status and reason of the ref's only attempt, in a run that must not complete."""
    await failure(run)
    [attempt] = await attempts(run, ref)
    return attempt.status, attempt.reason
