"""Says what a run must come to, from its definition and input. It shares no code with the engine.

To teach it an operator, add a method to `_Walk.operators`. Faults cost attempts, so it gives a
set of statuses wherever they, or a race between branches, can decide how a run fails.
"""

import re
from dataclasses import dataclass, field

from simulation.plans import Act, output_of

# So many that no storm uses them up.
ENDLESS_RETRIES = 100_000

_EXPRESSION = re.compile(r"\$\{(.+)\}")
_SUCCESSFUL = ("COMPLETED", "COMPLETED_WITH_ERRORS")


@dataclass
class Expectation:
    statuses: set = field(default_factory=set)
    # The rest holds in full if the run completes. Otherwise it holds for whatever did run.
    output: dict | None = None
    # By reference name, for workers' tasks.
    inputs: dict = field(default_factory=dict)
    endings: dict = field(default_factory=dict)


def expect(workflow, *, faults):
    walk = _Walk(workflow, faults)
    definition, expected = workflow.definition, walk.expected
    reached_the_end = walk.sequence(definition["tasks"])
    if reached_the_end and not expected.statuses and not walk.hangs:
        expected.statuses.add("COMPLETED")
        wanted = definition.get("outputParameters")
        last = definition["tasks"][-1]["taskReferenceName"]
        expected.output = walk.fill(wanted) if wanted else walk.scope[last]["output"]
    if definition.get("timeoutSeconds") and (faults or definition["timeoutSeconds"] < 60):
        expected.statuses.add("TIMED_OUT")
    return expected


class _Walk:
    """Each method says whether its branch goes on. Branches are walked one after another."""

    def __init__(self, workflow, faults):
        self.expected = Expectation()
        self.scope = {"workflow": {"input": workflow.input}}
        self.hangs = False
        self.operators = {
            "SIMPLE": self.simple,
            "FORK_JOIN": self.fork,
            "FORK_JOIN_DYNAMIC": self.dynamic_fork,
            "JOIN": self.join,
        }
        self._task_definitions = {each["name"]: each for each in workflow.task_definitions}
        self._faults = faults
        self._children = []

    def sequence(self, nodes):
        return all(self.operators[node.get("type", "SIMPLE")](node) for node in nodes)

    def fill(self, value):
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if not (isinstance(value, str) and (match := _EXPRESSION.fullmatch(value))):
            return value
        found = self.scope
        for key in match[1].split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def simple(self, node, data=None):
        ref = node["taskReferenceName"]
        self.expected.inputs[ref] = input = self.fill(node.get("inputParameters", {})) | (
            data or {}
        )
        rules = node.get("taskDefinition") or self._task_definitions[node["name"]]
        last, endless = Act(input["plan"][-1]), rules["retryCount"] == ENDLESS_RETRIES
        if last in (Act.COMPLETE, Act.LINGER, Act.HAND_BACK):
            return self._ended(ref, {"COMPLETED"}, output_of(input))
        if last is Act.GO_SILENT and endless:
            self.hangs = True
            if rules.get("timeoutSeconds") and rules["timeoutPolicy"] == "TIME_OUT_WF":
                self.expected.statuses.add("TIMED_OUT")
            return False
        if last is Act.REFUSE:
            return self._failed(node, {"FAILED_WITH_TERMINAL_ERROR"})
        if last is Act.GO_SILENT:
            return self._failed(node, {"TIMED_OUT"})
        return self._failed(node, {"FAILED", "TIMED_OUT"} if self._faults else {"FAILED"})

    def fork(self, node):
        for branch in node["forkTasks"]:
            self.sequence(branch)
        return True

    def dynamic_fork(self, node):
        given = self.fill(node["inputParameters"])
        if "forkTaskInputs" in given:
            name, optional = given["forkTaskName"], node.get("optional", False)
            children = [
                (
                    {"name": name, "taskReferenceName": f"_{name}_{index}", "optional": optional},
                    item | {"__index": index},
                )
                for index, item in enumerate(given["forkTaskInputs"])
            ]
        else:
            inputs = given[node["dynamicForkTasksInputParamName"]]
            nodes = given[node["dynamicForkTasksParam"]]
            children = [(each, inputs[each["taskReferenceName"]]) for each in nodes]
        for child, data in children:
            self.simple(child, data)
        self._children = [child["taskReferenceName"] for child, _ in children]
        return True

    def join(self, node):
        refs = node.get("joinOn") or self._children
        if not all(ref in self.scope for ref in refs):
            return False
        if not all(self.scope[ref]["successful"] for ref in refs):
            return self._failed(node, {"FAILED"})
        outputs = {ref: output for ref in refs if (output := self.scope[ref]["output"])}
        self.scope[node["taskReferenceName"]] = {"output": outputs, "successful": True}
        return True

    def _failed(self, node, statuses):
        ref = node["taskReferenceName"]
        if node.get("optional"):
            return self._ended(ref, {"COMPLETED_WITH_ERRORS"}, {})
        if node.get("permissive"):
            self.expected.statuses.add("FAILED")
            return self._ended(ref, statuses, {})
        self.expected.statuses |= {each if each == "TIMED_OUT" else "FAILED" for each in statuses}
        return False

    def _ended(self, ref, statuses, output):
        self.expected.endings[ref] = statuses
        self.scope[ref] = {"output": output, "successful": statuses <= set(_SUCCESSFUL)}
        return True
