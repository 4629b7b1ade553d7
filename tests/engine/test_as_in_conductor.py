"""Small things that definitions can read. Each expected value is what Conductor 3.32 gives."""

import pytest

from support.flows import fan_out, flow, fork, join, loop, noop, simple, switch, typed
from support.outcomes import attempts


async def read(stage, expression, *tasks):
    run = await stage.start(flow(*tasks, outputParameters={"value": expression}), {"n": 7})
    return (await run.result())["value"]


@pytest.mark.parametrize("condition", ["$.loopItem < 20", "$.loopIndex < 1"])
async def test_a_condition_sees_the_item_and_its_index(stage, condition):
    over_items = loop("l", condition, noop("a"), items=[10, 20, 30])
    assert await read(stage, "${l.output.iteration}", over_items) == 2


async def test_a_loop_over_a_written_empty_list_has_no_rounds(stage):
    assert await read(stage, "${l.output}", loop("l", 3, noop("a"), items=[])) == {"iteration": 0}


async def test_a_loops_output_has_only_the_rounds_that_are_over(stage):
    body = noop("a"), typed("SET_VARIABLE", "v", {"seen": "${l.output.keys()}"})
    assert await read(stage, "${workflow.variables.seen}", loop("l", 2, *body)) == [
        "iteration",
        "1",
    ]


async def test_a_dynamic_fork_lists_its_children(stage):
    tasks = fan_out("f", "NOOP", [1, 2]), join("j")
    assert await read(stage, "${f.input.forkedTasks}", *tasks) == ["_NOOP_0", "_NOOP_1"]


async def test_a_joins_input_is_as_written_even_in_a_loop(stage):
    looped = loop("l", 1, fork("f", [noop("a")]), join("j", "a"))
    assert await read(stage, "${j.input}", looped) == {"joinOn": ["a"]}


async def test_a_switch_is_named_by_its_type(stage):
    assert await read(stage, "${s.taskDefName}", switch("s", "x", x=[noop("a")])) == "SWITCH"


async def test_jq_has_the_builtins_of_its_older_version(stage):
    query = typed("JSON_JQ_TRANSFORM", "q", {"queryExpression": ".m | leaf_paths", "m": {"a": [1]}})
    assert await read(stage, "${q.output.result}", query) == ["a", 0]


async def test_a_start_takes_a_number_as_its_correlation_id_and_warns_of_an_unknown_field(stage):
    await stage.client.register(flow(simple("job"), name="other"))
    request = {"name": "other", "correlationId": "${workflow.input.n}", "inputs": {}}
    start = typed("START_WORKFLOW", "s", {"startWorkflow": request})

    [warning] = (await stage.client.register(flow(start))).warnings
    other = stage.client.run(await read(stage, "${s.output.workflowId}", start))

    assert "Did you mean 'input'" in warning.message
    assert (await other.info()).correlation_id == "7"
    assert await attempts(other, "job")


async def test_a_failure_workflow_is_told_the_variables_and_which_tasks_failed(stage):
    told = {
        key: f"${{workflow.input.failedWorkflow.{key}}}" for key in ("variables", "failedTaskNames")
    }
    await stage.client.register(flow(simple("tidy", told), name="rescue"))
    await stage.start(flow(simple("job"), variables={"n": 1}, failureWorkflow="rescue"))

    await stage.work("job", status="FAILED_WITH_TERMINAL_ERROR")

    assert await stage.work("tidy") == {"variables": {"n": 1}, "failedTaskNames": ["job"]}


async def test_a_listed_child_that_no_worker_runs_needs_no_name(stage):
    inputs = {"nodes": [{"taskReferenceName": "a", "type": "NOOP"}], "data": {}}
    names = {"dynamicForkTasksParam": "nodes", "dynamicForkTasksInputParamName": "data"}
    tasks = typed("FORK_JOIN_DYNAMIC", "f", inputs, **names), join("j")
    assert await read(stage, "${a.status}", *tasks) == "COMPLETED"
