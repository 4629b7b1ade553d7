"""Restart, retry, rerun, skip and delete."""

import pytest

from stretto import InvalidArgument, NotFound, Worker, WrongState, task
from stretto_model.run.keys import RunKey
from stretto_proto.v1 import workflows_pb2 as pb
from support.flows import (
    fan_out,
    flow,
    fork,
    inline,
    join,
    loop,
    noop,
    once,
    set_variables,
    simple,
    sub,
    switch,
)
from support.outcomes import attempts, child_of, failure, is_idle, open_runs, until_history
from support.stage import history
from support.waiting import eventually

A, B, C = (once(simple(ref)) for ref in "abc")
ROUND = "${l.output.iteration}"
CHILD = flow(A, B, name="child")


async def id_of(run, ref):
    return (await attempts(run, ref))[-1].task_id


async def fail(stage, run, task_type):
    await stage.work(task_type, status="FAILED")
    await failure(run)


async def test_a_restart_begins_afresh_and_keeps_the_old_attempts_apart(stage):
    count = set_variables("v", n="${t.output.result}")
    definition = flow(
        inline("t", "$.n + 1", n="${workflow.variables.n}"), count, A, variables={"n": 0}
    )
    run = await stage.start(definition)
    old = await stage.take("a")
    await run.terminate()
    await run.restart()
    assert await stage.report(old, {"from": "old"}) == "LATE"
    await stage.work("a", {"from": "new"})
    assert await run.result() == {"from": "new"}
    assert (await attempts(run, "t"))[0].output == {"result": 1}
    every = [(each.ref, each.superseded) async for each in run.tasks(superseded=True)]
    assert every == [(ref, old) for old in (True, False) for ref in "tva"]


async def test_a_restart_takes_the_latest_definition_only_if_asked(stage):
    run = await stage.start(flow(fork("f", [inline("t", "1")]), join("j", "t")))
    await run.result()
    await stage.client.register(flow(inline("t", "2"), version=2))
    await run.restart()
    assert await run.result() == {"t": {"result": 1}}
    await run.restart(use_latest=True)
    assert (await run.result(), (await run.info()).version) == ({"result": 2}, 2)
    assert len([each async for each in run.tasks(payloads=True, superseded=True)]) == 7


async def test_only_an_ended_run_is_reopened(stage):
    run = await stage.start(flow(A, restartable=False))
    for reopen in (run.restart, run.retry, run.rerun):
        with pytest.raises(WrongState, match="RUNNING"):
            await reopen()
    await stage.work("a")
    await run.result()
    with pytest.raises(WrongState, match="restartable"):
        await run.restart()
    with pytest.raises(WrongState, match="nothing to retry"):
        await run.retry()


async def test_a_retry_runs_the_failed_and_the_canceled_and_reopens_their_join(stage):
    run = await stage.start(flow(fork("f", [A], [B], [C]), join("j", *"abc")))
    await stage.work("a", {"n": 1})
    await until_history(run, "a", "COMPLETED")
    await fail(stage, run, "b")
    await run.retry()
    await stage.work("b", {"n": 2})
    await stage.work("c", {"n": 3})
    await run.result()
    assert (await stage.client.task(await id_of(run, "j"))).output == {
        "a": {"n": 1},
        "b": {"n": 2},
        "c": {"n": 3},
    }
    statuses = await history(run)
    assert [statuses[ref] for ref in "abcj"] == [
        *(["COMPLETED"], ["FAILED", "COMPLETED"], ["CANCELED", "COMPLETED"], ["COMPLETED"])
    ]


async def test_a_retry_goes_on_from_a_result_that_came_while_the_run_was_ending(stage):
    run = await stage.start(flow(A, B))
    held = await stage.take("a")
    await run.pause()
    await stage.report(held)
    await run.terminate()
    await run.retry()
    await stage.work("b")
    await run.result()
    assert await history(run) == {"a": ["COMPLETED"], "b": ["COMPLETED"]}


async def test_a_retry_resumes_the_same_round(stage):
    run = await stage.start(flow(loop("l", 3, once(simple("a", {"n": ROUND})))))
    await stage.work("a")
    await fail(stage, run, "a")
    await run.retry()
    assert [await stage.work("a"), await stage.work("a")] == [{"n": 2}, {"n": 3}]
    await run.result()


async def test_retrying_a_permissive_task_does_not_repeat_what_followed_it(stage):
    run = await stage.start(flow(A | {"permissive": True}, B))
    await stage.work("a", status="FAILED")
    await stage.work("b")
    await failure(run)
    await run.retry()
    await stage.work("a")
    await run.result()
    assert await history(run) == {"a": ["FAILED", "COMPLETED"], "b": ["COMPLETED"]}


