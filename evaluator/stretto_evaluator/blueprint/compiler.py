"""Compiles a definition, with the task definitions that it uses, to an immutable blueprint."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from stretto_model import payloads
from stretto_model.definitions import (
    FORK_JOIN_DYNAMIC,
    OPERATORS,
    SIMPLE,
    TaskDef,
    TaskNode,
    WorkflowDef,
)
from stretto_model.fields import Findings, read
from stretto_model.keys import Place
from stretto_model.outline import Entry, outline
from stretto_model.payloads import JsonObject
from stretto_model.policy import Policy
from stretto_model.templates import Template

_NO_RETRIES = TaskDef(retry_count=0, response_timeout_seconds=0)


class Node(Struct, frozen=True):
    index: int
    ref: str
    first_key: str
    spec: TaskNode
    is_worker: bool
    policy: Policy
    inputs: Template
    # The task definition's `inputTemplate`, unresolved.
    defaults: JsonObject
    parent: int | None
    next: int | None
    branches: list[int]
    # For a JOIN: the refs that it names, or else the dynamic fork that it follows.
    join_on: dict[str, None]
    dynamic_fork: int | None


class Blueprint(Struct, frozen=True):
    definition: WorkflowDef
    nodes: list[Node]
    by_ref: dict[str, Node]
    # The joins that name each ref. A dynamic fork's children may be named too.
    joins_naming: dict[str, list[int]]
    output: Template | None
    worker_count: int
    has_dynamic_fork: bool


class _Source(Struct, rename="camel"):
    definition: Any
    task_definitions: dict[str, Any]


def outline_start(definition: bytes) -> tuple[int, list[str]]:
    """The version, and the names of the task definitions that a start must copy."""
    workflow = read(WorkflowDef, payloads.decode(definition), "", Findings())
    entries = outline(workflow.tasks, Findings())
    return workflow.version, sorted({entry.node.name for entry in entries if not entry.task_def})


def snapshot(definition: bytes, task_definitions: Mapping[str, bytes]) -> bytes:
    """The source of a blueprint. Equal definitions give equal bytes."""
    copies = {name: msgspec.Raw(task_definitions[name]) for name in sorted(task_definitions)}
    return payloads.encode(_Source(msgspec.Raw(definition), copies))


def read_task_def(raw: Any) -> TaskDef:
    return read(TaskDef, raw, "", Findings())


def with_defaults(inputs: JsonObject, defaults: JsonObject) -> JsonObject:
    """Fills top-level keys that are absent or null."""
    if not defaults:
        return inputs
    return inputs | {key: value for key, value in defaults.items() if inputs.get(key) is None}


def compile_blueprint(source: bytes) -> Blueprint:
    # Registration checked it. Checking again would strand stored runs if the rules grew stricter.
    stored = msgspec.json.decode(source, type=_Source)
    definition = read(WorkflowDef, stored.definition, "", Findings())
    task_defs = {name: read_task_def(raw) for name, raw in stored.task_definitions.items()}
    entries = outline(definition.tasks, Findings())
    definition.tasks = []
    policies: dict[Policy, Policy] = {}
    nodes = [_node(entry, task_defs, policies) for entry in entries]
    joins_naming: dict[str, list[int]] = {}
    for node in nodes:
        for ref in node.join_on:
            joins_naming.setdefault(ref, []).append(node.index)
    return Blueprint(
        definition,
        nodes,
        {node.ref: node for node in nodes},
        joins_naming,
        Template(definition.output_parameters) if definition.output_parameters else None,
        sum(node.is_worker for node in nodes),
        any(node.spec.type == FORK_JOIN_DYNAMIC for node in nodes),
    )


def _node(
    entry: Entry,
    task_defs: dict[str, TaskDef],
    policies: dict[Policy, Policy],
) -> Node:
    spec = entry.node
    is_worker = spec.type not in OPERATORS
    if is_worker:
        task_def = entry.task_def or task_defs.get(spec.name) or default_task_def(spec)
        policy = spec.policy(task_def)
    else:
        task_def = _NO_RETRIES
        policy = Policy(retry_count=0, response_timeout_seconds=0, optional=spec.optional)
    inputs = Template(with_defaults(spec.input_parameters, task_def.input_template))
    return Node(
        index=entry.index,
        ref=spec.task_reference_name,
        first_key=Place(entry.index).key(),
        # The raw branches and inputs would double a large blueprint's memory.
        spec=msgspec.structs.replace(spec, fork_tasks=[], input_parameters={}),
        is_worker=is_worker,
        policy=policies.setdefault(policy, policy),
        inputs=inputs,
        defaults=task_def.input_template,
        parent=entry.parent,
        next=entry.next,
        branches=entry.branches,
        join_on=dict.fromkeys(entry.join_on),
        dynamic_fork=entry.dynamic_fork,
    )


def default_task_def(spec: TaskNode, *, dynamic: bool = False) -> TaskDef:
    """Conductor retries only a SIMPLE task written in the definition. All keep the timeout."""
    return TaskDef() if spec.type == SIMPLE and not dynamic else TaskDef(retry_count=0)
