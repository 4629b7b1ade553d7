"""One command to every run that a search finds.

The question carries the runs that it counted, and the browser sends them back a batch at a time.
No server remembers anything, so any control plane can take any batch.
"""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from stretto_model import payloads
from stretto_model.errors import NotFound, StrettoError, Unavailable, WrongState
from stretto_model.limits import MAX_BULK, MAX_SEARCH_WINDOW
from stretto_model.run.keys import RunKey, run_key
from stretto_model.run.statuses import OPEN_RUN, WorkflowStatus
from stretto_storage.ports import DefinitionKind
from stretto_ui.page_requests import PageRequest, done
from stretto_ui.run_lists import Results, every_run
from stretto_ui.run_search import read_search, search_in

SAMPLE_RUNS = 5
MOST_KINDS = 12
_REASON_LENGTH = 300


class Verb(Struct):
    # With a place for the runs.
    title: str
    # Each goes to all runs before the next begins, since retrying a parent also retries its child.
    steps: tuple[str, ...]
    effect: str


VERBS = {
    "retry": Verb(
        "Retry {}",
        ("retry",),
        "Each failed or canceled task gets another attempt. Work that is done is not repeated.",
    ),
    "upgrade": Verb(
        "Upgrade {}",
        ("upgrade",),
        "Each moves to the latest version and keeps its work. One that has failed stays so.",
    ),
    "mend": Verb(
        "Upgrade and retry {}",
        ("upgrade", "retry"),
        "Each moves to the latest version and keeps its work. Those that had ended are then "
        "retried, unless they refused the upgrade.",
    ),
    "cancel": Verb(
        "Cancel {}",
        ("cancel",),
        "Open tasks and sub-workflows are canceled, and then any clean-up runs.",
    ),
}


class Counted(Struct, array_like=True):
    """A run as the question saw it."""

    id: str
    updated_at: int
    is_open: bool
    # The version to upgrade it to, if its workflow had one.
    version: int | None


class _Batch(Struct, forbid_unknown_fields=True):
    runs: Annotated[list[Counted], Meta(min_length=1, max_length=MAX_BULK)]
    request_id: str = ""
    reason: str = ""


class _Ids(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(min_length=1, max_length=MAX_BULK)]


async def question(page_request: PageRequest) -> Response:
    name = page_request.text("verb") or "retry"
    if (verb := VERBS.get(name)) is None:
        raise _no_such_command(name)
    results = await every_run(page_request, read_search(page_request))
    is_too_many = results.is_partial or results.total > MAX_SEARCH_WINDOW
    rows = [] if is_too_many else results.rows
    latest = await _latest_versions(page_request, results) if "upgrade" in verb.steps else {}
    counted = [
        Counted(
            each.id, each.run.updated_at, each.run.status in OPEN_RUN, latest.get(each.run.name)
        )
        for each in rows
    ]
    return page_request.page(
        "bulk_question.html",
        verb=verb,
        search=search_in(page_request),
        results=results,
        is_too_many=is_too_many,
        most=MAX_SEARCH_WINDOW,
        counted=payloads.encode(counted).decode(),
        kinds=Counter((each.run.name, each.run.version, each.run.status) for each in rows),
        most_kinds=MOST_KINDS,
        latest=latest,
        # From the newest to the oldest, so that a search which is too wide shows it.
        sample=rows[:: -(-len(rows) // SAMPLE_RUNS) or 1],
    )


async def progress(page_request: PageRequest) -> Response:
    """An empty page, which its script fills from what the browser's tab remembers."""
    return page_request.page("bulk_progress.html", statuses=WorkflowStatus)


async def act(page_request: PageRequest) -> Response:
    verb, plane = page_request.request.path_params["verb"], page_request.plane
    batch = await page_request.form(_Batch)
    if verb not in ("retry", "upgrade", "cancel"):
        raise _no_such_command(verb)
    counted = {each.id: each for each in batch.runs}

    async def one(key: RunKey, request_id: str) -> None:
        run = await plane.queries.record(key)
        # The index lags, a question may stand for long, and a second tab may have answered it.
        has_continued = counted[key.id].is_open and run.successor_id
        if run.updated_at != counted[key.id].updated_at and not has_continued:
            raise WrongState(
                f"It has {'ended' if run.ended_at else 'been reopened'} since it was counted, "
                f"and was left alone. Its status was {run.status}."
            )
        if verb == "cancel":
            await plane.commands.cancel(key, request_id, batch.reason)
        elif verb == "upgrade":
            if (version := counted[key.id].version) is None:
                raise NotFound(f"The workflow {run.name!r} was not registered when it was counted.")
            await plane.commands.upgrade(key, request_id, version)
        else:
            # Two tabs that both get this far send the same request, which counts once.
            shared_id = f"{key.id}/{run.updated_at}/{len(run.versions)}"
            try:
                await plane.commands.retry(key, shared_id, resume_children=True)
            except WrongState:
                # A request that was once refused stays so, even if the cause has passed.
                await plane.commands.retry(key, request_id, resume_children=True)

    outcomes = await plane.commands.each(page_request.namespace, [*counted], batch.request_id, one)
    return done("", refusals=_refusals(outcomes))


async def statuses(page_request: PageRequest) -> Response:
    """How the runs stand now. A deleted one is left out."""
    keys = [run_key(page_request.namespace, each) for each in (await page_request.form(_Ids)).ids]
    records = await page_request.plane.queries.records(keys)
    runs = {
        key.id: [run.status, run.reason[:_REASON_LENGTH]] for key, run in records.items() if run
    }
    return done("", runs=runs)


def _refusals(outcomes: dict[str, StrettoError | None]) -> list[tuple[str, str, bool]]:
    """Each with whether it may pass, so that the run is worth sending again."""
    return [
        (run_id, str(refusal)[:_REASON_LENGTH], isinstance(refusal, Unavailable))
        for run_id, refusal in outcomes.items()
        if refusal
    ]


async def _latest_versions(page_request: PageRequest, results: Results) -> dict[str, int]:
    """The question names them, so a version that is registered later is not used."""
    latest, definitions = {}, page_request.plane.definitions
    for name in {each.run.name for each in results.rows}:
        if found := await definitions.versions(
            page_request.namespace, DefinitionKind.WORKFLOWS, name
        ):
            latest[name] = found[-1]
    return latest


def _no_such_command(name: str) -> NotFound:
    return NotFound(f"There is no command {name[:50]!r} for a whole search.")
