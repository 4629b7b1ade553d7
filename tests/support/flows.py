"""Builders for definitions, so that a test shows only what matters to it."""


def simple(ref, inputs=None, *, name=None, **fields):
    node = {"name": name or ref, "taskReferenceName": ref, "inputParameters": inputs or {}}
    return node | fields


def with_rules(node, **rules):
    """Embeds a task definition. Retries come at once unless the rules say otherwise."""
    return node | {"taskDefinition": {"name": node["name"], "retryDelaySeconds": 0} | rules}


def fork(ref, *branches):
    return {"name": ref, "taskReferenceName": ref, "type": "FORK_JOIN", "forkTasks": [*branches]}


def join(ref, *join_on):
    return {"name": ref, "taskReferenceName": ref, "type": "JOIN", "joinOn": [*join_on]}


def fan_out(ref, task_name, items="${workflow.input.items}", **fields):
    inputs = {"forkTaskName": task_name, "forkTaskInputs": items}
    return simple(ref, inputs, type="FORK_JOIN_DYNAMIC", **fields)


def flow(*tasks, name="flow", **fields):
    return {"name": name, "tasks": [*tasks]} | fields
