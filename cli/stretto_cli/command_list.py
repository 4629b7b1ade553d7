"""The list of commands. Only the one that is asked for is loaded, so that it starts sooner."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, NamedTuple

import typer

from stretto import NotSupported
from stretto_cli.running import reported
from stretto_cli.strict_options import StrictCommand
from stretto_telemetry.release import installed_version

HAS_SERVERS = find_spec("stretto_server") is not None


class _Module(NamedTuple):
    """A module in `commands`. It has a function for each word, or else a group named `app`."""

    name: str
    words: str
    # The distribution stretto-sdk leaves the servers' packages out.
    needs_servers: bool = False


_MODULES = (
    _Module("serving", "dev server", needs_servers=True),
    _Module("local", "run dry-run", needs_servers=True),
    _Module("scaffolding", "init"),
    _Module("worker", "worker"),
    _Module("definitions", "register"),
    _Module("unregistering", "unregister"),
    _Module("workflows", "start status remaining"),
    _Module("search", "search"),
    _Module("tasks", "tasks logs queues"),
    _Module(
        "steering", "pause resume cancel terminate upgrade restart retry rerun skip signal delete"
    ),
    _Module("runner", "runner"),
    _Module("compiling", "compile"),
    _Module("schedules", "schedule"),
    _Module("secrets", "secret"),
    _Module("cluster", "control-plane evaluator migrate repair", needs_servers=True),
    _Module("indexing", "indexer reindex", needs_servers=True),
    _Module("backups", "backup restore", needs_servers=True),
    _Module("routing", "router", needs_servers=True),
    _Module("namespaces", "namespace", needs_servers=True),
    _Module("tokens", "token", needs_servers=True),
)
_MODULE_OF = {word: module for module in _MODULES for word in module.words.split()}


def app_for(first_argument: str = "") -> typer.Typer:
    """Has the command of this name. If there is none, it has all, to list or suggest them."""
    app = typer.Typer(
        help="Stretto runs Conductor workflows through any crash, and can always say what remains.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for word in [first_argument] if first_argument in _MODULE_OF else _MODULE_OF:
        _add(app, word, _MODULE_OF[word])
    return app


def _add(app: typer.Typer, word: str, module: _Module) -> None:
    if module.needs_servers and not HAS_SERVERS:
        anything = {"allow_extra_args": True, "ignore_unknown_options": True}
        app.command(word, hidden=True, add_help_option=False, context_settings=anything)(
            _refusal(word)
        )
        return
    commands = import_module(f"stretto_cli.commands.{module.name}")
    if hasattr(commands, "app"):
        app.add_typer(commands.app, name=word)
    else:
        app.command(cls=StrictCommand)(getattr(commands, word.replace("-", "_")))


def _refusal(word: str) -> Callable[[], None]:
    def refuse() -> None:
        with reported():
            raise NotSupported(
                f"`stretto {word}` needs Stretto's servers, and only stretto-sdk is installed. "
                "Install the distribution `stretto` in its place."
            )

    return refuse


def _print_version(asked: bool) -> None:
    if asked:
        print(installed_version())
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
