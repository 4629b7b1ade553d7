"""Refuses a definition that can never run, and warns about one that looks mistaken."""

from typing import Any

from msgspec import Struct

from stretto_model.deadlocks import check_deadlocks
from stretto_model.definitions import (
    FORK_JOIN,
    FORK_JOIN_DYNAMIC,
    JOIN,
    OPERATORS,
    SIMPLE,
    UNBUILT_TYPES,
    TaskDef,
    TaskNode,
    WorkflowDef,
)
from stretto_model.errors import InvalidArgument, InvalidDefinition, Problem
from stretto_model.fields import Findings, read
from stretto_model.limits import MAX_DEFINITION_BYTES
from stretto_model.outline import Entry, outline
from stretto_model.payloads import encode, parse_document
from stretto_model.policy import TimeoutPolicy
from stretto_model.wiring_checks import WiringChecks

_WORKER_FIELDS = ("optional", "permissive", "start_delay", "retry_count", "task_definition")
_DYNAMIC_FIELDS = (
    "dynamic_fork_tasks_param",
    "dynamic_fork_tasks_input_param_name",
    "dynamic_fork_join_tasks_param",
)
_FIELDS_OF = {
    FORK_JOIN: ("fork_tasks",),
    FORK_JOIN_DYNAMIC: (*_DYNAMIC_FIELDS, "input_parameters", "optional"),
    JOIN: ("join_on", "optional"),
}
_TYPED_FIELDS = (*_WORKER_FIELDS, *_DYNAMIC_FIELDS, "fork_tasks", "join_on", "input_parameters")
_JSON_NAME = dict(zip(TaskNode.__struct_fields__, TaskNode.__struct_encode_fields__, strict=True))


class Checked(Struct):
    name: str
    version: int
    # Compact JSON with every field that was given.
    source: bytes
    warnings: list[Problem]


def check_workflow(data: bytes) -> Checked:
    raw = _parse(data)
    findings = Findings()
    definition = read(WorkflowDef, raw, "", findings)
    if not definition.tasks:
        findings.error("tasks", "A workflow needs at least one task.")
    if definition.timeout_seconds and definition.timeout_policy == "ALERT_ONLY":
        findings.warn("timeoutSeconds", "It ends nothing unless timeoutPolicy is TIME_OUT_WF.")
    entries = outline(definition.tasks, findings)
    by_ref = _index_refs(entries, findings)
    dynamic = any(entry.node.type == FORK_JOIN_DYNAMIC for entry in entries)
    wiring = WiringChecks(by_ref, dynamic, findings)
    for entry in entries:
        node = entry.node
        check_type(node, entry.place, findings)
        if node.type in (FORK_JOIN, FORK_JOIN_DYNAMIC):
            _check_fork(entry, entries, findings)
        elif node.type == JOIN:
            _check_join(entry, by_ref, dynamic, findings)
        wiring.check(node.input_parameters, f"{entry.place}.inputParameters", entry)
        if entry.task_def:
            place = f"{entry.place}.taskDefinition"
            _warn_about_alerts(entry.task_def, place, findings)
            wiring.check(entry.task_def.input_template, f"{place}.inputTemplate")
    check_deadlocks(entries, by_ref, findings)
    wiring.check(definition.output_parameters, "outputParameters")
    findings.raise_errors()
    return Checked(definition.name, definition.version, encode(raw), findings.warnings)


def check_task_definition(data: bytes) -> Checked:
    raw = _parse(data)
    findings = Findings()
    task_def = read(TaskDef, raw, "", findings)
    if raw.get("name") is None:
        findings.error("name", "This field is required.")
    for key, value in (
        ("responseTimeoutSeconds", task_def.response_timeout_seconds),
        ("backoffScaleFactor", task_def.backoff_scale_factor),
    ):
        if not value:
            findings.error(key, "It must be at least 1.")
    attempt = task_def.timeout_seconds
    if raw.get("responseTimeoutSeconds") and 0 < attempt < task_def.response_timeout_seconds:
        findings.error("responseTimeoutSeconds", f"It must not exceed timeoutSeconds ({attempt}).")
    if 0 < task_def.total_timeout_seconds < attempt:
        findings.error("totalTimeoutSeconds", f"It must be at least timeoutSeconds ({attempt}).")
    _warn_about_alerts(task_def, "", findings)
    WiringChecks(None, True, findings).check(task_def.input_template, "inputTemplate")
    findings.raise_errors()
    return Checked(task_def.name, 0, encode(raw), findings.warnings)


