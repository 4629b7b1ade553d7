"""Commands that steer runs. Each takes several ids, and goes on past a refusal."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from stretto_cli.asking import confirm_deletion
from stretto_cli.commands import options
from stretto_cli.commands.connection import Connection, connected
from stretto_cli.each_run import steer_each
from stretto_cli.files import check_one_reads_stdin, read_ids, read_object
from stretto_cli.running import perform, reported
from stretto_model.limits import MAX_INT32

Ids = Annotated[
    list[str], typer.Argument(metavar="ID...", help="Runs, or - to read ids from standard input.")
]
Reason = Annotated[str, typer.Option(help="Kept as the cause.", show_default=False)]
Payload = Annotated[
    str | None, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for standard input.")
]


class Ending(StrEnum):
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    FAILED_WITH_TERMINAL_ERROR = "FAILED_WITH_TERMINAL_ERROR"
    CANCELED = "CANCELED"


@connected
def pause(
    connection: Connection,
    ids: Ids,
    as_json: options.AsJson = False,
) -> None:
    """Stop runs from scheduling new tasks."""
    _steer("pause", ids, connection, as_json)


@connected
def resume(
    connection: Connection,
    ids: Ids,
    as_json: options.AsJson = False,
) -> None:
    """Continue paused runs."""
    _steer("resume", ids, connection, as_json)


@connected
def cancel(
    connection: Connection,
    ids: Ids,
    reason: Reason = "",
    as_json: options.AsJson = False,
) -> None:
    """Stop runs' work, and let them clean up before they end."""
    _steer("cancel", ids, connection, as_json, reason=reason)


@connected
def terminate(
    connection: Connection,
    ids: Ids,
    reason: Reason = "",
    trigger: Annotated[
        bool, typer.Option("--trigger-failure-workflow", help="Start their failure workflows.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """End runs at once, with no clean-up, and cancel their open tasks."""
    _steer("terminate", ids, connection, as_json, reason=reason, trigger_failure_workflow=trigger)


@connected
def upgrade(
    connection: Connection,
    ids: Ids,
    to_version: Annotated[
        int | None, typer.Option(min=0, max=MAX_INT32, help="The highest by default.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would happen, or why it is refused.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Move runs to another version, keeping their finished work. A failed run then takes retry."""
    _steer("upgrade", ids, connection, as_json, version=to_version, dry_run=dry_run)


@connected
def restart(
    connection: Connection,
    ids: Ids,
    use_latest: Annotated[
        bool, typer.Option("--use-latest", help="Use the definitions as they are now.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Begin ended runs again from the top."""
    _steer("restart", ids, connection, as_json, use_latest=use_latest)


@connected
def retry(
    connection: Connection,
    ids: Ids,
    resume_children: Annotated[
        bool, typer.Option("--resume-children", help="Go on inside failed sub-workflows.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Give the unsuccessful tasks of ended runs another attempt."""
    _steer("retry", ids, connection, as_json, resume_children=resume_children)


@connected
def rerun(
    connection: Connection,
    ids: Ids,
    task_id: Annotated[str | None, typer.Option(help="Where to begin. The top by default.")] = None,
    task_input: Payload = None,
    input: Payload = None,
    correlation_id: Annotated[str | None, typer.Option(help="A new label.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run ended runs again from a task, or with another input."""
    given = _payloads(ids, as_json, task_input=task_input, input=input)
    given |= {"task_id": task_id, "correlation_id": correlation_id}
    _steer("rerun", ids, connection, as_json, **given)


@connected
def skip(
    connection: Connection,
    ids: Ids,
    ref: Annotated[str, typer.Option(help="The task's reference name.")],
    input: Payload = None,
    output: Payload = None,
    as_json: options.AsJson = False,
) -> None:
    """Have runs pass by a task that they have not reached."""
    given = _payloads(ids, as_json, input=input, output=output)
    _steer("skip", ids, connection, as_json, ref=ref, **given)


@connected
def signal(
    connection: Connection,
    ids: Ids,
    ref: Annotated[str | None, typer.Option(help="The first open WAIT by default.")] = None,
    output: Payload = None,
    status: Annotated[
        Ending, typer.Option(case_sensitive=False, help="How the task ends.")
    ] = Ending.COMPLETED,
    reason: Reason = "",
    signal_id: Annotated[str, typer.Option(help="Signals with the same id count once.")] = "",
    as_json: options.AsJson = False,
) -> None:
    """End a waiting task in each run. A signal that comes early is kept."""
    given = _payloads(ids, as_json, output=output)
    given |= {"ref": ref, "status": status, "reason": reason, "signal_id": signal_id}
    _steer("signal", ids, connection, as_json, **given)


@connected
def delete(
    connection: Connection,
    ids: Ids,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """End runs and erase them for good."""
    with reported(as_json=as_json):
        if not yes:
            _confirm_deletion(ids, connection.namespace)
    _steer("delete", ids, connection, as_json)


def _confirm_deletion(ids: list[str], namespace: str | None) -> None:
    count = len(set(ids))
    what = f"{count:,} workflows" if count > 1 else "this workflow"
    where = f" from {namespace!r}" if namespace else ""
    confirm_deletion(f"Erase {what}{where} for good?", is_input_taken="-" in ids)


def _payloads(ids: list[str], as_json: bool, **given: str | None) -> dict[str, Any]:
    with reported(as_json=as_json):
        check_one_reads_stdin(*ids, *given.values())
        return {
            name: read_object(text, f"--{name.replace('_', '-')}")
            for name, text in given.items()
            if text is not None
        }


def _steer(
    action: str, ids: list[str], connection: Connection, as_json: bool, **given: Any
) -> None:
    async def work() -> None:
        async with connection.client() as client:
            await steer_each(client, distinct, action, given, as_json=as_json)

    with reported(as_json=as_json):
        distinct = read_ids(ids)
    perform(work(), as_json=as_json)
