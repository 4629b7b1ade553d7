"""The benchmark's task and workflows as a Restate endpoint.

A task is a call to a service, which the server dispatches as Stretto does. A `ctx.run` step is
faster, but never leaves the workflow's process.
"""

import restate

from noop import Json, run_noop

tasks = restate.Service("tasks")
sequence = restate.Workflow("sequence")
fan_out = restate.Workflow("fan_out")


@tasks.handler()
async def noop(_context: restate.Context, task_input: Json) -> Json:
    return run_noop(**task_input)


@sequence.main(name="run")
async def run_sequence(context: restate.WorkflowContext, request: Json) -> Json:
    task_input, starts = request["first_input"], []
    for _ in range(request["length"]):
        output = await context.service_call(noop, task_input)
        starts.append(output["started"])
        task_input = {"i": output["next"], "text": output["text"]}
    return {"next": output["next"], "text": output["text"], "starts": starts}


@fan_out.main(name="run")
async def run_fan_out(context: restate.WorkflowContext, request: Json) -> Json:
    # A call is sent when it is made, so awaiting them in turn does not serialise them.
    calls = [context.service_call(noop, task_input) for task_input in request["items"]]
    return {"outputs": [await call for call in calls]}


app = restate.app([tasks, sequence, fan_out])
