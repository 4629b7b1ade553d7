"""Commands that create, inspect and steer schedules."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

from stretto import Client, InvalidArgument, Schedule
from stretto_cli.commands import options
from stretto_cli.commands.connection import Connection, connected
from stretto_cli.commands.workflows import read_domains, read_input
from stretto_cli.output.schedules import (
    render_next_times,
    render_schedule,
    render_schedules,
)
from stretto_cli.output.streams import print_json, say, show
from stretto_cli.running import perform
from stretto_cli.strict_options import StrictCommand
from stretto_model.limits import (
    MAX_BACKFILL_CONCURRENCY,
    MAX_INT32,
    MAX_PRIORITY,
    MAX_SCHEDULE_HISTORY,
)
from stretto_model.schedule.records import Overlap
from stretto_model.schedule.wording import parse_end, parse_time, zone_of
from stretto_model.schedule.zones import zone_named

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]

_TIME_HELP = "Such as 2027-03-01 or 2027-03-01T09:30, in the schedule's zone."

app = typer.Typer(help="Start workflows at set times.", no_args_is_help=True)


@app.command(cls=StrictCommand)
@connected
def create(
    connection: Connection,
    name: Name,
    workflow: Annotated[str, typer.Argument(metavar="WORKFLOW", help="A registered workflow.")],
    cron: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPRESSION", help="Five fields, or six with seconds. Repeatable."),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="An interval, such as 30s or 1h30m.")
    ] = None,
    zone: Annotated[str, typer.Option(help="For --cron, such as Europe/Paris.")] = "UTC",
    input: options.Input = "{}",
    start: Annotated[str | None, typer.Option(metavar="TIME", help=_TIME_HELP)] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="No tick comes later.")] = None,
    jitter: Annotated[
        str, typer.Option(metavar="DURATION", help="Start each run up to this much later.")
    ] = "0s",
    overlap: Annotated[
        Overlap, typer.Option(case_sensitive=False, help="If the earlier run is still open.")
    ] = Overlap.ALLOW,
    catch_up: Annotated[
        bool, typer.Option(help="After an outage, run every missed tick or only the latest.")
    ] = True,
    paused: Annotated[bool, typer.Option("--paused", help="Do not tick until resumed.")] = False,
    description: Annotated[str, typer.Option(help="What it is for.", show_default=False)] = "",
    version: Annotated[
        int | None, typer.Option(min=0, max=MAX_INT32, help="The highest at each tick by default.")
    ] = None,
    correlation_id: Annotated[str, typer.Option(help="Your own label.", show_default=False)] = "",
    priority: Annotated[int, typer.Option(min=0, max=MAX_PRIORITY, help="Higher goes first.")] = 0,
    domains: Annotated[
        list[str] | None,
        typer.Option("--domain", metavar="TYPE=DOMAIN", help="Route a task type. Repeatable."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different schedule of this name.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Create a schedule, and print its next three times."""

    async def work(client: Client) -> tuple[object, str]:
        schedule = Schedule(
            name,
            cron=cron or (),
            zone=zone,
            every=every,
            start=None if start is None else parse_time("--start", start, zone_named(zone)),
            end=None if end is None else parse_end("--end", end, zone_named(zone)),
            jitter=jitter,
            overlap=overlap,
            catch_up=catch_up,
            description=description,
            paused=paused or None,
            overwrite=overwrite,
        )
        info = await client.create_schedule(
            schedule,
            workflow,
            await read_input(client, workflow, version, input),
            version=version,
            correlation_id=correlation_id,
            priority=priority,
            task_to_domain=read_domains(domains or []),
        )
        return info, f"Saved the schedule {name!r}. {render_next_times(info)}"

    _call(connection, work, as_json)


@app.command("list", cls=StrictCommand)
@connected
def list_schedules(connection: Connection, as_json: options.AsJson = False) -> None:
    """Show each schedule's workflow, timing and next time."""

    async def work(client: Client) -> tuple[object, str]:
        schedules = await client.schedules()
        return schedules, render_schedules(schedules)

    _call(connection, work, as_json)


