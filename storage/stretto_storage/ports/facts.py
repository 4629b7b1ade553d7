"""Answers the needs of pure readings from the store, many runs to a call."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import Any, TypeVar

from stretto_model.keys import RunKey, TaskAddress
from stretto_model.steps import Need, NeedNotes, NeedPage, NeedPause, NeedTasks, Reading
from stretto_storage.ports import Backends, Shelf

T = TypeVar("T")


async def answer(backends: Backends, needs: Sequence[tuple[RunKey, Need]]) -> list[Any]:
    addresses: list[TaskAddress] = []
    names: list[tuple[RunKey, str]] = []
    for run, need in needs:
        if isinstance(need, NeedTasks):
            addresses += [TaskAddress(run, key) for key in need.keys]
        elif isinstance(need, NeedNotes):
            names += [(run, name) for name in need.names]
    rows = iter(await backends.runs.read_tasks(addresses) if addresses else ())
    notes = iter(await backends.runs.read_notes(names) if names else ())
    answers: list[Any] = []
    for run, need in needs:
        if isinstance(need, NeedTasks):
            answers.append(list(islice(rows, len(need.keys))))
        elif isinstance(need, NeedNotes):
            answers.append(list(islice(notes, len(need.names))))
        elif isinstance(need, NeedPage):
            answers.append(await backends.runs.page_tasks(run, need.after_seq, need.limit))
        elif isinstance(need, NeedPause):
            answers.append(None)
        else:
            answers.append(await backends.catalog.get_each(run.namespace, Shelf.TASKS, need.names))
    return answers


async def complete(backends: Backends, run: RunKey, reading: Reading[T]) -> T:
    """Runs one reading to its end."""
    facts = None
    while True:
        try:
            need = reading.send(facts)
        except StopIteration as end:
            result: T = end.value
            return result
        [facts] = await answer(backends, [(run, need)])
        # An embedded store answers without suspending, and a long reading must let others run.
        await asyncio.sleep(0)
