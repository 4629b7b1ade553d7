import json

import pytest

from support.flows import fan_out, flow, fork, join, simple, with_rules
from support.outcomes import attempts, failure, until_history
from support.stage import history

TERMINAL = "FAILED_WITH_TERMINAL_ERROR"
LISTED = simple(
    "f",
    {"nodes": "${workflow.input.nodes}", "inputs": "${workflow.input.inputs}"},
    type="FORK_JOIN_DYNAMIC",
    dynamicForkTasksParam="nodes",
    dynamicForkTasksInputParamName="inputs",
)
LEGACY = simple(
    "f", {"spec": "${workflow.input}"}, type="FORK_JOIN_DYNAMIC", dynamicForkJoinTasksParam="spec"
)


def pair(a=None, *after, join_on=("a", "b")):
    return flow(fork("f", [a or simple("a")], [simple("b")]), join("j", *join_on), *after)


async def test_branches_run_together_and_the_join_gathers_non_empty_outputs(stage):
    run = await stage.start(pair())
    a, b = await stage.take("a"), await stage.take("b")
    assert [(task.ref, task.task_type, task.status) async for task in run.tasks()] == [
        ("f", "FORK", "COMPLETED"),
        ("a", "a", "IN_PROGRESS"),
        ("b", "b", "IN_PROGRESS"),
        ("j", "JOIN", "IN_PROGRESS"),
    ]
    await stage.report(b, {})
    await stage.report(a, {"n": 1})
    assert await run.result() == {"a": {"n": 1}}
    [joined] = await attempts(run, "j")
    assembled = await stage.client.task(joined.task_id)
    assert (assembled.input, assembled.output) == ({"joinOn": ["a", "b"]}, {"a": {"n": 1}})


@pytest.mark.parametrize(("status", "ending"), [("COMPLETED", "COMPLETED"), (TERMINAL, "FAILED")])
async def test_an_unjoined_branch_holds_up_only_the_end_and_still_counts(stage, status, ending):
    run = await stage.start(pair(None, simple("after"), join_on=["a"]))
    await stage.work("a")
    await stage.work("after")
    assert (await run.info()).status == "RUNNING"
    await stage.work("b", status=status)
    assert [each async for each in run.watch()][-1].status == ending


async def test_a_join_may_name_the_middle_of_a_branch_or_nothing(stage):
    tasks = fork("f", [simple("a"), simple("slow")]), join("j", "a"), join("empty"), simple("z")
    run = await stage.start(flow(*tasks, outputParameters={"j": "${j.output}"}))
    await stage.work("a", {"n": 1})
    await stage.work("z")
    await stage.work("slow")
    assert await run.result() == {"j": {"a": {"n": 1}}}


async def test_nested_joins_nest_their_outputs(stage):
    inner = [fork("g", [simple("a")], [simple("b")]), join("k", "a", "b")]
    after = simple("z", {"all": "${j.output}", "one": "${j.output.k.b.v}"})
    await stage.start(flow(fork("f", inner, [simple("c")]), join("j", "k", "c"), after))
    for name in "cba":
        await stage.work(name, {"v": name})
    everything = {"k": {"a": {"v": "a"}, "b": {"v": "b"}}, "c": {"v": "c"}}
    assert await stage.work("z") == {"all": everything, "one": "b"}


async def test_a_join_waits_for_the_retry_of_a_failed_branch(stage):
    run = await stage.start(pair(with_rules(simple("a")), simple("z", {"j": "${j}"})))
    await stage.work("b")
    await stage.work("a", {"try": 1}, "FAILED")
    await stage.work("a", {"try": 2})
    assert (await stage.work("z"))["j"]["output"] == {"a": {"try": 2}}
    assert await run.result() == {}


async def test_a_failed_branch_fails_the_run_and_cancels_the_rest(stage):
    run = await stage.start(pair())
    await stage.work("a", status=TERMINAL, reason="corrupt master")
    ended = await failure(run)
    assert ended.status == "FAILED"
    assert "corrupt master" in ended.reason
    assert (await history(run))["b"] == ["CANCELED"]
    assert await stage.poll("b", seconds=0) == []


