"""Finding runs: through the search index, or else among those that are open."""

import asyncio
from contextlib import aclosing, suppress

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from stretto_model.errors import InvalidArgument, NotFound
from stretto_model.keys import run_key, task_address
from stretto_model.records import Run
from stretto_model.statuses import WorkflowStatus
from stretto_storage.ports import Shelf
from stretto_ui import links
from stretto_ui.run_search import PERIODS, RunSearch, read_search
from stretto_ui.visits import Visit

PAGE_RUNS = 50
MAX_OPEN_RUNS = 5_000
_OPEN_RUNS_SECONDS = 3
_SUGGESTED_NAMES = 200


class Listed(Struct):
    id: str
    run: Run
    input: str = ""


class Results(Struct):
    rows: list[Listed] = []
    total: int = 0
    # How many of them can be paged through.
    reach: int = 0
    # There may be more than `total`.
    is_partial: bool = False


async def page(visit: Visit) -> Response:
    if address := await _named_page(visit, visit.text("q").strip()):
        return RedirectResponse(address, 303)
    start, problem = visit.number("skip") or 0, ""
    try:
        results = await _open_runs(visit, read_search(visit), start)
    except InvalidArgument as error:
        results, problem = Results(), str(error)
    names, _ = await visit.plane.definitions.page(
        visit.namespace, Shelf.WORKFLOWS, _SUGGESTED_NAMES, ""
    )
    return visit.page(
        "runs.html",
        status_code=400 if problem else 200,
        results=results,
        problem=problem,
        start=start,
        page_runs=PAGE_RUNS,
        has_index=False,
        names=dict(names),
        statuses=WorkflowStatus,
        periods=PERIODS,
    )


async def _named_page(visit: Visit, text: str) -> str:
    """The page of the run or task that has this id, if any."""
    if task_address(visit.namespace, text):
        return links.task(text)
    with suppress(NotFound):
        await visit.plane.queries.record(run_key(visit.namespace, text))
        return links.run(text)
    return ""


async def _open_runs(visit: Visit, search: RunSearch, start: int) -> Results:
    found, seen, is_partial = [], 0, True
    with suppress(TimeoutError):
        async with (
            asyncio.timeout(_OPEN_RUNS_SECONDS),
            aclosing(visit.plane.queries.open_runs(visit.namespace)) as open_runs,
        ):
            async for key, run in open_runs:
                if search.admits(run):
                    found.append(Listed(key.id, run))
                if (seen := seen + 1) == MAX_OPEN_RUNS:
                    break
            else:
                is_partial = False
    found.sort(key=lambda each: (each.run.started_at, each.id), reverse=True)
    return Results(found[start : start + PAGE_RUNS], len(found), len(found), is_partial)