@app.command("show", cls=StrictCommand)
@connected
def show_schedule(
    connection: Connection,
    name: Name,
    history: Annotated[
        int, typer.Option(min=1, max=MAX_SCHEDULE_HISTORY, help="How many ticks to list.")
    ] = 10,
    as_json: options.AsJson = False,
) -> None:
    """Show a schedule, its next times, and what became of its latest ticks."""

    async def work(client: Client) -> tuple[object, str]:
        info, firings = await client.schedule(name), await client.schedule_history(name, history)
        return msgspec.structs.asdict(info) | {"history": firings}, render_schedule(info, firings)

    _call(connection, work, as_json)


@app.command(cls=StrictCommand)
@connected
def pause(
    connection: Connection,
    name: Name,
    reason: Annotated[str, typer.Option(help="Shown while it is paused.", show_default=False)] = "",
    as_json: options.AsJson = False,
) -> None:
    """Stop a schedule's ticks. Its open runs carry on."""

    async def work(client: Client) -> tuple[object, str]:
        await client.pause_schedule(name, reason)
        return await client.schedule(name), f"Paused the schedule {name!r}."

    _call(connection, work, as_json)


@app.command(cls=StrictCommand)
@connected
def resume(connection: Connection, name: Name, as_json: options.AsJson = False) -> None:
    """Go on with the next tick from now."""

    async def work(client: Client) -> tuple[object, str]:
        await client.resume_schedule(name)
        info = await client.schedule(name)
        return info, f"Resumed the schedule {name!r}. {render_next_times(info)}"

    _call(connection, work, as_json)


@app.command(cls=StrictCommand)
@connected
def trigger(connection: Connection, name: Name, as_json: options.AsJson = False) -> None:
    """Start a run now, and print its id. The overlap policy applies."""

    async def work(client: Client) -> tuple[object, str]:
        triggered = await client.trigger_schedule(name)
        if triggered.waiting and not as_json:
            say("The run will start once the earlier one has ended.")
        return triggered, triggered.workflow_id

    _call(connection, work, as_json)


@app.command(cls=StrictCommand)
@connected
def backfill(
    connection: Connection,
    name: Name,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=_TIME_HELP)] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Included. Now by default.")
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_BACKFILL_CONCURRENCY, help="Runs open at once. 1 by default."),
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the backfill instead.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run the ticks of a range in the past that have no run."""

    async def work(client: Client) -> tuple[object, str]:
        if stop and not (start or end or concurrency):
            await client.stop_backfill(name)
            return await client.schedule(name), f"The schedule {name!r} has no backfill now."
        if stop or start is None:
            raise InvalidArgument("Give --from to begin a backfill, or --stop alone to end one.")
        zone = zone_of((await client.schedule(name)).crons)
        last = datetime.now(UTC) if end is None else parse_end("--to", end, zone)
        first = parse_time("--from", start, zone)
        await client.backfill_schedule(name, first, last, concurrency=concurrency or 1)
        return await client.schedule(name), "The backfill has begun. `schedule show` follows it."

    _call(connection, work, as_json)


@app.command(cls=StrictCommand)
@connected
def delete(connection: Connection, name: Name, as_json: options.AsJson = False) -> None:
    """Remove a schedule and its history. Its open runs carry on."""

    async def work(client: Client) -> tuple[object, str]:
        await client.delete_schedule(name)
        return {"name": name}, f"Deleted the schedule {name!r}."

    _call(connection, work, as_json)


def _call(
    connection: Connection, work: Callable[[Client], Awaitable[tuple[object, str]]], as_json: bool
) -> None:
    """`work` gives what to print for a program, and what for a person."""

    async def call() -> None:
        async with connection.client() as client:
            value, text = await work(client)
        if as_json:
            print_json(value)
        else:
            show(text)

    perform(call(), as_json=as_json)
