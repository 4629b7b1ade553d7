"""The streamed task, for `stretto worker`."""

import asyncio
import os
import random
from pathlib import Path
from typing import Any

from ledger import FOLDER_VARIABLE, Json, Ledger

from stretto import current_task, task

_LONGEST_SECONDS = 0.1

_ledger = Ledger(Path(os.environ[FOLDER_VARIABLE]))


@task
async def streamed(**input: Any) -> Json:
    at = current_task()
    execution = _ledger.execute(at.workflow_id, at.task_id, at.ref, at.attempt, input)
    # A kill during this wait leaves an execution whose result must never show.
    await asyncio.sleep(random.random() * _LONGEST_SECONDS)
    if execution.output is None:
        raise RuntimeError("This attempt fails on purpose")
    return execution.output
