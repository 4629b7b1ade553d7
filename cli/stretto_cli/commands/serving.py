"""Commands that run a server or a worker. They import the engine only when they need it."""

import asyncio
import logging
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
import uvloop

from stretto import Client, InvalidArgument, Worker
from stretto._worker import DEFAULT_CONCURRENCY
from stretto_cli.commands import options
from stretto_cli.commands.definitions import read_checked, register_one
from stretto_cli.engine import collect_garbage_less_often
from stretto_cli.files import is_workflow, load_tasks, read_input
from stretto_cli.output import print_json, say
from stretto_cli.running import Exit, log_to_stderr, perform, reported, until_stopped
from stretto_cli.waiting import wait_for

_GRACE_SECONDS = 10.0


def dev(
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where runs are stored.")] = Path(
        ".stretto"
    ),
    grpc_port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 7400,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="Serves /health.")] = 8080,
    worker_grace: Annotated[
        float,
        typer.Option(
            min=0.2,
            max=86_400,
            metavar="SECONDS",
            help="How long a worker may be away with its tasks.",
        ),
    ] = _GRACE_SECONDS,
) -> None:
    """Run a server on this machine. It needs nothing but Python."""
    from stretto_cli.embedded import embedded_backends, serve_engine

    async def serve() -> None:
        async with (
            embedded_backends(data, worker_grace) as backends,
            serve_engine(backends, grpc_port, http_port) as (grpc, http),
        ):
            collect_garbage_less_often()
            say(f"Stretto is ready: gRPC at {grpc}, HTTP at {http}, data in {data}")
            await asyncio.Future()

    log_to_stderr(logging.INFO)
    perform(until_stopped(serve()))


def worker(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE.py...", help="With @task functions.")
    ],
    concurrency: options.Concurrency = DEFAULT_CONCURRENCY,
    worker_id: Annotated[str | None, typer.Option(help="Host and process id by default.")] = None,
    server: options.Server = options.DEFAULT_ADDRESS,
    namespace: options.Namespace = options.DEFAULT_NAMESPACE,
) -> None:
    """Serve the @task functions of Python files. Ctrl-C lets running tasks finish."""

    async def serve() -> None:
        async with (
            Client(server, namespace=namespace, patience=math.inf) as client,
            Worker(client, tasks, concurrency=concurrency, worker_id=worker_id) as serving,
        ):
            say(f"Serving {', '.join(sorted({each.name for each in tasks}))}")
            await serving.serve_forever()

    with reported():
        tasks = load_tasks(files)
    log_to_stderr(logging.INFO)
    perform(until_stopped(serve()))


def run(
    file: Annotated[Path, typer.Argument(help="A Conductor workflow definition.")],
    input: options.Input = "{}",
    workers: Annotated[
        list[Path] | None,
        typer.Option("--worker", metavar="FILE.py", help="With @task functions. Repeatable."),
    ] = None,
    task_files: Annotated[
        list[Path] | None,
        typer.Option("--tasks", metavar="FILE", help="Task definitions. Repeatable."),
    ] = None,
    concurrency: options.Concurrency = DEFAULT_CONCURRENCY,
    as_json: options.AsJson = False,
) -> None:
    """Run one workflow with no server, and print its output. Nothing is kept afterwards."""
    from stretto_cli.embedded import embedded_backends, serve_engine

    async def work() -> None:
        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stretto-")))
            backends = await stack.enter_async_context(embedded_backends(folder, _GRACE_SECONDS))
            address, _ = await stack.enter_async_context(serve_engine(backends, 0))
            client = await stack.enter_async_context(Client(address))
            for place, definition in definitions:
                await register_one(client, place, definition)
            if tasks:
                serving = Worker(client, tasks, concurrency=concurrency, drain_seconds=0)
                await stack.enter_async_context(serving)
            collect_garbage_less_often()
            started = await client.start(name, data)
            jobs = [
                asyncio.create_task(wait_for(started, name)),
                asyncio.create_task(_refuse_unserved(client, {each.name for each in tasks})),
            ]
            try:
                done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
                result["workflow_id"], result["output"] = started.id, done.pop().result()
            finally:
                for job in jobs:
                    job.cancel()
                await asyncio.wait(jobs)

    result: dict[str, Any] = {}
    with reported(as_json=as_json), _prints_to_stderr():
        definitions = read_checked([file, *(task_files or [])])
        names = [each["name"] for _, each in definitions if is_workflow(each)]
        if len(names) != 1:
            raise InvalidArgument(f"Give one workflow definition. These files hold {len(names)}.")
        name, data, tasks = str(names[0]), read_input(input), load_tasks(workers or [])
        log_to_stderr(logging.WARNING)
        uvloop.run(until_stopped(work()))
    if not result:
        raise typer.Exit(Exit.INTERRUPTED)
    print_json(result if as_json else result["output"])


async def _refuse_unserved(client: Client, served: set[str]) -> NoReturn:
    """No other worker will ever come, so waiting would be for ever."""
    while True:
        await asyncio.sleep(0.2)
        if unserved := [q.task_type for q in await client.queues() if q.task_type not in served]:
            raise InvalidArgument(
                f'Nothing handles the task {unserved[0]!r}. Write a function under @task("'
                f'{unserved[0]}") and pass its file with --worker.'
            )


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Keeps what tasks and their child processes print out of the output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