async def test_an_optional_task_retries_first_and_then_lets_the_run_go_on(stage):
    definition = pair(with_rules(simple("a", optional=True), retryCount=1))
    run = await stage.start(definition | {"outputParameters": {"joined": "${j.output}"}})
    await stage.work("a", status="FAILED")
    await stage.work("a", status="FAILED")
    await stage.work("b", {"n": 1})
    assert await run.result() == {"joined": {"b": {"n": 1}}}
    statuses = await history(run)
    assert statuses["a"] == ["FAILED", "COMPLETED_WITH_ERRORS"]
    assert statuses["j"] == ["COMPLETED_WITH_ERRORS"]


@pytest.mark.parametrize(("optional", "ending"), [(False, "FAILED"), (True, "COMPLETED")])
async def test_a_permissive_failure_runs_its_successors_and_fails_unless_optional(
    stage, optional, ending
):
    run = await stage.start(flow(simple("a", permissive=True, optional=optional), simple("b")))
    await stage.work("a", status=TERMINAL)
    await stage.work("b")
    assert [each async for each in run.watch()][-1].status == ending


async def test_a_join_on_a_permissive_failure_waits_for_the_rest_and_then_fails(stage):
    run = await stage.start(pair(simple("a", permissive=True), simple("never")))
    await stage.work("a", status=TERMINAL)
    await stage.work("b")
    assert (await failure(run)).status == "FAILED"
    statuses = await history(run)
    assert (statuses["b"], statuses["j"], statuses.get("never")) == (
        ["COMPLETED"],
        ["FAILED"],
        None,
    )


async def test_a_fan_out_gives_each_item_to_one_task_and_never_expands_it(stage):
    items = [{"x": "${workflow.workflowId}"}, 7, None, [1]]
    run = await stage.start(flow(fan_out("f", "t"), join("j")), {"items": items})
    for _ in items:
        delivery = await stage.take("t")
        await stage.report(delivery, json.loads(delivery.input_json))
    assert await run.result() == {
        "_t_0": {"x": "${workflow.workflowId}", "__index": 0},
        "_t_1": {"input": 7, "__index": 1},
        "_t_2": {"input": None, "__index": 2},
        "_t_3": {"input": [1], "__index": 3},
    }


async def test_a_second_fan_out_puts_its_own_ref_into_its_childrens(stage):
    tasks = fan_out("f", "t"), join("j"), fan_out("g", "t"), join("k")
    outputs = {"first": "${_t_0.output.n}", "second": "${_g_t_0.output.n}", "k": "${k.output}"}
    run = await stage.start(flow(*tasks, outputParameters=outputs), {"items": [0]})
    await stage.work("t", {"n": 1})
    await stage.work("t", {"n": 2})
    assert await run.result() == {"first": 1, "second": 2, "k": {"_g_t_0": {"n": 2}}}


async def test_an_empty_fan_out_joins_at_once(stage):
    run = await stage.start(flow(fan_out("f", "t"), join("j")), {"items": []})
    assert await run.result() == {}
    assert (await history(run))["j"] == ["COMPLETED"]


@pytest.mark.parametrize(("on_fork", "item"), [(True, {}), (False, {"optional": True})])
async def test_a_fork_or_an_item_makes_a_child_optional(stage, on_fork, item):
    run = await stage.start(flow(fan_out("f", "t", optional=on_fork), join("j")), {"items": [item]})
    await stage.work("t", status=TERMINAL)
    await run.result()
    assert (await history(run))["_t_0"] == ["COMPLETED_WITH_ERRORS"]