def check_type(node: TaskNode, place: str, findings: Findings) -> None:
    if node.type in UNBUILT_TYPES:
        findings.error(
            f"{place}.type",
            f"Stretto does not run {node.type} tasks. It runs SIMPLE, FORK_JOIN, "
            "FORK_JOIN_DYNAMIC and JOIN; give this work to a worker as a SIMPLE task.",
        )
        return
    if node.type != SIMPLE and node.type not in OPERATORS:
        hint = findings.hint(node.type.upper(), [SIMPLE, *OPERATORS, *UNBUILT_TYPES])
        findings.warn(
            f"{place}.type",
            f"{node.type!r} is not a built-in type, so it is queued for workers under that "
            f"name.{hint}",
        )
    used = _FIELDS_OF.get(node.type, (*_WORKER_FIELDS, "input_parameters"))
    for field in _TYPED_FIELDS:
        if field not in used and getattr(node, field):
            findings.warn(
                f"{place}.{_JSON_NAME[field]}", f"It has no effect on a {node.type} task."
            )


def _parse(data: bytes) -> dict[str, Any]:
    try:
        raw = parse_document(data, "The definition", MAX_DEFINITION_BYTES)
    except InvalidArgument as error:
        raise InvalidDefinition([Problem("", str(error))]) from None
    if not isinstance(raw, dict):
        raise InvalidDefinition([Problem("", "A definition must be a JSON object.")])
    return raw


def _index_refs(entries: list[Entry], findings: Findings) -> dict[str, Entry]:
    by_ref: dict[str, Entry] = {}
    for entry in entries:
        ref = entry.node.task_reference_name
        place = f"{entry.place}.taskReferenceName"
        if ref and (first := by_ref.setdefault(ref, entry)) is not entry:
            findings.error(place, f"{ref!r} is already used at {first.place}. Rename one.")
        elif ref == "workflow":
            findings.warn(place, "This name hides ${workflow...} once the task is scheduled.")
    return by_ref


def _check_fork(fork: Entry, entries: list[Entry], findings: Findings) -> None:
    node = fork.node
    if fork.next is None or entries[fork.next].node.type != JOIN:
        findings.error(fork.place, f"A {node.type} must be followed directly by a JOIN. Add one.")
    if node.type == FORK_JOIN:
        if not node.fork_tasks:
            findings.error(f"{fork.place}.forkTasks", "A fork needs at least one branch.")
    elif "forkTaskInputs" in node.input_parameters:
        if node.input_parameters.get("forkTaskWorkflow"):
            findings.error(
                f"{fork.place}.inputParameters.forkTaskWorkflow",
                "Stretto does not run sub-workflows. Fan out to a task with forkTaskName.",
            )
        child_type = node.input_parameters.get("forkTaskType")
        if isinstance(child_type, str) and child_type in UNBUILT_TYPES | OPERATORS:
            findings.error(
                f"{fork.place}.inputParameters.forkTaskType",
                f"A dynamic fork cannot run {child_type} tasks. Fan out to a SIMPLE task.",
            )
    else:
        _check_fork_parameters(fork, findings)


def _check_fork_parameters(fork: Entry, findings: Findings) -> None:
    given = [field for field in _DYNAMIC_FIELDS if getattr(fork.node, field)]
    if given not in (list(_DYNAMIC_FIELDS[:2]), list(_DYNAMIC_FIELDS[2:])):
        findings.error(
            fork.place,
            "A dynamic fork needs the input forkTaskInputs; or both dynamicForkTasksParam and "
            "dynamicForkTasksInputParamName; or dynamicForkJoinTasksParam alone.",
        )
    for field in given:
        name = getattr(fork.node, field)
        if name not in fork.node.input_parameters:
            findings.error(
                f"{fork.place}.{_JSON_NAME[field]}", f"Add {name!r} to this task's inputParameters."
            )


def _check_join(join: Entry, by_ref: dict[str, Entry], dynamic: bool, findings: Findings) -> None:
    place = f"{join.place}.joinOn"
    if join.dynamic_fork is not None:
        if join.node.join_on:
            findings.warn(place, "After a dynamic fork a JOIN waits for all of its tasks instead.")
        return
    if not join.node.join_on:
        findings.warn(place, "It is empty, so this JOIN waits for nothing.")
    for number, ref in enumerate(join.node.join_on):
        if ref not in by_ref:
            missing = f"No task has the reference name {ref!r}.{findings.hint(ref, by_ref)}"
            if dynamic:
                findings.warn(f"{place}[{number}]", f"{missing} A dynamic fork must create it.")
            else:
                findings.error(f"{place}[{number}]", missing)


def _warn_about_alerts(task_def: TaskDef, place: str, findings: Findings) -> None:
    limited = task_def.timeout_seconds or task_def.poll_timeout_seconds
    if limited and task_def.timeout_policy is TimeoutPolicy.ALERT_ONLY:
        findings.warn(
            f"{place}.timeoutPolicy",
            "Under ALERT_ONLY, timeoutSeconds and pollTimeoutSeconds end nothing.",
        )
