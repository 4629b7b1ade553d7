"""Searches and lookups by correlation id. What was deleted since it was indexed is left out."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress

from starlette.responses import Response

from stretto_control_plane.rest import answers, shapes, summaries, views
from stretto_control_plane.rest.calls import Call, refuse
from stretto_control_plane.rest.summaries import FoundTask, FoundWorkflow, SearchResult
from stretto_control_plane.rest.table import Routes
from stretto_model.arguments import check_range
from stretto_model.errors import NotFound
from stretto_model.limits import MAX_BULK
from stretto_model.payloads import encode
from stretto_model.search.hits import Found, TaskHit, WorkflowHit

route = Routes("/api")


@route("GET /workflow/search", SearchResult[FoundWorkflow])
async def search(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
    classifier: str = "",
    top_level_only: bool = False,
) -> Response:
    """Find workflows, and give a summary of each."""
    found = await _workflows(call, query, free_text, sort, start, size, classifier, top_level_only)
    return answers.json(SearchResult(found.total, [*map(summaries.workflow_summary, found.hits)]))


@route("GET /workflow/search-v2", SearchResult[shapes.Workflow])
async def search_whole(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
    classifier: str = "",
    top_level_only: bool = False,
) -> Response:
    """Find workflows, and give each without its tasks."""
    found = await _workflows(call, query, free_text, sort, start, size, classifier, top_level_only)
    return await _result(found.total, _whole(call, (hit.id for hit in found.hits), False))


@route("GET /workflow/search-by-tasks", SearchResult[FoundWorkflow])
async def search_by_tasks(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
) -> Response:
    """Find a page of tasks, and give a summary of each one's workflow."""
    tasks = await call.plane.search.find(
        TaskHit, call.namespace, query, free_text, sort, start, size
    )
    found = await call.plane.search.workflows_of(call.namespace, tasks)
    return answers.json(SearchResult(found.total, [*map(summaries.workflow_summary, found.hits)]))


@route("GET /workflow/search-by-tasks-v2", SearchResult[shapes.Workflow])
async def search_whole_by_tasks(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
) -> Response:
    """Find a page of tasks, and give each one's workflow without its tasks."""
    tasks = await call.plane.search.find(
        TaskHit, call.namespace, query, free_text, sort, start, size
    )
    found = await call.plane.search.workflows_of(call.namespace, tasks)
    return await _result(found.total, _whole(call, (hit.id for hit in found.hits), False))


@route("GET /tasks/search", SearchResult[FoundTask])
async def search_tasks(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
) -> Response:
    """Find tasks, and give a summary of each."""
    found = await call.plane.search.find(
        TaskHit, call.namespace, query, free_text, sort, start, size
    )
    return answers.json(SearchResult(found.total, [*map(summaries.task_summary, found.hits)]))


@route("GET /tasks/search-v2", SearchResult[shapes.Task])
async def search_whole_tasks(
    call: Call,
    *,
    query: str = "",
    free_text: str = "*",
    sort: str = "",
    start: int = 0,
    size: int = 100,
) -> Response:
    """Find tasks, and give each whole."""
    found = await call.plane.search.find(
        TaskHit, call.namespace, query, free_text, sort, start, size
    )

    async def tasks() -> AsyncIterator[shapes.Task]:
        for hit in found.hits:
            with suppress(NotFound):
                yield await views.read_task(call, hit.id)

    return await _result(found.total, answers.array(tasks()))


@route("GET /workflow/{name}/correlated/{correlationId}", list[shapes.Workflow])
async def get_correlated(
    call: Call,
    name: str,
    correlation_id: str,
    *,
    include_closed: bool = False,
    include_tasks: bool = False,
) -> Response:
    """List the open workflows of a name that have a correlation id."""
    hits = await call.plane.search.correlated(
        call.namespace, [name], [correlation_id], include_closed=include_closed
    )
    return await answers.streamed(_whole(call, (hit.id for hit in hits), include_tasks))


@route("POST /workflow/{name}/correlated", dict[str, list[shapes.Workflow]])
async def get_each_correlated(
    call: Call,
    name: str,
    *,
    include_closed: bool = False,
    include_tasks: bool = False,
    body: list[str],
) -> Response:
    """List the open workflows of a name, for each of these correlation ids."""
    return await _by_correlation(call, [name], body, include_closed, include_tasks)


@route("POST /workflow/correlated/batch", dict[str, list[shapes.Workflow]])
async def get_each_correlated_of_names(
    call: Call,
    *,
    include_closed: bool = False,
    include_tasks: bool = False,
    body: summaries.CorrelationRequest,
) -> Response:
    """List the open workflows of several names, for each of these correlation ids."""
    names, ids = body.workflow_names, body.correlation_ids
    return await _by_correlation(call, names, ids, include_closed, include_tasks)


@route("POST /workflow/bulk/search", summaries.BulkWorkflows)
async def get_each(call: Call, *, include_tasks: bool = True, body: list[str]) -> Response:
    """Read the workflows with these ids. It needs no search index."""
    check_range("The number of workflow ids", len(body), 1, MAX_BULK)
    errors: dict[str, str] = {}

    async def pieces() -> AsyncIterator[bytes]:
        yield b'{"bulkSuccessfulResults":'
        async for piece in _whole(call, dict.fromkeys(body), include_tasks, errors):
            yield piece
        yield b',"bulkErrorResults":%s}' % encode(errors)

    return await answers.streamed(pieces())


async def _workflows(
    call: Call,
    query: str,
    free_text: str,
    sort: str,
    start: int,
    size: int,
    classifier: str,
    top_level_only: bool,
) -> Found[WorkflowHit]:
    refuse(classifier, "classifier", "workflows have none. Search by workflowType.")
    return await call.plane.search.find(
        WorkflowHit, call.namespace, query, free_text, sort, start, size, top_level_only
    )


async def _by_correlation(
    call: Call, names: Sequence[str], ids: Sequence[str], include_closed: bool, include_tasks: bool
) -> Response:
    hits = await call.plane.search.correlated(
        call.namespace, names, ids, include_closed=include_closed
    )
    runs: dict[str, list[str]] = {each: [] for each in ids}
    for hit in hits:
        runs[hit.correlation_id].append(hit.id)

    async def pieces() -> AsyncIterator[bytes]:
        for position, (correlation_id, run_ids) in enumerate(runs.items()):
            yield (b"," if position else b"{") + encode(correlation_id) + b":"
            async for piece in _whole(call, run_ids, include_tasks):
                yield piece
        yield b"}"

    return await answers.streamed(pieces())


async def _result(total: int, results: AsyncIterator[bytes]) -> Response:
    async def pieces() -> AsyncIterator[bytes]:
        yield b'{"totalHits":%d,"results":' % total
        async for piece in results:
            yield piece
        yield b"}"

    return await answers.streamed(pieces())


async def _whole(
    call: Call, ids: Iterable[str], include_tasks: bool, errors: dict[str, str] | None = None
) -> AsyncIterator[bytes]:
    """An array of workflows, read one at a time."""
    yield b"["
    separator = b""
    for run_id in ids:
        try:
            details = await views.read_run(call, key := call.run(run_id))
        except NotFound as error:
            if errors is not None:
                errors[run_id] = str(error)
            continue
        head = views.workflow(details, await call.written.get(key, details.run))
        yield separator
        separator = b","
        if include_tasks:
            async for piece in views.with_tasks(head, views.all_tasks(call, key, details.run)):
                yield piece
        else:
            head.tasks = []
            yield encode(head)
    yield b"]"
