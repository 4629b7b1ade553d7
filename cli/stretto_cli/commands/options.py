"""Options that several commands share."""

from typing import Annotated

import typer

from stretto import Client
from stretto._connection import DEFAULT_ADDRESS
from stretto_model.keys import DEFAULT_NAMESPACE
from stretto_model.limits import MAX_WORKER_SLOTS

__all__ = ["DEFAULT_ADDRESS", "DEFAULT_NAMESPACE"]

Server = Annotated[
    str, typer.Option(envvar="STRETTO_SERVER", metavar="HOST:PORT", help="The gRPC address.")
]
Namespace = Annotated[str, typer.Option(envvar="STRETTO_NAMESPACE", help="The namespace.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for errors too.")]
WorkflowId = Annotated[str, typer.Argument(metavar="ID", help="The id that `start` printed.")]
Input = Annotated[
    str, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for standard input.")
]
Environment = Annotated[
    list[str] | None,
    typer.Option(
        "--env", metavar="NAME", help="Let definitions read ${workflow.env.NAME}. Repeatable."
    ),
]
Concurrency = Annotated[
    int, typer.Option(min=1, max=MAX_WORKER_SLOTS, help="How many tasks run at once.")
]

# Enough for a server to restart, and short enough for a person who named the wrong one.
_PATIENCE_SECONDS = 3


def connect(server: str, namespace: str) -> Client:
    return Client(server, namespace=namespace, patience=_PATIENCE_SECONDS)
