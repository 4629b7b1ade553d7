"""One attempt at a task, beside the others."""

from contextlib import suppress
from datetime import UTC, datetime

from starlette.responses import Response

from stretto_model.bare_values import unwrap_json
from stretto_model.clock import now_ms
from stretto_model.definition.definitions import SET_VARIABLE
from stretto_model.errors import LimitExceeded, NotFound
from stretto_model.run.records import LogLine, TaskKind
from stretto_ui import timeline
from stretto_ui.looks import look, look_of_row
from stretto_ui.page_requests import PageRequest, download
from stretto_ui.pages.run import frame_of

SHOWN_LOG_LINES = 200
SHOWN_LOG_CHARACTERS = 40_000


async def page(page_request: PageRequest) -> Response:
    plane, task_id = page_request.plane, page_request.request.path_params["task_id"]
    details = await plane.queries.task(page_request.namespace, task_id, with_gathered=False)
    frame = await frame_of(page_request, details.run)
    key, run, row = frame.key, frame.run, details.row
    if details.output is None and await plane.browser.is_small(key, run):
        # If it is too large to assemble, its download says so.
        with suppress(LimitExceeded):
            details = await plane.queries.task(page_request.namespace, task_id)
    history = await plane.browser.history(key, run, row, is_current=details.is_current)
    log = await plane.logs.read(page_request.namespace, task_id)
    return frame.page(
        "task.html",
        task_id=task_id,
        details=details,
        row=row,
        item=history.item,
        name=history.name,
        state_exit=await plane.browser.state_exit(run, details),
        node=history.node,
        python=history.line,
        look=look_of_row(row) if row.outcome else look(history.item.state),
        line=timeline.of_rows(key.id, [row], now_ms()).lines[0],
        attempts=timeline.of_rows(key.id, reversed(history.attempts), now_ms()),
        log=_tail(log),
        log_length=len(log),
        is_completable=not row.outcome
        and (row.task.kind is TaskKind.WAIT or bool(row.progress and row.progress.parked)),
    )


async def file(page_request: PageRequest) -> Response:
    task_id, part = (
        page_request.request.path_params["task_id"],
        page_request.request.path_params["part"],
    )
    if part == "log":
        log = await page_request.plane.logs.read(page_request.namespace, task_id)
        text = "".join(f"{_stamp(line)} {line.text}\n" for line in log)
        return download(text.encode(), f"{task_id}.log", "text/plain")
    details = await page_request.plane.queries.task(
        page_request.namespace, task_id, with_gathered=part == "output"
    )
    parts = {"input": details.input, "output": details.output, "late-output": details.late_output}
    # Only a task of this type can be a state's exit.
    if details.row.task.task_type == SET_VARIABLE:
        run = await page_request.plane.queries.record(details.run)
        if state_exit := await page_request.plane.browser.state_exit(run, details):
            parts |= {"output": state_exit.output, "variables": state_exit.assigned}
    if (found := parts.get(part)) is None:
        raise NotFound(f"The task {task_id} has no {part[:50]}.")
    return download(unwrap_json(found), f"{task_id}-{part}.json")


def _tail(log: list[LogLine]) -> list[LogLine]:
    """The end is where a failure shows."""
    shown, room = [], SHOWN_LOG_CHARACTERS
    for line in reversed(log[-SHOWN_LOG_LINES:]):
        if (room := room - len(line.text)) < 0:
            break
        shown.append(line)
    return shown[::-1]


def _stamp(line: LogLine) -> str:
    try:
        return datetime.fromtimestamp(line.at / 1000, UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        return str(line.at)
