"""The JSON workflows and state machines of the cases, and the source of a long typed workflow."""

from typing import Any

Json = dict[str, Any]


def step(kind: str, ref: str, inputs: Json | None = None, **fields: object) -> Json:
    named = {"name": ref, "taskReferenceName": ref, "type": kind}
    return named | {"inputParameters": inputs or {}} | fields


def workflow(name: str, *tasks: Json, version: int = 1, result: str | None = None) -> Json:
    output = {"result": result}
    return {"name": name, "version": version, "tasks": list(tasks), "outputParameters": output}


def for_each(*body: Json, **fields: object) -> Json:
    return step("FOR_EACH", "each", items="${workflow.input.items}", loopOver=list(body), **fields)


def mapping(name: str, *body: Json, **fields: object) -> Json:
    """Its result is its items, if each has come through the body."""
    each = for_each(*body, itemOutput="${each.output.loopItem}", **fields)
    return workflow(name, each, result="${each.output.results}")


def chain(name: str, length: int, *more: Json, version: int = 1) -> Json:
    """Each task reads the one before it."""
    reads = ["${workflow.input.n}", *(f"${{t{n}.input.n}}" for n in range(length - 1))]
    tasks = [step("NOOP", f"t{n}", {"n": read}) for n, read in enumerate(reads)]
    return workflow(name, *tasks, *more, version=version)


NOTHING = step("NOOP", "nothing")
APPROVE = step("HUMAN", "approve")
REFUSE = step("THROW", "refuse", {"error": "Refused", "message": "${workflow.input.cause}"})
TIDY = step("NOOP", "tidy")

FOR_EACH = mapping("for_each", NOTHING)
TRY = mapping(
    "try",
    step("TRY", "guard", tryTasks=[REFUSE], catch=[{"tasks": [NOTHING]}], finallyTasks=[TIDY]),
    maxConcurrency=1,
)
RACE = mapping("race", step("RACE", "first", forkTasks=[[APPROVE], [NOTHING]]), maxConcurrency=1)
APPROVALS = mapping("approvals", step("TRY", "guard", tryTasks=[APPROVE], finallyTasks=[TIDY]))
SECRET_READERS = workflow(
    "secret_readers",
    for_each(step("SIMPLE", "measure", {"text": "${workflow.secrets.KEY}"})),
    result="${each.output.results[*].result}",
)
ORDER = workflow(
    "order",
    step(
        "SWITCH",
        "choose",
        {"fate": "${workflow.input.fate}"},
        evaluatorType="value-param",
        expression="fate",
        decisionCases={"fail": [REFUSE], "wait": [APPROVE]},
    ),
)

_DOUBLE = {"Type": "Pass", "Parameters": {"n.$": "States.MathAdd($, $)"}, "OutputPath": "$.n"}
MAP_MACHINE = {
    "name": "map_machine",
    "StartAt": "Each",
    "States": {
        "Each": {
            "Type": "Map",
            "ItemsPath": "$.items",
            "ItemProcessor": {"StartAt": "Double", "States": {"Double": _DOUBLE | {"End": True}}},
            "ResultSelector": {"result.$": "$"},
            "End": True,
        }
    },
}
LOOP_MACHINE = {
    "name": "loop_machine",
    "QueryLanguage": "JSONata",
    "StartAt": "Begin",
    "States": {
        "Begin": {"Type": "Pass", "Assign": {"n": 0}, "Next": "More"},
        "More": {
            "Type": "Choice",
            "Choices": [{"Condition": "{% $n < $states.input.rounds %}", "Next": "Count"}],
            "Default": "Done",
        },
        "Count": {"Type": "Pass", "Assign": {"n": "{% $n + 1 %}"}, "Next": "More"},
        "Done": {"Type": "Succeed", "Output": {"result": "{% $n %}"}},
    },
}


def long_machine(name: str, length: int) -> Json:
    states: Json = {"Failed": {"Type": "Fail"}, f"S{length}": {"Type": "Succeed"}}
    for n in range(length):
        states[f"S{n}"] = {
            "Type": "Task",
            "Resource": "arn:aws:lambda:local:000000000000:function:measure",
            "Parameters": {"text.$": "$.text"},
            "ResultPath": f"$.r{n}",
            "Catch": [{"ErrorEquals": ["States.ALL"], "Next": "Failed"}],
            "Next": f"S{n + 1}",
        }
    return {"name": name, "StartAt": "S0", "States": states}


def long_typed(name: str, length: int) -> str:
    head = f"""
from stretto import task_stub, workflow

@task_stub
def measure(text: str) -> int: ...

@workflow("{name}")
def flow(text: str) -> int:
    total = 0
"""
    block = """
    size_{n} = measure(f"{{text}} {n}")
    if size_{n} % 2:
        total += measure(text * size_{n})
"""
    return head + "".join(block.format(n=n) for n in range(length)) + "    return total\n"
