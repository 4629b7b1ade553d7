"""Runs, and what remains of them, as text for a person."""

from datetime import datetime

from stretto import Remaining, WaitReason, WorkCounts, WorkflowInfo, WorkItem, WorkState
from stretto_cli.output import one_line
from stretto_model.clock import now_ms

_WIDEST_REF = 40


def render_status(run: WorkflowInfo, counts: WorkCounts) -> str:
    elapsed = _duration((run.ended_at_ms or now_ms()) - run.started_at_ms)
    lines = {
        "workflow": f"{run.name}, version {run.version}",
        "id": run.workflow_id,
        "status": run.status,
        "reason": run.reason,
        "correlation": run.correlation_id,
        "started": _time(run.started_at_ms),
        "ended": run.ended_at_ms and _time(run.ended_at_ms),
        "took" if run.ended_at_ms else "so far": elapsed,
        "tasks": render_counts(counts),
    }
    return "\n".join(f"{label:<12}{one_line(str(text))}" for label, text in lines.items() if text)


def render_remaining(remaining: Remaining) -> str:
    lines = [f"{one_line(remaining.name)} is {remaining.status}: {render_counts(remaining.counts)}"]
    if remaining.reason:
        lines.append(one_line(remaining.reason))
    refs = [one_line(item.ref) for item in remaining.items]
    width = min(max(map(len, refs), default=0), _WIDEST_REF)
    for ref, item in zip(refs, remaining.items, strict=True):
        lines.append(f"  {_words(item.state):<12} {ref:<{width}}  {describe(item)}".rstrip())
    if remaining.omitted:
        lines.append(f"  and {remaining.omitted:,} more, which the counts include")
    return "\n".join(lines)


def render_counts(counts: WorkCounts) -> str:
    others = [
        f"{counts.of(state):,} {_words(state)}"
        for state in WorkState
        if state is not WorkState.DONE and counts.of(state)
    ]
    return ", ".join([f"{counts.done:,} of {counts.total:,} done", *others])


def describe(item: WorkItem) -> str:
    parts = []
    if item.fan_out:
        parts.append(render_counts(item.fan_out))
    elif item.state is WorkState.RUNNING:
        parts.append(f"on {item.worker_id or 'a worker'}" + _later_attempt(item))
    elif item.state is WorkState.DONE and item.attempt > 1:
        parts.append(f"on attempt {item.attempt}")
    if item.next_at_ms:
        verb = "next attempt" if item.state is WorkState.RETRYING else "due"
        parts.append(f"{verb} in {_duration(item.next_at_ms - now_ms())}")
    if item.waiting_for is WaitReason.RESUME and "paused" not in item.detail:
        parts.append("the workflow is paused")
    return one_line("; ".join(filter(None, [*parts, item.detail])))


def _later_attempt(item: WorkItem) -> str:
    return f", attempt {item.attempt}" if item.attempt > 1 else ""


def _words(state: WorkState) -> str:
    return state.lower().replace("_", " ")


def _time(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _duration(milliseconds: int) -> str:
    seconds = max(milliseconds, 0) / 1000
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s"