async def test_a_retry_finishes_a_wide_fan_out_that_was_cut_off(stage):
    done, broken = [], True

    @task
    async def t(input):
        assert not broken
        done.append(input)

    definition = flow(fan_out("f", "t"), join("j"), inline("after", "'end'"))
    async with Worker(stage.client, [t], concurrency=200):
        run = await stage.start(definition, {"items": [*range(1_600)]})
        await failure(run)
    broken = False
    async with Worker(stage.client, [t], concurrency=200):
        await run.retry()
        assert await run.result() == {"result": "end"}
    assert sorted(done) == [*range(1_600)]
    assert (await run.remaining()).counts.done == 1_601


async def test_a_retry_starts_a_new_child_or_resumes_the_old_one(stage):
    await stage.client.register(CHILD)
    run = await stage.start(flow(sub("call", "child")))
    await stage.work("a")
    await fail(stage, run, "b")
    await run.retry()
    await stage.work("a")
    await fail(stage, run, "b")
    await run.retry(resume_children=True)
    await stage.work("b", {"ok": True})
    assert (await run.result())["ok"]
    assert await history(run) == {"call": ["FAILED", "COMPLETED"]}


@pytest.mark.parametrize("verb", ["retry", "restart"])
async def test_reopening_a_child_reopens_the_runs_that_it_failed(stage, verb):
    await stage.client.register(flow(A, name="child"))
    await stage.client.register(flow(sub("down", "child"), name="middle"))
    run = await stage.start(flow(fork("f", [sub("call", "middle")], [C]), join("j", "call", "c")))
    lowest = await child_of(stage, await child_of(stage, run, "call"), "down")
    await fail(stage, run, "a")
    await getattr(lowest, verb)()
    assert (await run.info()).status == "RUNNING"
    await stage.work("a")
    await stage.work("c")
    await run.result()
    assert (await history(run))["call"] == ["COMPLETED"]


async def test_a_rerun_repeats_what_followed_a_task_and_leaves_other_branches(stage):
    branches = [A, once(simple("b", {"v": "${a.output.v}"}))], [C]
    run = await stage.start(
        flow(fork("f", *branches), join("j", "b", "c"), inline("z", "$.j", j="${j.output}"))
    )
    for task_type in "abc":
        await stage.work(task_type, {"v": "old"})
    await run.result()
    await run.rerun(await id_of(run, "a"), task_input={"patched": True})
    assert await stage.work("a", {"v": "new"}) == {"patched": True}
    assert await stage.work("b", {"v": "new"}) == {"v": "new"}
    assert await run.result() == {"result": {"b": {"v": "new"}, "c": {"v": "old"}}}
    assert set(map(tuple, (await history(run)).values())) == {("COMPLETED",)}


async def test_a_rerun_from_a_round_forgets_the_later_rounds_and_their_variables(stage):
    add = inline("t", "$.sum + $.n", sum="${workflow.variables.sum}", n="${a.output.n}")
    body = (
        fork("f", [A], [noop("n")]),
        join("j", "a"),
        add,
        set_variables("v", sum="${t.output.result}"),
    )
    wiring = {"sum": "${workflow.variables.sum}", "rounds": ROUND}
    definition = flow(loop("l", "$.a.n > 0", *body), variables={"sum": 0}, outputParameters=wiring)
    run = await stage.start(definition)
    for number in (1, 10, 100, 0):
        await stage.work("a", {"n": number})
    assert await run.result() == {"sum": 111, "rounds": 4}
    await run.rerun(await id_of(run, "a__2"))
    for number in (20, 0):
        await stage.work("a", {"n": number})
    assert await run.result() == {"sum": 21, "rounds": 3}
    assert "a__4" not in await history(run)


async def test_a_rerun_from_a_switch_may_take_another_case(stage):
    choice = switch("s", "${workflow.input.v}", x=[inline("x", "'x'")], y=[noop("y")])
    run = await stage.start(flow(choice, outputParameters={"x": "${x.output.result}"}), {"v": "x"})
    assert await run.result() == {"x": "x"}
    await run.rerun(await id_of(run, "s"), input={"v": "y"})
    assert await run.result() == {"x": None}
    assert list(await history(run)) == ["s", "y"]


async def test_a_rerun_takes_one_child_of_a_fan_out_or_the_whole_of_it(stage):
    run = await stage.start(
        flow(fan_out("f", "a"), join("j"), inline("z", "$.j", j="${j.output}")), {"items": [1, 2]}
    )
    for _ in range(2):
        await stage.work("a", {"v": "old"})
    await run.result()
    await run.rerun(await id_of(run, "_a_1"))
    assert (await stage.work("a", {"v": "new"}))["input"] == 2
    assert (await run.result())["result"] == {"_a_0": {"v": "old"}, "_a_1": {"v": "new"}}
    await run.rerun(await id_of(run, "f"), input={"items": [3]})
    assert (await stage.work("a", {"v": "only"}))["input"] == 3
    assert (await run.result())["result"] == {"_a_0": {"v": "only"}}


