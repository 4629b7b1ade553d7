"""What workers did, as they wrote it down themselves. The engine has no part in it."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, json

Json = dict[str, Any]

FOLDER_VARIABLE = "CHAOS_LEDGER"


class Execution(Struct):
    workflow_id: str
    task_id: str
    ref: str
    input: Json
    # None if it failed on purpose.
    output: Json | None


class Ledger:
    """One file per process. A line is with the kernel before its result is sent."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{secrets.token_hex(8)}.ledger"

    def execute(
        self, workflow_id: str, task_id: str, ref: str, attempt: int, input: Json
    ) -> Execution:
        """No two executions give the same output, so what flows downstream names just one."""
        output: Json | None = None
        if attempt > input.get("failures", 0):
            output = {"nonce": secrets.token_hex(8)}
            if width := input.get("width"):
                output["items"] = [
                    {"number": input["number"], "saw": f"{output['nonce']}/{index}"}
                    for index in range(width)
                ]
        execution = Execution(workflow_id, task_id, ref, input, output)
        with self._path.open("ab") as file:
            file.write(json.encode(execution) + b"\n")
        return execution


def read_ledgers(folder: Path) -> Iterator[Execution]:
    for path in folder.glob("*.ledger"):
        # What follows the last line break was cut off by a kill, and never reported.
        for line in path.read_bytes().split(b"\n")[:-1]:
            yield json.decode(line, type=Execution)
