"""Schedules and their history as text."""

import json
from collections.abc import Sequence

from stretto import BackfillProgress, Firing, ScheduleInfo
from stretto_cli.output.render import render_table
from stretto_cli.output.streams import one_line
from stretto_model.schedule.wording import duration_text, time_text, zone_of


def render_next_times(info: ScheduleInfo) -> str:
    if info.paused:
        return f"It is paused{': ' + one_line(info.pause_reason) if info.pause_reason else '.'}"
    if not info.next_times_ms:
        return "It has no more ticks."
    return "\n".join(["Next:", *(f"  {_time(at, info)}" for at in info.next_times_ms)])


def render_schedule(info: ScheduleInfo, history: Sequence[Firing]) -> str:
    version = "" if info.workflow_version is None else f" version {info.workflow_version}"
    facts = {
        "Schedule": info.name,
        "About": info.description,
        "Workflow": info.workflow_name + version,
        "Input": json.dumps(info.input, ensure_ascii=False) if info.input else "",
        "When": _when(info),
        "From": _time(info.start_at_ms, info),
        "Until": _time(info.end_at_ms, info),
        "Jitter": duration_text(info.jitter_ms) if info.jitter_ms else "",
        "Overlap": info.overlap.lower() + (f", {info.waiting} waiting" if info.waiting else ""),
        "Catch up": "every tick" if info.catch_up else "only the latest tick",
        "Missed": _progress(info.catching_up, info),
        "Backfill": _progress(info.backfill, info),
    }
    lines = [f"{name + ':':<10}{one_line(value)}" for name, value in facts.items() if value]
    lines.append(render_next_times(info))
    if history:
        header = ["SCHEDULED", "BY", "STATUS", "RUN", "REASON"]
        lines += ["", render_table([header, *(_firing(each, info) for each in history)])]
    return "\n".join(lines)


def render_schedules(schedules: Sequence[ScheduleInfo]) -> str:
    rows = [[each.name, each.workflow_name, _when(each), _next(each)] for each in schedules]
    return render_table([["NAME", "WORKFLOW", "WHEN", "NEXT"], *rows])


def _firing(firing: Firing, info: ScheduleInfo) -> list[str]:
    through = f"Through {_time(firing.through_ms, info)}. " if firing.through_ms else ""
    is_started = firing.status == "STARTED" and firing.workflow_status
    return [
        _time(firing.scheduled_at_ms, info),
        firing.origin.lower(),
        str(firing.workflow_status if is_started else firing.status),
        firing.workflow_id,
        through + firing.reason,
    ]


def _progress(backfill: BackfillProgress | None, info: ScheduleInfo) -> str:
    if not backfill:
        return ""
    rest = f", next {_time(backfill.next_at_ms, info)}" if backfill.next_at_ms else ""
    return f"{backfill.open_runs} open{rest}, through {_time(backfill.end_at_ms, info)}"


def _next(info: ScheduleInfo) -> str:
    if info.next_times_ms:
        return _time(info.next_times_ms[0], info)
    return "paused" if info.paused else "ended"


def _when(info: ScheduleInfo) -> str:
    crons = "; ".join(f"{each.expression} ({each.zone})" for each in info.crons)
    return crons or f"every {duration_text(info.every_ms)}"


def _time(ms: int, info: ScheduleInfo) -> str:
    return time_text(ms, zone_of(info.crons)) if ms else ""