async def test_children_take_their_task_definition_as_it_is_when_they_fork(stage):
    names = {"forkTaskName": "${plan.output.name}", "forkTaskInputs": [1]}
    tasks = simple("plan"), simple("f", names, type="FORK_JOIN_DYNAMIC"), join("j")
    run = await stage.start(flow(*tasks))
    await stage.client.register_task({"name": "t", "retryCount": 1, "retryDelaySeconds": 0})
    await stage.work("plan", {"name": "t"})
    await stage.work("t", status="FAILED")
    await stage.work("t", status="FAILED")
    assert (await failure(run)).status == "FAILED"
    assert (await history(run))["_t_0"] == ["FAILED", "FAILED"]


async def test_a_child_without_a_task_definition_is_not_retried(stage):
    run = await stage.start(flow(fan_out("f", "t"), join("j")), {"items": [1, 2]})
    await stage.work("t", status="FAILED")
    await until_history(run, "_t_1", "CANCELED")
    assert (await failure(run)).status == "FAILED"


async def test_listed_children_have_their_inputs_overlaid_by_unexpanded_data(stage):
    nodes = [simple("x", {"own": "${workflow.input.n}", "both": "node"}), simple("y")]
    given = {"nodes": nodes, "n": 5, "inputs": {"x": {"both": "${workflow.input.n}"}, "y": {}}}
    after = simple("z", {"joined": "${j.output}", "direct": "${y.output.v}"})
    await stage.start(flow(LISTED, join("j", "ignored"), after), given)
    assert await stage.work("x", {"v": 1}) == {"own": 5, "both": "${workflow.input.n}"}
    await stage.work("y", {"v": 2})
    assert await stage.work("z") == {"joined": {"x": {"v": 1}, "y": {"v": 2}}, "direct": 2}


async def test_legacy_children_run_under_their_reference_names(stage):
    entry = {"taskName": "t", "referenceName": "x", "type": "SIMPLE", "input": {"n": 1}}
    run = await stage.start(flow(LEGACY, join("j")), {"dynamicTasks": [entry]})
    assert await stage.work("t", {"v": 1}) == {"n": 1}
    assert await run.result() == {"x": {"v": 1}}


async def test_bad_input_to_a_dynamic_fork_fails_the_run_with_the_cause(stage):
    for node, given, cause in [
        (fan_out("f", "t"), {}, "forkTaskInputs"),
        (fan_out("f", "t"), {"items": {"a": 1}}, "forkTaskInputs"),
        (fan_out("f", "t"), {"items": [0] * 1_000_001}, "1,000,000"),
        (fan_out("f", "${workflow.input}"), {"items": [1]}, "forkTaskName"),
        (LISTED, {"nodes": "text", "inputs": {}}, "nodes"),
        (LISTED, {"nodes": [7], "inputs": {}}, "nodes[0]"),
        (LISTED, {"nodes": [{"name": "x"}], "inputs": {}}, "taskReferenceName"),
        (LISTED, {"nodes": [simple("x")], "inputs": []}, "inputs"),
        (LISTED, {"nodes": [simple("x")], "inputs": {"x": 3}}, "'x'"),
        (LISTED, {"nodes": [simple("x"), simple("x")], "inputs": {}}, "'x'"),
        (LISTED, {"nodes": [simple("f")], "inputs": {}}, "'f'"),
        (LISTED, {"nodes": [simple("x", type="JOIN")], "inputs": {}}, "JOIN"),
        (LEGACY, {}, "dynamicTasks"),
        (LEGACY, {"dynamicTasks": [{"taskName": "t"}]}, "referenceName"),
    ]:
        ended = await failure(await stage.start(flow(node, join("j")), given))
        assert ended.status == "FAILED"
        assert cause in ended.reason
    assert await stage.poll("x", seconds=0) == []


async def test_a_join_on_a_child_that_was_never_made_fails_instead_of_hanging(stage):
    tasks = fan_out("f", "t"), join("j"), join("k", "_t_9")
    run = await stage.start(flow(*tasks), {"items": []})
    await until_history(run, "j", "COMPLETED")
    assert "_t_9" in (await failure(run)).reason
