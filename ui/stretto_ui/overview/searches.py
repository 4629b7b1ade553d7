"""Counts of runs, and the searches behind them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct

from stretto_model.errors import InvalidArgument
from stretto_model.search.grammar import quoted
from stretto_model.search.hits import WorkflowHit
from stretto_ui import links
from stretto_ui.page_requests import PageRequest


class Figure(Struct):
    # None if they have not been counted.
    count: int | None
    query: str
    # Of the workflow, if they are all of one.
    name: str = ""

    @property
    def link(self) -> str:
        return links.to("/", q=self.query, name=self.name)

    def command(self, verb: str) -> str:
        return links.to("/bulk", verb=verb, q=self.query, name=self.name)


def both(*clauses: str) -> str:
    return " AND ".join(filter(None, clauses))


def equal(field: str, value: str) -> str:
    return f"{field} = {quoted(value)}"


def of_workflow(name: str) -> str:
    """No name stands for every workflow."""
    return name and equal("workflowType", name)


def among(statuses: Iterable[str]) -> str:
    first, *others = names = sorted(statuses)
    return f"status IN ({', '.join(names)})" if others else f"status = {first}"


def during(field: str, since: int, until: int) -> str:
    return f"{field} >= {instant(since)} AND {field} < {instant(until)}"


def instant(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


async def runs_with_task(page_request: PageRequest, tasks: str, name: str) -> Figure:
    """Counts the runs with a search of their own, since one run may have many such tasks."""
    query, search = f"HAS TASK ({tasks})", page_request.plane.search
    try:
        asked = both(of_workflow(name), query)
        found = await search.find(WorkflowHit, page_request.namespace, asked, size=0)
    except InvalidArgument:
        return Figure(None, query, name)
    return Figure(found.total, query, name)
