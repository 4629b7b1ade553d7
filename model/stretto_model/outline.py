"""A definition's tree of tasks as a flat list, in the order in which it is written."""

from typing import Any

from msgspec import Struct

from stretto_model.definitions import FORK_JOIN, FORK_JOIN_DYNAMIC, JOIN, TaskDef, TaskNode
from stretto_model.fields import Findings, read
from stretto_model.limits import MAX_NESTING, MAX_NODES


class Entry(Struct):
    index: int
    node: TaskNode
    task_def: TaskDef | None
    # Where it is in the JSON.
    place: str
    parent: int | None
    previous: int | None
    next: int | None = None
    # The first entry of each branch that has one.
    branches: list[int] = []
    # One past the last entry of its own list, nested ones included.
    list_end: int = 0
    # For a JOIN, the dynamic fork that it follows. That fork's children replace its `joinOn`.
    dynamic_fork: int | None = None

    @property
    def join_on(self) -> list[str]:
        return self.node.join_on if self.node.type == JOIN and self.dynamic_fork is None else []


def outline(tasks: list[Any], findings: Findings) -> list[Entry]:
    entries: list[Entry] = []
    _add_list(entries, tasks, "tasks", None, 0, findings)
    return entries


def read_node(raw: Any, place: str, findings: Findings) -> tuple[TaskNode, TaskDef | None]:
    """A node, and the task definition embedded in it."""
    node = read(TaskNode, raw, place, findings)
    if node.task_definition is None:
        return node, None
    return node, read(TaskDef, node.task_definition, f"{place}.taskDefinition", findings)


def _add_list(
    entries: list[Entry],
    tasks: list[Any],
    place: str,
    parent: int | None,
    depth: int,
    findings: Findings,
) -> None:
    siblings: list[Entry] = []
    for position, raw in enumerate(tasks):
        if len(entries) == MAX_NODES:
            findings.error(
                "tasks",
                f"There are more than {MAX_NODES:,} tasks. Use FORK_JOIN_DYNAMIC for wide work.",
            )
            findings.raise_errors()
        here = f"{place}[{position}]"
        node, task_def = read_node(raw, here, findings)
        previous = siblings[-1].index if siblings else None
        entry = Entry(len(entries), node, task_def, here, parent, previous)
        if siblings:
            siblings[-1].next = entry.index
            if node.type == JOIN and siblings[-1].node.type == FORK_JOIN_DYNAMIC:
                entry.dynamic_fork = previous
        siblings.append(entry)
        entries.append(entry)
        if node.type == FORK_JOIN:
            _add_branches(entries, entry, depth + 1, findings)
    for entry in siblings:
        entry.list_end = len(entries)


def _add_branches(entries: list[Entry], fork: Entry, depth: int, findings: Findings) -> None:
    if depth > MAX_NESTING:
        findings.error(fork.place, f"Forks nest more than {MAX_NESTING} deep. Flatten them.")
        return
    for number, branch in enumerate(fork.node.fork_tasks):
        place = f"{fork.place}.forkTasks[{number}]"
        if branch:
            fork.branches.append(len(entries))
            _add_list(entries, branch, place, fork.index, depth, findings)
        else:
            findings.warn(place, "This branch is empty.")
