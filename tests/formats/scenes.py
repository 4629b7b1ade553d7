"""The runs that a fixture holds. Each scene takes one to where it is left, and says how it ends.

Every task doubles its `n`, so an output shows that old and new results were wired together.
"""

import json

from formats.manifest import Left, doubled
from stretto_model.limits import DEFAULT_BLOB_THRESHOLD, MAX_INT32
from support.flows import (
    fan_out,
    flow,
    fork,
    inline,
    join,
    loop,
    set_variables,
    simple,
    sub,
    typed,
    with_rules,
)
from support.outcomes import child_of, failure, until_history
from support.streams import Stream, credit

HOUR = 3600
SCENES = []
TASK_TYPES = {"part"}


def scene(play):
    SCENES.append(play)
    return play


def step(ref, source="workflow.input", **rules):
    TASK_TYPES.add(ref)
    return with_rules(simple(ref, {"n": f"${{{source}.n}}"}), **rules)


async def start(stage, name, *tasks, input=None, **fields):
    return await stage.start(flow(*tasks, name=name, **fields), {"n": 1} | (input or {}))


async def work(stage, task_type):
    delivery = await stage.take(task_type)
    output = doubled(**json.loads(delivery.input_json))
    assert await stage.report(delivery, output) == "ACCEPTED"


@scene
async def completed(stage):
    definition = flow(step("done"), name="keyed")
    run = await stage.start(definition, {"n": 1, "title": "Amélie"}, idempotency_key="key")
    await work(stage, "done")
    return Left(run.id, await run.result())


@scene
async def archived(stage):
    run = await start(stage, "archived", loop("twice", 2, inline("sum", "1 + 1")), step("filed"))
    await work(stage, "filed")
    return Left(run.id, await run.result())


@scene
async def failed(stage):
    run = await start(stage, "failed", step("sound"), step("broken", "sound.output", retryCount=0))
    await work(stage, "sound")
    await stage.work("broken", status="FAILED", reason="The disk is full")
    await failure(run)
    return Left(run.id, {"n": 4}, needs="retry")


@scene
async def in_a_fork(stage):
    branches = fork("split", [step("left")], [step("right"), step("further", "right.output")])
    meet, output = join("meet", "left", "further"), {"met": "${meet.output}"}
    run = await start(stage, "in_a_fork", branches, meet, outputParameters=output)
    await work(stage, "left")
    await work(stage, "right")
    await until_history(run, "further", "SCHEDULED")
    return Left(run.id, {"met": {"left": {"n": 2}, "further": {"n": 4}}})


@scene
async def in_a_fan_out(stage):
    items = {"items": [{"n": n} for n in range(5)]}
    run = await start(stage, "in_a_fan_out", fan_out("split", "part"), join("meet"), input=items)
    for _ in range(2):
        await work(stage, "part")
    return Left(run.id, {f"_part_{n}": {"n": 2 * n} for n in range(5)})


@scene
async def in_a_loop(stage):
    body = step("round", "workflow.variables"), set_variables("keep", n="${round.output.n}")
    output = {"first": "${rounds.output.1.round.n}", "last": "${workflow.variables.n}"}
    run = await start(
        stage, "in_a_loop", loop("rounds", 4, *body), variables={"n": 1}, outputParameters=output
    )
    for _ in range(2):
        await work(stage, "round")
    await until_history(run, "round__3", "SCHEDULED")
    return Left(run.id, {"first": 2, "last": 16})


@scene
async def in_a_sub_workflow(stage):
    await stage.client.register(flow(step("inner"), step("deeper", "inner.output"), name="child"))
    call = sub("call", "child", {"n": 3})
    run = await start(stage, "in_a_sub_workflow", call, step("outer", "call.output"))
    await work(stage, "inner")
    await until_history(await child_of(stage, run, "call"), "deeper", "SCHEDULED")
    return Left(run.id, {"n": 24})


@scene
async def in_a_retry_delay(stage):
    run = await start(stage, "in_a_retry_delay", step("flaky", retryDelaySeconds=HOUR))
    await stage.work("flaky", status="FAILED")
    await until_history(run, "flaky", "FAILED", "SCHEDULED")
    return Left(run.id, {"n": 2})


@scene
async def waiting_for_a_timer(stage):
    nap = typed("WAIT", "nap", {"duration": "1 day"})
    return Left((await start(stage, "waiting_for_a_timer", nap, step("woken"))).id, {"n": 2})


@scene
async def waiting_for_a_signal(stage):
    """The signal for its second wait has come early."""
    waits = typed("WAIT", "gate"), typed("WAIT", "later")
    run = await start(stage, "waiting_for_a_signal", *waits, step("let_in", "later.output"))
    await run.signal({"n": 5}, ref="later")
    return Left(run.id, {"n": 10}, needs="signal")


@scene
async def paused(stage):
    run = await start(stage, "paused", step("before"), step("after", "before.output"))
    await run.pause()
    await work(stage, "before")
    return Left(run.id, {"n": 4}, needs="resume")


@scene
async def overdue(stage):
    limit = {"timeoutSeconds": HOUR, "timeoutPolicy": "TIME_OUT_WF"}
    run = await start(stage, "overdue", typed("HUMAN", "review"), **limit)
    return Left(run.id, None, ends="TIMED_OUT")


@scene
async def with_a_worker_that_answers(stage):
    run = await start(stage, "answered", step("slow", responseTimeoutSeconds=MAX_INT32))
    delivery = await stage.take("slow")
    return Left(run.id, {"n": 7}, held=(delivery.task_id, delivery.token))


@scene
async def with_a_poller_that_is_gone(stage):
    run = await start(stage, "unanswered", step("mute", responseTimeoutSeconds=HOUR))
    await stage.take("mute")
    return Left(run.id, {"n": 2})


@scene
async def with_a_stream_that_is_gone(stage):
    run = await start(stage, "cut_off", step("streamed", responseTimeoutSeconds=MAX_INT32))
    stream = await Stream.open(stage, credit(streamed=1))
    await stream.delivery()
    stream.drop()
    return Left(run.id, {"n": 2})


@scene
async def behind_another_run(stage):
    limit = {"rateLimitKey": "one", "concurrentExecLimit": 1}
    await start(stage, "gated", step("alone"), rateLimitConfig=limit)
    return Left((await stage.client.start("gated", {"n": 4})).id, {"n": 8})


@scene
async def with_a_large_value(stage):
    """Doubling a text repeats it."""
    text = "0123456789" * (DEFAULT_BLOB_THRESHOLD // 9)
    count = inline("count", "$.text.length", text="${grown.output.n}")
    steps = step("large"), step("grown", "large.output"), count
    run = await start(stage, "with_a_large_value", *steps, input={"n": text})
    await work(stage, "large")
    await until_history(run, "grown", "SCHEDULED")
    return Left(run.id, {"result": 4 * len(text)})


async def register_the_rest(client):
    await client.register_task({"name": "part", "retryCount": 7})
    await client.register(flow(step("done"), step("again", "done.output"), name="keyed", version=2))
    action = {"action": "start_workflow", "start_workflow": {"name": "keyed"}}
    await client.register({"name": "h", "event": "conductor:x:y", "actions": [action]})
