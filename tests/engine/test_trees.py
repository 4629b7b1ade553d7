"""Trees of runs: their root, their limit, and stopping them while they grow."""

import pytest

from stretto_model import limits
from stretto_model.run.keys import RunKey
from support.entities import again
from support.flows import (
    attempt,
    flow,
    fork,
    join,
    loop,
    noop,
    once,
    simple,
    sub,
    typed,
    with_rules,
)
from support.outcomes import child_of, failure
from support.waiting import eventually


def twice(*tasks):
    return [fork("f", *([each] for each in tasks)), join("j", *(t["name"] for t in tasks))]


def each_of(workflow, items):
    inputs = {"forkTaskWorkflow": workflow, "forkTaskInputs": items}
    return [typed("FORK_JOIN_DYNAMIC", "f", inputs), join("j")]


def start(ref, name):
    return typed("START_WORKFLOW", ref, {"startWorkflow": {"name": name}})


def event(ref):
    return typed("EVENT", ref, sink="conductor:again")


def starting_on(queue, name):
    action = {"action": "start_workflow", "start_workflow": {"name": name}}
    return {"name": "handler", "event": queue, "active": True, "actions": [action]}


def tolerated(node):
    return with_rules(node, retryCount=3) | {"optional": True}


RUNAWAYS = {
    "two calls": twice(sub("a", "flow"), sub("b", "flow")),
    "a fan-out": each_of("flow", [{}] * 10),
    "loops and retries": [
        loop("l", 100, *twice(tolerated(sub("a", "flow")), tolerated(sub("b", "flow"))))
    ],
}
embedded_only = pytest.mark.parametrize("config", [None], ids=["embedded"])


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TREE_RUNS", 100)


@pytest.fixture
def open_runs(stage, backends):
    async def read():
        pages = backends.open_runs(stage.namespace)
        keys = [key async for page in pages for key in page if key.is_run]
        return [run for run in await backends.runs.read_runs(keys) if run and not run.ended_at]

    return read


async def until_count(open_runs, holds):
    async def probe():
        return holds(len(await open_runs()))

    await eventually(probe)


@embedded_only
@pytest.mark.parametrize("shape", RUNAWAYS)
async def test_terminate_stops_a_growing_tree_also_after_a_retry(stage, open_runs, shape):
    run = await stage.start(flow(*RUNAWAYS[shape]))
    for reopen in (run.retry, run.restart, None):
        await until_count(open_runs, lambda count: count > 100)
        await run.terminate()
        assert (await run.info()).status == "TERMINATED"
        assert await open_runs() == []
        if reopen:
            await reopen()


async def test_a_growing_branch_is_stopped_and_the_rest_of_its_tree_goes_on(stage, open_runs):
    await stage.client.register(flow(*RUNAWAYS["two calls"]))
    calls = [sub("wild", "flow") | {"optional": True}, sub("tame", flow(simple("t")))]
    run = await stage.start(flow(*calls, name="top"))
    await until_count(open_runs, lambda count: count > 50)
    await (await child_of(stage, run, "wild")).terminate()
    await stage.work("t", {"done": True})
    assert (await run.result())["done"]
    assert await open_runs() == []


@embedded_only
@pytest.mark.parametrize("shape", RUNAWAYS)
async def test_a_tree_past_its_limit_fails_its_root(stage, open_runs, low_limit, shape):
    await stage.client.register(flow(sub("s", flow(simple("clean_up"))), name="rescue"))
    run = await stage.start(flow(*RUNAWAYS[shape], failureWorkflow="rescue"))
    info = await failure(run)
    assert info.status == "FAILED"
    assert f"More than 100 runs were open under the workflow {run.id}" in info.reason
    await stage.work("clean_up")
    await until_count(open_runs, lambda count: not count)


@embedded_only
async def test_continuing_as_new_is_no_way_around_the_limit(stage, low_limit):
    await stage.client.register(
        flow(start("a", "wild"), start("b", "wild"), typed("WAIT", "hold"), name="wild")
    )
    run = await stage.start(flow(start("s", "wild"), again()))
    info = await failure(run)
    assert f"More than 100 runs were open under the workflow {run.id}" in info.reason
    assert info.first_workflow_id == run.id


