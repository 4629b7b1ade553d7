"""Commands that start, inspect and steer runs on a server."""

import math
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
import typer

from stretto import Run, WorkflowStatus
from stretto_cli.commands import options
from stretto_cli.files import read_input
from stretto_cli.output import print_json, say, show
from stretto_cli.render import render_remaining, render_status
from stretto_cli.running import Exit, perform
from stretto_cli.waiting import wait_for
from stretto_model.limits import MAX_INT32, MAX_PRIORITY
from stretto_model.statuses import OPEN_RUN


def start(
    name: Annotated[str, typer.Argument(help="A registered workflow.")],
    input: options.Input = "{}",
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and print the output.")] = False,
    version: Annotated[
        int | None, typer.Option(min=0, max=MAX_INT32, help="The highest by default.")
    ] = None,
    idempotency_key: Annotated[
        str, typer.Option(help="If a run already has this key, use that one.", show_default=False)
    ] = "",
    correlation_id: Annotated[str, typer.Option(help="Your own label.", show_default=False)] = "",
    priority: Annotated[int, typer.Option(min=0, max=MAX_PRIORITY, help="Higher goes first.")] = 0,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Start a workflow and print its id."""

    async def work() -> None:
        async with options.connect(server, namespace) as client:
            run = await client.start(
                name,
                read_input(input),
                version=version,
                idempotency_key=idempotency_key,
                correlation_id=correlation_id,
                priority=priority,
            )
            if wait:
                say(f"Started {run.id}")
                # The run outlives a restart of the server, so the wait does too.
                client.patience = math.inf
                output = await wait_for(run, name)
                print_json({"workflow_id": run.id, "output": output} if as_json else output)
            elif as_json:
                print_json({"workflow_id": run.id})
            else:
                show(run.id)

    perform(work(), as_json=as_json)


def status(
    workflow_id: options.WorkflowId,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Show a run; --json adds its input and output. Exits with 1 if it ended without completing."""

    async def work() -> None:
        async with options.connect(server, namespace) as client:
            run = client.run(workflow_id)
            info, counts = await run.info(payloads=as_json), (await run.remaining()).counts
        if as_json:
            print_json(msgspec.structs.asdict(info) | {"counts": counts})
        else:
            show(render_status(info, counts))
        if info.status not in OPEN_RUN and info.status is not WorkflowStatus.COMPLETED:
            raise typer.Exit(Exit.WORKFLOW_FAILED)

    perform(work(), as_json=as_json)


def remaining(
    workflow_id: options.WorkflowId,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Show what is done, running, retrying, waiting and not yet reached."""

    async def work() -> None:
        async with options.connect(server, namespace) as client:
            report = await client.run(workflow_id).remaining()
        if as_json:
            print_json(report)
        else:
            show(render_remaining(report))

    perform(work(), as_json=as_json)


def pause(
    workflow_id: options.WorkflowId,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Stop a run from scheduling new tasks."""
    _steer(Run.pause, workflow_id, server, namespace, as_json)


def resume(
    workflow_id: options.WorkflowId,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """Continue a paused run."""
    _steer(Run.resume, workflow_id, server, namespace, as_json)


def terminate(
    workflow_id: options.WorkflowId,
    reason: Annotated[str, typer.Option(help="Kept with the run.", show_default=False)] = "",
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
    as_json: options.AsJson = False,
) -> None:
    """End a run and cancel its open tasks."""
    _steer(lambda run: run.terminate(reason), workflow_id, server, namespace, as_json)


def _steer(
    command: Callable[[Run], Awaitable[None]],
    workflow_id: str,
    server: str,
    namespace: str,
    as_json: bool,
) -> None:
    async def work() -> None:
        async with options.connect(server, namespace) as client:
            await command(run := client.run(workflow_id))
            now = (await run.info()).status
        if as_json:
            print_json({"workflow_id": workflow_id, "status": now})
        else:
            show(f"{workflow_id} is {now}")

    perform(work(), as_json=as_json)