async def test_a_rerun_from_a_task_of_a_child_goes_on_in_the_parent(stage):
    await stage.client.register(CHILD)
    run = await stage.start(
        flow(sub("call", "child"), once(simple("c", {"v": "${call.output.v}"})))
    )
    child = await child_of(stage, run, "call")
    for task_type in "abc":
        await stage.work(task_type, {"v": "old"})
    await run.result()
    await run.rerun(await id_of(child, "b"))
    await stage.work("b", {"v": "new"})
    assert await stage.work("c") == {"v": "new"}
    await run.result()
    stranger = await stage.start(flow(noop("n"), name="other"))
    with pytest.raises(InvalidArgument, match="no task of"):
        await run.rerun(await id_of(stranger, "n"))


async def test_a_rerun_from_a_task_of_a_child_counts_once_when_it_is_sent_again(stage):
    await stage.client.register(CHILD)
    run = await stage.start(flow(sub("call", "child")))
    child = await child_of(stage, run, "call")
    for task_type in "ab":
        await stage.work(task_type)
    await run.result()
    task_id = await id_of(child, "b")
    request = pb.RerunWorkflowRequest(workflow_id=run.id, request_id="r", task_id=task_id)
    for _ in range(2):
        await stage.workflows.RerunWorkflow(request, metadata=stage.metadata)
    with pytest.raises(WrongState, match="is RUNNING, so it cannot be rerun"):
        await run.rerun(task_id)
    await stage.work("b", {"v": "new"})
    assert (await run.result())["v"] == "new"
    assert await stage.poll("b", seconds=0) == []


async def test_a_skipped_task_gives_the_output_that_it_was_skipped_with(stage):
    run = await stage.start(
        flow(A, B, once(simple("c", {"v": "${b.output.v}", "was": "${b.status}"})))
    )
    await run.skip("b", output={"v": 5})
    assert (await history(run))["b"] == ["SKIPPED"]
    for ref, refusal in (("a", WrongState), ("b", WrongState), ("ghost", NotFound)):
        with pytest.raises(refusal):
            await run.skip(ref)
    await stage.work("a")
    assert await stage.work("c") == {"v": 5, "was": "SKIPPED"}
    await run.result()


@pytest.mark.parametrize("ref", ["b", "f", "s", "l", "d", "j"])
async def test_a_skip_counts_as_an_end_wherever_it_is(stage, ref):
    branches = [noop("b")], [switch("s", "x", x=[noop("x")])], [loop("l", 2, noop("n"))]
    tail = fan_out("d", "NOOP", [1, 2]), join("dj"), inline("z", "'end'")
    run = await stage.start(
        flow(
            A,
            fork("f", *branches),
            join("j", "b", "x", "l"),
            *tail,
            outputParameters={"result": "${z.output.result}"},
        )
    )
    await run.skip(ref)
    await stage.work("a")
    assert await run.result() == {"result": "end"}
    assert (await history(run))[ref] == ["SKIPPED"]


async def test_a_task_that_the_run_will_not_come_to_cannot_be_skipped(stage):
    taken = switch("s", "x", x=[noop("x")], y=[loop("never", 1, noop("y"))])
    run = await stage.start(flow(taken, loop("l", 1, noop("n")), A, loop("m", 1, B)))
    await stage.take("a")
    await run.skip("m")
    for ref, why in (("y", "did not take its case"), ("n", "has ended"), ("b", "is skipped")):
        with pytest.raises(WrongState, match=why):
            await run.skip(ref)


async def test_a_task_in_a_loop_is_skipped_once(stage):
    run = await stage.start(flow(loop("l", 2, A, B)))
    await run.skip("b")
    for task_type in "aab":
        await stage.work(task_type)
    await run.result()
    statuses = await history(run)
    assert (statuses["b__1"], statuses["b__2"]) == (["SKIPPED"], ["COMPLETED"])


async def test_deleting_stops_a_run_and_erases_all_of_it(stage, backends, namespace):
    await stage.client.register(CHILD)
    run = await stage.start(
        flow(fork("f", [sub("call", "child")], [C]), join("j", "c")), {"secret": 1}
    )
    child, held = await child_of(stage, run, "call"), await stage.take("c")
    await run.delete()
    for gone in (run.info(), run.remaining(), run.pause(), stage.client.task(held.task_id)):
        with pytest.raises(NotFound):
            await gone
    assert (await child.info()).status == "TERMINATED"
    assert await is_idle(stage, "a")

    async def erased():
        return not await open_runs(backends, namespace)

    await eventually(erased)
    key = RunKey(namespace, run.id)
    assert await backends.runs.page_tasks(key, 0, 10) == []
    assert await backends.runs.read_notes([(key, "input")]) == [None]


async def test_deleting_frees_an_idempotency_key(stage):
    first = await stage.start(flow(A), idempotency_key="k")
    await first.delete()
    second = await stage.start(flow(A), idempotency_key="k")
    assert second.id != first.id
    assert (await stage.start(flow(A), idempotency_key="k")).id == second.id