@embedded_only
async def test_recursion_has_a_lower_limit_of_its_own(stage, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECURSIVE_RUNS", 50)
    run = await stage.start(flow(*RUNAWAYS["two calls"]))
    assert "More than 50 runs started by recursion" in (await failure(run)).reason
    await stage.client.register(flow(noop("n"), name="leaf"))
    await stage.client.register(flow(*each_of("leaf", [{}] * 200), name="middle"))
    await stage.client.execute(flow(sub("call", "middle"), name="top"))


async def test_a_tree_that_passed_its_limit_can_be_resumed(stage, low_limit, monkeypatch):
    await stage.client.register(flow(typed("WAIT", "w", {"duration": "1s"}), name="leaf"))
    await stage.client.register(flow(*each_of("leaf", [{}] * 70), name="middle"))
    monkeypatch.setattr(limits, "MAX_TREE_RUNS", 20)
    run = await stage.start(flow(sub("call", "middle")))
    assert "More than 20 runs" in (await failure(run)).reason
    monkeypatch.setattr(limits, "MAX_TREE_RUNS", 70)
    await run.retry(resume_children=True)
    assert len(await run.result()) == 1 + 70


@embedded_only
async def test_a_cancel_does_not_hold_back_a_resumed_sub_workflow_that_cleans_up(stage):
    undo = flow(simple("undo"), sub("notify", flow(noop("n"), name="notice")), name="undoing")
    run = await stage.start(flow(attempt("try", noop("work"), always=[sub("clean_up", undo)])))
    await stage.take("undo")
    await run.terminate()
    await failure(run)
    await run.retry(resume_children=True)
    resumed = await stage.take("undo")
    await run.cancel()
    await stage.report(resumed)
    assert (await failure(run)).status == "TERMINATED"
    statuses = {each.ref: each.status async for each in run.tasks()}
    assert statuses["clean_up"] == "COMPLETED"


@embedded_only
async def test_only_open_runs_count_against_the_limit(stage, low_limit):
    await stage.client.register(flow(noop("n"), name="leaf"))
    await stage.client.register(flow(*each_of("leaf", [{}] * 100), name="middle"))
    run = await stage.start(flow(loop("l", 4, sub("call", "middle"))))
    await run.result()
    assert [each.status async for each in run.tasks()] == ["COMPLETED"] * 5


@embedded_only
@pytest.mark.parametrize(
    "tasks",
    [
        [start("a", "flow"), start("b", "flow")],
        [start("a", "flow"), start("b", "flow"), typed("WAIT", "w", {"duration": "1s"})],
        [event("a"), event("b")],
    ],
    ids=["starts", "starts that linger", "events"],
)
async def test_runs_that_multiply_without_waiting_die_out(stage, open_runs, low_limit, tasks):
    await stage.client.register(starting_on("conductor:flow:again", "flow"))
    await stage.start(flow(*tasks))

    await until_count(open_runs, lambda count: count > 50)
    await until_count(open_runs, lambda count: not count)


@embedded_only
async def test_a_chain_of_starts_goes_on_and_terminate_leaves_it_alone(stage, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TREE_RUNS", 5)
    await stage.client.register(
        flow(sub("c", flow(simple("t"))), start("next", "link"), name="link")
    )
    run = await stage.start(flow(start("first", "link"), simple("held")))
    await stage.take("held")
    await run.terminate()
    links = set()
    for _ in range(30):
        links.add((delivery := await stage.take("t")).workflow_id)
        await stage.report(delivery)
    assert len(links) == 30
    assert (await run.info()).status == "TERMINATED"


async def test_every_kind_of_start_passes_on_the_root(stage, backends):
    await stage.client.register(flow(simple("t"), name="leaf"))
    await stage.client.register(starting_on("conductor:middle:again", "leaf"))
    tasks = [start("s", "leaf"), event("e"), sub("c", "leaf"), once(simple("last"))]
    await stage.client.register(flow(*tasks, name="middle", failureWorkflow="leaf"))
    run = await stage.start(flow(sub("call", "middle")))
    taken = [await stage.take("t") for _ in range(3)]
    for delivery in taken:
        await stage.report(delivery)
    await stage.work("last", status="FAILED")
    ids = [run.id, *(each.workflow_id for each in [*taken, await stage.take("t")])]
    records = await backends.runs.read_runs([RunKey(stage.namespace, each) for each in ids])
    assert [record.root_id for record in records] == [run.id] * 5


@embedded_only
async def test_a_dry_run_plays_a_tree_that_is_counted(stage):
    await stage.client.register(flow(noop("n"), name="leaf"))
    await stage.client.register(flow(*each_of("leaf", [{}] * 100), name="middle"))
    report = await stage.client.dry_run(flow(sub("call", "middle")))
    assert len(report.workflow.output) == 1 + 100
