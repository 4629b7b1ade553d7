import pytest

from support.flows import flow, fork, inline, join, noop, once, simple, switch, typed
from support.outcomes import failure, until_item
from support.stage import history


async def refs_run(stage, definition, input=None):
    run = await stage.start(definition, input)
    await run.result()
    return list(await history(run))


@pytest.mark.parametrize(
    ("value", "taken"),
    [
        ("a", ["x", "y"]),
        (1, ["one"]),
        (True, ["yes"]),
        (None, ["none"]),
        ("empty", []),
        ("?", ["d"]),
    ],
)
async def test_a_switch_runs_the_case_that_matches_its_value_as_text(stage, value, taken):
    cases = {"a": [noop("x"), noop("y")], "1": [noop("one")], "true": [noop("yes")]}
    cases |= {"null": [noop("none")], "empty": []}
    definition = flow(switch("s", "${workflow.input.v}", [noop("d")], **cases), noop("after"))
    assert await refs_run(stage, definition, {"v": value}) == ["s", *taken, "after"]


async def test_a_decision_takes_an_empty_case_for_the_default(stage):
    decision = typed("DECISION", "s", {"n": 3}, caseExpression="$.n > 2 ? 'big' : 'small'")
    decision |= {"decisionCases": {"big": []}, "defaultCase": [noop("d")]}
    run = await stage.start(flow(decision, outputParameters={"case": "${s.output.caseOutput}"}))
    assert await run.result() == {"case": ["big"]}
    assert list(await history(run)) == ["s", "d"]


async def test_the_end_of_a_nested_case_leads_out_of_every_switch_around_it(stage):
    inner = switch("inner", "b", b=[noop("deep")])
    assert await refs_run(stage, flow(switch("outer", "a", a=[inner]), noop("after"))) == [
        *("outer", "inner", "deep", "after")
    ]


async def test_a_script_error_in_a_switch_fails_the_run_with_the_cause(stage):
    broken = switch("s", 1, a=[noop("x")]) | {"evaluatorType": "graaljs", "expression": "$.no.such"}
    assert "TypeError" in (await failure(await stage.start(flow(broken)))).reason


async def test_what_remains_leaves_out_the_cases_not_taken(stage):
    choice = switch("s", "b", [simple("d")], a=[simple("x")], b=[simple("y"), simple("z")])
    run = await stage.start(flow(choice, simple("after")))
    await until_item(run, "s", state="DONE", detail="took the case 'b'")
    remaining = await run.remaining()
    assert [item.ref for item in remaining.items] == ["s", "y", "z", "after"]
    assert (remaining.counts.waiting, remaining.counts.not_reached) == (1, 2)


async def test_a_join_on_a_case_that_was_not_taken_fails_instead_of_hanging(stage):
    branch = [switch("s", "a", a=[noop("x")], b=[noop("y")])]
    run = await stage.start(flow(fork("f", branch), join("j", "y")))
    assert "'y', which can never finish" in (await failure(run)).reason


def exclusive(*refs, default=()):
    return typed("EXCLUSIVE_JOIN", "e", joinOn=[*refs], defaultExclusiveJoinTask=[*default])


@pytest.mark.parametrize(("value", "result"), [("a", "A"), ("b", "B"), ("neither", "first")])
async def test_an_exclusive_join_passes_on_the_output_of_whichever_ran(stage, value, result):
    choice = switch("s", value, a=[inline("x", "'A'")], b=[inline("y", "'B'")])
    definition = flow(inline("first", "'first'"), choice, exclusive("x", "y", default=["first"]))
    assert await (await stage.start(definition)).result() == {"result": result}


async def test_an_exclusive_join_waits_for_a_task_that_is_still_open(stage):
    run = await stage.start(flow(fork("f", [simple("t")], [exclusive("t")]), join("j", "e")))
    await until_item(run, "e", state="WAITING", waiting_for="JOIN")
    await stage.work("t", {"v": 1})
    assert await run.result() == {"e": {"v": 1}}


async def test_an_exclusive_join_with_no_candidate_fails(stage):
    run = await stage.start(flow(switch("s", "no", a=[noop("x")]), exclusive("x")))
    assert "None of the tasks that it names has run" in (await failure(run)).reason


async def test_a_dynamic_task_goes_to_the_queue_that_its_input_names(stage):
    node = typed("DYNAMIC", "d", {"what": "${workflow.input.what}"}, dynamicTaskNameParam="what")
    run = await stage.start(flow(node), {"what": "by_sea"})
    await stage.work("by_sea", {"days": 30})
    assert await run.result() == {"days": 30}
    assert "must be the name of a task" in (await failure(await stage.start(flow(node)))).reason


async def test_terminate_ends_the_whole_run_from_inside_a_branch(stage):
    inputs = {"terminationStatus": "FAILED", "terminationReason": "no stock", "workflowOutput": 7}
    branches = [once(simple("slow"))], [simple("check"), typed("TERMINATE", "stop", inputs)]
    run = await stage.start(flow(fork("f", *branches), join("j", "slow", "stop"), noop("after")))
    await stage.work("check")
    ended = await failure(run)
    assert (ended.status, ended.reason, ended.output) == ("FAILED", "no stock", {"output": 7})
    statuses = await history(run)
    assert (statuses["slow"], statuses["stop"]) == (["CANCELED"], ["COMPLETED"])
    assert "after" not in statuses
