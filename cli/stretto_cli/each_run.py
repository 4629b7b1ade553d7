"""Gives one command to many runs, and prints a line for each, in the order of their ids."""

from typing import Any

import typer

from stretto import Client, StrettoError, Unavailable
from stretto._calls.steering import Outcome, bulk_outcomes
from stretto_cli.output.render import render_upgrade
from stretto_cli.output.streams import print_json, say, show
from stretto_cli.running import Exit, error_json

# Lines appear, and a server's absence is noticed, after this many runs.
_AT_ONCE = 100


async def steer_each(
    client: Client, ids: list[str], action: str, options: dict[str, Any], *, as_json: bool
) -> None:
    """`action` names a command of `Run`, and `options` are its arguments."""
    if not ids:
        say("No ids were given, so nothing was done.")
    refused = 0
    for first in range(0, len(ids), _AT_ONCE):
        batch = ids[first : first + _AT_ONCE]
        try:
            answers = await client._perform(bulk_outcomes(action, batch, **options))
        except StrettoError as error:
            answers = dict.fromkeys(batch, error)
        for run_id, answer in answers.items():
            if isinstance(answer, StrettoError):
                refused += 1
                _print(run_id, answer, as_json)
            else:
                _print(run_id, _fields(answer, action, options), as_json)
        if any(isinstance(answer, Unavailable) for answer in answers.values()):
            if untried := len(ids) - first - len(batch):
                say(f"The last {untried:,} of {len(ids):,} were not tried.")
            raise typer.Exit(Exit.UNAVAILABLE)
    if refused:
        if len(ids) > 1:
            say(f"Refused: {refused:,} of {len(ids):,}.")
        raise typer.Exit(Exit.REFUSED)


def _fields(outcome: Outcome, action: str, options: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    match action:
        case "delete":
            return {"deleted": True}
        case "upgrade":
            fields = {"plan": outcome.plan, "dry_run": options["dry_run"]}
        case "signal":
            fields = {"task_id": outcome.task_id}
    fields["status"] = outcome.status
    return fields | {"cleaning_up": True} if outcome.cleaning_up else fields


def _print(run_id: str, answer: dict[str, Any] | StrettoError, as_json: bool) -> None:
    if isinstance(answer, StrettoError):
        say(f"error: {answer}" if run_id in str(answer) else f"error: {run_id}: {answer}")
        if as_json:
            print_json({"workflow_id": run_id} | error_json(answer))
    elif as_json:
        print_json({"workflow_id": run_id} | answer)
    elif "deleted" in answer:
        show(f"{run_id} is deleted")
    elif "plan" in answer:
        show(render_upgrade(run_id, answer["plan"], answer["status"], dry_run=answer["dry_run"]))
    elif "cleaning_up" in answer and "task_id" not in answer:
        show(f"{run_id} is cleaning up")
    elif "task_id" in answer:
        ended = answer["task_id"]
        show(f"{run_id}: ended the task {ended}" if ended else f"{run_id}: kept for its task")
    else:
        show(f"{run_id} is {answer['status']}" if answer["status"] else f"{run_id} took it")
