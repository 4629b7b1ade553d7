"""Reads what users name on the command line: definitions, inputs and worker files."""

import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from stretto import CompileError, InvalidArgument, Task, TypedWorkflow
from stretto_model.limits import MAX_DEFINITION_BYTES, MAX_PAYLOAD_BYTES
from stretto_model.payloads import parse_document


def _read_json(path: Path, limit: int) -> Any:
    try:
        with path.open("rb") as file:
            return parse_document(file.read(limit + 1), str(path), limit)
    except OSError as error:
        raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None


def read_definitions(path: Path) -> list[dict[str, Any]]:
    """A file holds one definition or a list of them, or is Python with typed workflows."""
    if is_python(path):
        return read_typed(path).definitions
    document = _read_json(path, MAX_DEFINITION_BYTES)
    definitions = document if isinstance(document, list) else [document]
    if not definitions or not all(isinstance(each, dict) for each in definitions):
        raise InvalidArgument(f"{path} must hold a definition, or a list of them, as JSON objects.")
    return definitions


@dataclass(frozen=True)
class TypedFile:
    # Those that no other in the file calls, or else the one that was named.
    outermost: list[TypedWorkflow[..., Any]]
    # Theirs and their sub-workflows', each after those that it calls.
    definitions: list[dict[str, Any]]
    tasks: list[Task[..., Any]]


def is_python(path: Path) -> bool:
    return path.name.partition(":")[0].endswith(".py")


def read_typed(given: Path) -> TypedFile:
    """`FILE.py` stands for the workflows that it defines or imports, `FILE.py:FUNCTION` for one."""
    if not is_python(given):
        raise InvalidArgument(f"{given} is not a .py file. Name one with a @workflow function.")
    name, _, function = given.name.partition(":")
    path = given.with_name(name)
    found = {k: v for k, v in _run_module(path).items() if isinstance(v, TypedWorkflow)}
    if not found:
        raise InvalidArgument(f"{path} has no @workflow function. Decorate one with it.")
    if function and function not in found:
        raise InvalidArgument(f"{path} has no workflow {function!r}. It has: {', '.join(found)}.")
    called = [each for caller in found.values() for each in caller.family()[:-1]]
    outermost = [each for each in dict.fromkeys(found.values()) if each not in called]
    outermost = [found[function]] if function else outermost
    family = dict.fromkeys(each for caller in outermost for each in caller.family())
    tasks = dict.fromkeys(it for each in family for it in each.callees if isinstance(it, Task))
    return TypedFile(outermost, [each.definition for each in family], list(tasks))


def is_workflow(definition: dict[str, Any]) -> bool:
    """By more than `tasks`, so that a misspelling of it is reported and not taken for a task."""
    return not definition.keys().isdisjoint(
        ("tasks", "version", "schemaVersion", "outputParameters")
    ) or any(
        isinstance(value, list)
        and any(isinstance(item, dict) and "taskReferenceName" in item for item in value)
        for value in definition.values()
    )


def read_object(given: str, option: str = "--input") -> dict[str, Any]:
    """JSON, `@FILE`, or `-` for standard input."""
    if given == "-":
        value = parse_document(sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1), option)
    elif given.startswith("@"):
        value = _read_json(Path(given[1:]), MAX_PAYLOAD_BYTES)
    elif given.endswith(".json"):
        raise InvalidArgument(f"{option} takes JSON. To read a file, write @{given}")
    else:
        value = parse_document(os.fsencode(given), option)
    if not isinstance(value, dict):
        raise InvalidArgument(f'{option} must be a JSON object, such as {{"id": 7}}.')
    return value


def read_ids(given: list[str]) -> list[str]:
    """Each once, in order. `-` stands for those on standard input."""
    ids: list[str] = []
    for each in given:
        if each == "-":
            ids += sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").split()
        else:
            ids.append(os.fsencode(each).decode(errors="replace"))
    return list(dict.fromkeys(ids))


def check_one_reads_stdin(*given: str | None) -> None:
    if given.count("-") > 1:
        raise InvalidArgument("Only one argument can be read from standard input. Use @FILE.")


def load_tasks(paths: list[Path]) -> list[Task[..., Any]]:
    """The `@task` functions that these files define or import."""
    tasks: list[Task[..., Any]] = []
    for path in dict.fromkeys(paths):
        found = [value for value in _run_module(path).values() if isinstance(value, Task)]
        if not found:
            raise InvalidArgument(f"{path} has no @task function. Decorate each handler with it.")
        tasks += found
    return tasks


def _run_module(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InvalidArgument(f"There is no file {path}.")
    return _run_once(path.resolve())


@cache
def _run_once(path: Path) -> dict[str, Any]:
    loaded = sys.modules.get(path.stem)
    if loaded and getattr(loaded, "__file__", None) == str(path):
        return vars(loaded)
    # A file named like a module that is in use, such as email.py, must not replace it.
    name = f"_stretto_worker_{len(sys.modules)}" if loaded else path.stem
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    # As `python FILE.py` does, so that it can import its neighbours.
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except (CompileError, KeyboardInterrupt):
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(path):
            frames = frames.tb_next
        cause = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        if isinstance(error, SystemExit):
            cause += '\nPut what only a script should do under `if __name__ == "__main__":`.'
        raise InvalidArgument(f"{path} could not be imported.\n{cause}") from None
    return vars(module)
