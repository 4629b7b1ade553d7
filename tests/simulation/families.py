"""Reads a run and its sub-workflows as a client would, and holds them against the oracle."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from simulation.oracle import SUCCESSFUL
from simulation.plans import bare
from stretto_model.errors import NotFound
from stretto_model.run.keys import RunKey
from stretto_model.run.records import WORK
from stretto_model.run.statuses import OPEN_RUN


@dataclass
class Family:
    key: RunKey
    run: object
    output: dict
    # Every attempt that no restart or rerun has superseded, with its payloads.
    attempts: list
    # By the key of its task. None if it has not started, or was deleted.
    children: dict = field(default_factory=dict)
    successor: "Family | None" = None
    # The attempts that a rerun or an upgrade has superseded.
    set_aside: list = field(default_factory=list)

    @property
    def newest(self):
        return self.successor.newest if self.successor else self

    @property
    def last_attempts(self):
        return [each for each in self.attempts if not (each.row.sealed and each.row.sealed.retried)]

    def key_of(self, attempt):
        """As the oracle has it."""
        place = attempt.row.task.place
        tasks = (each.row.task for each in self.attempts)
        owner = next(task for task in tasks if task.place.node == place.node)
        return owner.ref, place.rounds, place.child

    def members(self):
        yield self
        for child in filter(None, [*self.children.values(), self.successor]):
            yield from child.members()


async def read_attempts(call, key, *, with_payloads=True):
    options = {"with_payloads": with_payloads, "with_gathered": True, "with_superseded": True}
    attempts, token = [], "0"
    while token:
        page, token = await call(lambda p, at=token: p.queries.tasks(key, 1000, at, **options))
        attempts += page
    return attempts


async def read_family(call, key):
    try:
        details = await call(lambda plane: plane.queries.run(key, with_output=True))
        attempts = await read_attempts(call, key)
    except NotFound:
        return None
    family = Family(key, details.run, json.loads(details.output or "{}"), [])
    for each in attempts:
        if each.row.task.seq > details.run.superseded_through:
            is_set_aside = each.row.sealed and each.row.sealed.superseded
            (family.set_aside if is_set_aside else family.attempts).append(each)
    for task in (each.row.task for each in family.last_attempts):
        if task.task_type == "SUB_WORKFLOW" and task.child_id:
            child = RunKey(key.namespace, task.child_id)
            family.children[task.key] = await read_family(call, child)
    if successor := details.run.successor_id:
        family.successor = await read_family(call, RunKey(key.namespace, successor))
    return family


def complaints(family, expected, ledger, checked, *, may_be_terminated):
    """About a run that has ended. `checked` has the runs of its family's earlier end, by key."""
    run, name = family.run, f"{family.run.name} ({family.key.id})"
    statuses = expected.statuses | ({"TERMINATED"} if may_be_terminated else set())
    # One that met a permissive failure fails the run again, even once that has been healed.
    if any(
        each.row.task.task_type == "TERMINATE" and each.row.sealed.reason
        for each in family.attempts
    ):
        statuses.add("FAILED")
    if run.status not in statuses:
        yield f"{name} is {run.status} ({run.reason}), not {sorted(expected.statuses)}"
    if "could not be evaluated" in run.reason:
        yield f"{name}: {run.reason}"
    if not all(each.row.sealed for each in family.attempts):
        yield f"{name} is {run.status} with an open task"
    # One that was skipped ahead of time counts only once it is reached.
    ended = [each for each in family.last_attempts if not each.row.sealed.uncounted]
    keys = Counter(map(family.key_of, ended))
    if twice := [key for key, times in keys.items() if times > 1]:
        yield f"{name} ended {twice} twice"
    work = sum(each.row.task.kind in WORK for each in ended)
    if (counted := ledger.finished_tasks(family.key)) != work:
        yield f"{name} counted {counted} tasks, and {work} ended"
    is_whole = run.status == "COMPLETED" and not expected.is_cut_short
    if is_whole and (missing := expected.tasks.keys() - keys.keys()):
        yield f"{name} completed without {sorted(missing, key=str)}"
    for attempt in ended:
        key, child = family.key_of(attempt), family.children.get(attempt.row.task.key)
        if (task := expected.tasks.get(key)) is None:
            yield f"{name} ran {key}, which is not to be reached"
            continue
        yield from (f"{name}: {key} {each}" for each in _about_task(attempt, task, is_whole))
        if child and child.run.status in OPEN_RUN:
            yield f"{name} is {run.status}, and its child {child.key.id} is not"
        elif child:
            cut_off = attempt.row.status != "COMPLETED" and not is_whole
            # A retry that was terminated may not have come to it, though its workers are healed.
            if not (cut_off and child.run == checked.get(child.key)):
                yield from complaints(child, task.child, ledger, checked, may_be_terminated=cut_off)
    if run.status == "COMPLETED" and expected.output not in (None, bare(family.output)):
        yield f"{name} has the output {brief(family.output)}, not {brief(expected.output)}"


def _about_task(attempt, expected, is_whole):
    status = attempt.row.status
    if expected.input is not None and (input := bare(json.loads(attempt.input))) != expected.input:
        yield f"had the input {brief(input)}, not {brief(expected.input)}"
    if is_whole or status in SUCCESSFUL:
        if status not in expected.statuses:
            yield f"is {status}, not {sorted(expected.statuses)}"
        elif (output := bare(json.loads(attempt.output))) != expected.output:
            yield f"has the output {brief(output)}, not {brief(expected.output)}"


def brief(value):
    return re.sub(r"(\w{20})\w+", r"\1…", json.dumps(value, sort_keys=True))[:1000]
