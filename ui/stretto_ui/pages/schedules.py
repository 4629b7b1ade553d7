"""Schedules: the list, one schedule with its history, and the forms that steer it."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from urllib.parse import unquote

from msgspec import Struct
from starlette.responses import Response

from stretto_control_plane.schedules.queries import StoredSchedule
from stretto_model.arguments import check_text
from stretto_model.bare_values import unwrap_json
from stretto_model.clock import epoch_ms, now_ms
from stretto_model.errors import NotFound, WrongState
from stretto_model.run.commands import Backfill
from stretto_model.run.records import Run
from stretto_model.schedule.records import HistoryEntry
from stretto_model.schedule.timing import Timing
from stretto_model.schedule.wording import duration_text, parse_end, parse_time, time_text, zone_of
from stretto_model.schedule.zones import zone_named
from stretto_model.search.grammar import quoted
from stretto_ui.page_requests import Form, PageRequest, done, download, whole_number
from stretto_ui.pages.definitions import PAGE_NAMES

NEXT_TIMES = 5
_PAGE_ENTRIES = 25


class Fired(Struct):
    entry: HistoryEntry
    # None if it started none, or if that has been deleted or archived.
    run: Run | None


class _Named(Form):
    name: str
    # The schedule's id. One that is created under the same name has another.
    shown: str


class _Pause(_Named):
    reason: str = ""


class _Backfill(_Named):
    # The zone that the dialog named, which the schedule may no longer have.
    zone: str
    start: str
    end: str = ""
    concurrency: str = ""


async def index(page_request: PageRequest) -> Response:
    wanted, listed = page_request.text("q").strip().casefold(), []
    queries, after = page_request.plane.schedule_queries, page_request.text("after")
    async with aclosing(queries.every(page_request.namespace, after)) as found:
        async for each in found:
            if wanted in f"{each.schedule.name}\n{each.schedule.target.name}".casefold():
                listed.append(each)
            if len(listed) > PAGE_NAMES:
                break
    shown = listed[:PAGE_NAMES]
    latest = await asyncio.gather(*(_history(page_request, each, 1) for each in shown))
    return page_request.page(
        "schedules.html",
        listed=list(zip(shown, latest, strict=True)),
        has_more=len(listed) > PAGE_NAMES,
        duration_text=duration_text,
    )


async def page(page_request: PageRequest) -> Response:
    stored, before = await named(page_request), page_request.number("before")
    history = await _history(page_request, stored, _PAGE_ENTRIES, before)
    oldest = stored.state.history_count - stored.history_length + 1
    given = await page_request.plane.schedule_queries.payloads(stored)
    return page_request.page(
        "schedule.html",
        stored=stored,
        input=given.input,
        is_inline=bool(given.definition),
        history=history,
        has_older=bool(history) and history[-1].entry.number > oldest,
        next_times=stored.next_times(NEXT_TIMES),
        its_runs=f"scheduleName = {quoted(stored.schedule.name)}",
        in_zone=in_zone_of(stored.schedule.timing),
        duration_text=duration_text,
    )


async def file(page_request: PageRequest) -> Response:
    given = await page_request.plane.schedule_queries.payloads(await named(page_request))
    return download(unwrap_json(given.input), "schedule-input.json")


async def pause(page_request: PageRequest) -> Response:
    await _require_as_shown(page_request, form := await page_request.form(_Pause))
    await page_request.plane.schedule_commands.pause(
        page_request.namespace, form.name, form.reason, form.request_id
    )
    return done("Paused the schedule.")


async def resume(page_request: PageRequest) -> Response:
    await _require_as_shown(page_request, form := await page_request.form(_Named))
    await page_request.plane.schedule_commands.resume(
        page_request.namespace, form.name, form.request_id
    )
    return done("Resumed the schedule.")


async def trigger(page_request: PageRequest) -> Response:
    plane, namespace = page_request.plane, page_request.namespace
    await _require_as_shown(page_request, form := await page_request.form(_Named))
    with plane.overload.admit(namespace, 0):
        triggered = await plane.schedule_commands.trigger(namespace, form.name, form.request_id)
    if triggered.is_waiting:
        return done("The run will start once the earlier one has ended.")
    return done("Started a run.")


async def backfill(page_request: PageRequest) -> Response:
    await _require_as_shown(page_request, form := await page_request.form(_Backfill))
    zone, end = zone_named(check_text("The time zone", form.zone)), form.end.strip()
    command = Backfill(
        form.request_id,
        epoch_ms(parse_time("The start", form.start.strip(), zone)),
        epoch_ms(parse_end("The end", end, zone)) if end else now_ms(),
        whole_number(form.concurrency.strip() or "1", "concurrency"),
    )
    await page_request.plane.schedule_commands.backfill(page_request.namespace, form.name, command)
    return done("The backfill has begun.")


async def stop_backfill(page_request: PageRequest) -> Response:
    await _require_as_shown(page_request, form := await page_request.form(_Named))
    await page_request.plane.schedule_commands.stop_backfill(
        page_request.namespace, form.name, form.request_id
    )
    return done("Stopped the backfill. Its open runs carry on.")


async def delete(page_request: PageRequest) -> Response:
    form = await page_request.form(_Named)
    try:
        await _require_as_shown(page_request, form)
        await page_request.plane.schedule_commands.delete(page_request.namespace, form.name)
    except NotFound:
        return done("It has been deleted already.", "/schedules")
    return done(f"Deleted the schedule {form.name}.", "/schedules")


async def named(page_request: PageRequest) -> StoredSchedule:
    name = unquote(page_request.request.path_params.get("name", "")) or page_request.text("name")
    return await page_request.plane.schedule_queries.get(page_request.namespace, name)


def in_zone_of(timing: Timing) -> Callable[[int], str]:
    return partial(time_text, zone=zone_of(timing.crons))


async def _require_as_shown(page_request: PageRequest, form: _Named) -> None:
    stored = await page_request.plane.schedule_queries.get(page_request.namespace, form.name)
    if stored.key.id != form.shown:
        raise WrongState(
            f"The schedule {form.name!r} has been deleted and created again since you opened it. "
            "Reload the page to look at it."
        )


async def _history(
    page_request: PageRequest, stored: StoredSchedule, count: int, before: int | None = None
) -> list[Fired]:
    queries = page_request.plane.schedule_queries
    entries = await queries.history(stored, count, before)
    return list(map(Fired, entries, await queries.runs_of(page_request.namespace, entries)))
