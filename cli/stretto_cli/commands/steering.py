"""Commands that steer runs. Each takes several ids, and goes on past a refusal."""

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from stretto import InvalidArgument, Run
from stretto_cli.commands import options
from stretto_cli.each_run import Command, steer_each
from stretto_cli.files import check_one_reads_stdin, read_ids, read_object
from stretto_cli.running import perform, reported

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


def pause(
    ids: Ids,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Stop runs from scheduling new tasks."""
    _steer(Run.pause, ids, server, namespace, as_json)


def resume(
    ids: Ids,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Continue paused runs."""
    _steer(Run.resume, ids, server, namespace, as_json)


def terminate(
    ids: Ids,
    reason: Reason = "",
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """End runs and cancel their open tasks."""
    _steer(lambda run: run.terminate(reason), ids, server, namespace, as_json)


def restart(
    ids: Ids,
    use_latest: Annotated[
        bool, typer.Option("--use-latest", help="Use the definitions as they are now.")
    ] = False,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Begin ended runs again from the top."""
    _steer(lambda run: run.restart(use_latest), ids, server, namespace, as_json)


def retry(
    ids: Ids,
    resume_children: Annotated[
        bool, typer.Option("--resume-children", help="Go on inside failed sub-workflows.")
    ] = False,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Give the unsuccessful tasks of ended runs another attempt."""
    _steer(lambda run: run.retry(resume_children), ids, server, namespace, as_json)


def rerun(
    ids: Ids,
    task_id: Annotated[str | None, typer.Option(help="Where to begin. The top by default.")] = None,
    task_input: Payload = None,
    input: Payload = None,
    correlation_id: Annotated[str | None, typer.Option(help="A new label.")] = None,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Run ended runs again from a task, or with another input."""
    given = _payloads(ids, as_json, task_input=task_input, input=input)

    async def command(run: Run) -> None:
        await run.rerun(task_id, correlation_id=correlation_id, **given)

    _steer(command, ids, server, namespace, as_json)


def skip(
    ids: Ids,
    ref: Annotated[str, typer.Option(help="The task's reference name.")],
    input: Payload = None,
    output: Payload = None,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Have runs pass by a task that they have not reached."""
    given = _payloads(ids, as_json, input=input, output=output)
    _steer(lambda run: run.skip(ref, **given), ids, server, namespace, as_json)


def signal(
    ids: Ids,
    ref: Annotated[str | None, typer.Option(help="The first open WAIT by default.")] = None,
    output: Payload = None,
    status: Annotated[
        Ending, typer.Option(case_sensitive=False, help="How the task ends.")
    ] = Ending.COMPLETED,
    reason: Reason = "",
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """End a waiting task in each run. A signal that comes early is kept."""
    given = _payloads(ids, as_json, output=output)

    async def command(run: Run) -> dict[str, str | None]:
        return {"task_id": await run.signal(ref=ref, status=status, reason=reason, **given)}

    _steer(command, ids, server, namespace, as_json)


def delete(
    ids: Ids,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """End runs and erase them for good."""
    with reported(as_json=as_json):
        if not yes:
            _confirm_deletion(ids, namespace)

    async def command(run: Run) -> dict[str, bool]:
        await run.delete()
        return {"deleted": True}

    _steer(command, ids, server, namespace, as_json)


def _confirm_deletion(ids: list[str], namespace: str) -> None:
    if "-" in ids or not sys.stdin.isatty():
        raise InvalidArgument("Deleting cannot be undone, and there is no way to ask. Add --yes.")
    count = len(set(ids))
    what = f"{count:,} workflows" if count > 1 else "this workflow"
    print(f"Erase {what} from {namespace!r} for good? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidArgument("Nothing was deleted.")


def _payloads(ids: list[str], as_json: bool, **given: str | None) -> dict[str, Any]:
    with reported(as_json=as_json):
        check_one_reads_stdin(*ids, *given.values())
        return {
            name: read_object(text, f"--{name.replace('_', '-')}")
            for name, text in given.items()
            if text is not None
        }


def _steer(command: Command, ids: list[str], server: str, namespace: str, as_json: bool) -> None:
    async def work() -> None:
        async with options.connect(server, namespace) as client:
            await steer_each(client, distinct, command, as_json=as_json)

    with reported(as_json=as_json):
        distinct = read_ids(ids)
    perform(work(), as_json=as_json)
