"""The task queues, and the workers that serve them."""

from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct
from starlette.responses import Response

from stretto_model.errors import LimitExceeded, Unavailable
from stretto_model.run.queue_names import queue_label, queue_name
from stretto_model.run.remaining import Queue
from stretto_model.search.hits import TaskHit
from stretto_storage.ports import WorkerInfo
from stretto_ui.page_requests import PageRequest

MAX_LISTED = 200


class Worker(Struct):
    worker_id: str
    task_types: list[str]
    seen_at: int
    # How many tasks it has, if it is known only by those.
    busy_with: int = 0


def is_unserved(queue: Queue, own_types: Collection[str], patient_since: int = 0) -> bool:
    """A worker that polls is not heard from while it works, so a running task stands for one.

    It may have died, so it no longer does once a task has been ready from before `patient_since`.
    """
    is_busy = queue.running and not 0 < queue.ready_since_ms < patient_since
    # A control plane joins its own queues only once a task is due.
    is_attended = queue.task_type in own_types or queue.workers or is_busy
    return bool(queue.ready or queue.delayed) and not is_attended


async def page(page_request: PageRequest) -> Response:
    overview, wanted = page_request.plane.overview, page_request.text("q").strip().casefold()
    own_types = page_request.plane.dispatcher.own_types
    queues = await overview.queues(page_request.namespace)
    connected = await overview.workers(page_request.namespace)
    workers = [Worker(each.worker_id, each.task_types, each.seen_at) for each in connected]
    workers += await _busy_workers(page_request, queues, connected)
    queues = [each for each in queues if wanted in each.task_type.casefold()]
    workers = [
        each
        for each in workers
        if any(wanted in text.casefold() for text in (each.worker_id, *each.task_types))
    ]
    return page_request.page(
        "queues.html",
        queues=sorted(queues, key=lambda each: (not is_unserved(each, own_types), -each.ready)),
        unserved=[each.task_type for each in queues if is_unserved(each, own_types)],
        workers=sorted(workers, key=lambda each: each.worker_id),
        server_types=own_types,
        most=MAX_LISTED,
    )


async def _busy_workers(
    page_request: PageRequest, queues: list[Queue], connected: list[WorkerInfo]
) -> list[Worker]:
    """The workers that have tasks and are not connected. Only the search index knows them."""
    plane, busy = page_request.plane, dict[str, Worker]()
    in_use = {each.task_type for each in queues if each.running} - plane.dispatcher.own_types
    if not (in_use and plane.search.is_on):
        return []
    known = {each.worker_id for each in connected}
    with suppress(Unavailable, LimitExceeded):
        groups = await plane.search.group(
            *(TaskHit, page_request.namespace, "status = IN_PROGRESS AND workerId IS NOT NULL"),
            *("worker_id", "task_type", "domain"),
            size=len(connected) + 10 * MAX_LISTED,
            measured="updated_at",
        )
        for group in groups.largest:
            worker_id, label = group.key[0], queue_label(queue_name(*group.key[1:]))
            if label in in_use and worker_id not in known:
                worker = busy.setdefault(worker_id, Worker(worker_id, [], 0))
                worker.task_types.append(label)
                worker.seen_at = max(worker.seen_at, group.greatest)
                worker.busy_with += group.count
    return list(busy.values())
