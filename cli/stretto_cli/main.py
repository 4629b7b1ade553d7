"""The list of commands."""

import os
from importlib.metadata import version
from typing import Annotated

# gRPC reads this as it loads. Its own log repeats, less clearly, what the commands report.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import typer

from stretto_cli.commands import definitions, serving, workflows

app = typer.Typer(
    help="Stretto runs Conductor workflows through any crash, and can always say what remains.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(serving.dev, serving.run, serving.worker, definitions.register),
    *(workflows.start, workflows.status, workflows.remaining),
    *(workflows.pause, workflows.resume, workflows.terminate),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("stretto"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="stretto")
