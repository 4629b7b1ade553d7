import asyncio
import json

import pytest

from stretto import AlreadyExists, InvalidDefinition, LimitExceeded, WrongState
from stretto_evaluator import dry_run
from stretto_evaluator.shard.desired import desired_for
from stretto_model import limits
from stretto_model.run.keys import RunKey
from support.entities import again, entity, numbers_in
from support.flows import attempt, flow, fork, join, noop, once, simple, sub, typed
from support.outcomes import attempts, child_of, failure, is_idle, until_history, until_item
from support.waiting import eventually

FRESH = {"seen": ""}
STOP = {"stop": True}


async def feed(run, *numbers):
    """Returns the run that waits after them."""
    for number in numbers:
        await run.signal({"n": number}, ref="event", signal_id=f"n{number}")

    async def has_taken_all():
        newest = await run.info(newest=True, payloads=True)
        return numbers_in(newest.input)[-1:] == [numbers[-1]] and newest

    return await eventually(has_taken_all)


async def test_a_successor_is_a_run_of_its_own_on_the_latest_version(stage):
    first = await stage.start(entity(), FRESH, correlation_id="c", priority=7)
    await stage.client.register(entity(noop("added"), version=2))
    second, third = await feed(first, 1), await feed(first, 2)
    ended = await first.info(payloads=True)
    assert (ended.status, ended.version, ended.output) == ("COMPLETED", 1, {})
    assert (ended.predecessor_workflow_id, ended.first_workflow_id) == ("", "")
    assert ended.successor_workflow_id == second.workflow_id == third.predecessor_workflow_id
    assert (third.version, third.correlation_id, third.priority) == (2, "c", 7)
    assert third.first_workflow_id == first.id
    assert (await first.remaining()).workflow_id == third.workflow_id
    await first.signal(STOP)
    assert numbers_in(await first.result()) == [1, 2]


async def test_a_definition_that_came_with_the_start_continues_as_itself(stage):
    await stage.client.register(flow(noop("other"), name="entity"))
    run = await stage.client.start(entity(), FRESH)
    await feed(run, 1, 2)
    await run.signal(STOP)
    assert numbers_in(await run.result()) == [1, 2]


async def test_a_continue_as_new_task_cannot_be_optional(stage):
    with pytest.raises(InvalidDefinition, match="cannot be optional"):
        await stage.client.register(flow(again() | {"optional": True}))


async def test_waiting_signals_and_their_ids_carry_over(stage):
    run = await stage.start(entity(), FRESH)
    await run.pause()
    large = "x" * (2 * limits.DEFAULT_BLOB_THRESHOLD)
    for number in range(40):
        padding = {3: "x" * 1000, 5: large}.get(number)
        await run.signal({"n": number, "padding": padding}, ref="event", signal_id=f"n{number}")
    await run.resume()
    await feed(run, *range(41))
    await run.signal(STOP | {"padding": large})
    assert numbers_in(await run.result()) == list(range(41))
    [last] = await attempts(stage.client.run((await run.info(newest=True)).workflow_id), "event")
    assert last.output["padding"] == large


async def test_waiting_signals_outlast_the_runs_that_accepted_them(stage, backends):
    passed_on = {"n": "${event.output.n}", "padding": "${event.output.padding}"}
    run = await stage.start(flow(typed("WAIT", "event"), simple("t", passed_on), again()))
    large = "x" * (2 * limits.DEFAULT_BLOB_THRESHOLD)
    sent = [{"n": n, "padding": each} for n, each in enumerate(["", large, "x" * 999] * 2)]
    for signal in sent[:5]:
        await run.signal(signal, ref="event")
    taken = [await stage.work("t"), await stage.work("t")]
    await run.signal(sent[5], ref="event")
    held = await stage.take("t")
    second = (await run.info()).successor_workflow_id
    for run_id in (second, run.id):
        await stage.client.run(run_id).delete()

    async def is_erased():
        notes = backends.runs.all_notes(RunKey(stage.namespace, run.id))
        return not [note async for page in notes for note in page]

    await eventually(is_erased)
    await stage.report(held)
    taken += [json.loads(held.input_json), *[await stage.work("t") for _ in range(3)]]
    assert taken == sent


async def test_a_signal_for_a_task_that_has_ended_is_kept_for_the_successor(stage):
    run = await stage.start(
        flow(typed("WAIT", "event"), simple("t", {"n": "${event.output.n}"}), again())
    )
    for number in (1, 2):
        await run.signal({"n": number}, ref="event")
    assert [await stage.work("t") for _ in range(2)] == [{"n": 1}, {"n": 2}]


async def test_any_id_of_a_chain_steers_its_newest_run_even_after_deletions(stage):
    first = await stage.start(entity(), FRESH)
    second = stage.client.run((await feed(first, 1)).workflow_id)
    await feed(first, *range(2, 30))
    for run in (first, second):
        await run.delete()
    await first.pause()
    assert (await second.info(newest=True)).status == "PAUSED"
    await second.resume()
    newest = await feed(first, 1, 30)
    assert numbers_in(newest.input) == list(range(1, 31))
    await first.terminate("enough")
    ended = await failure(first)
    assert (ended.workflow_id, ended.reason) == (newest.workflow_id, "enough")
    await second.retry()
    await first.signal(STOP)
    assert numbers_in(await second.result()) == list(range(1, 31))


async def test_a_run_that_has_continued_cannot_be_reopened(stage):
    run = await stage.start(entity(), FRESH)
    successor = await feed(run, 1)
    for command in (run.restart, run.rerun):
        with pytest.raises(WrongState, match=f"has continued as {successor.workflow_id}"):
            await command()


async def test_a_chain_that_never_waits_can_be_paused_and_terminated(stage):
    run = await stage.start(flow(again()))

    async def has_continued():
        return (await run.info(newest=True)).predecessor_workflow_id not in ("", run.id)

    await eventually(has_continued)
    await run.pause()
    assert (await run.info(newest=True)).status == "PAUSED"
    await run.resume()
    await run.terminate()
    assert (await failure(run)).status == "TERMINATED"


async def test_watching_follows_the_chain_to_its_end(stage):
    run = await stage.start(entity(), FRESH)
    updates = run.watch()
    statuses = [(await anext(updates)).status]
    await feed(run, 1, 2, 3)
    await run.signal(STOP, status="FAILED")
    statuses += [each.status async for each in updates]
    assert statuses[-1] == "FAILED"
    assert set(statuses[:-1]) == {"RUNNING"}


async def test_the_idempotency_key_belongs_to_the_whole_chain(stage):
    run = await stage.start(entity(), FRESH, idempotency_key="k")
    await feed(run, 1, 2)

    def start(strategy):
        return stage.client.start(
            "entity", FRESH, idempotency_key="k", idempotency_strategy=strategy
        )

    for is_deleted in (False, True):
        if is_deleted:
            await run.delete()
        assert (await start("RETURN_EXISTING")).id == run.id
        with pytest.raises(AlreadyExists):
            await start("FAIL_ON_RUNNING")
    await run.signal(STOP)
    await run.result()
    assert (await start("FAIL_ON_RUNNING")).id != run.id


async def test_a_parent_waits_for_the_end_of_the_chain(stage):
    await stage.client.register(entity(maskedFields=["seen"]))
    parent = await stage.start(
        flow(sub("call", "entity", FRESH), simple("t", {"all": "${call.output}"}))
    )
    child = await child_of(stage, parent, "call")
    for number in range(3):
        await child.signal({"n": number})

    async def fourth():
        newest = await child.info(newest=True, payloads=True)
        second = (await child.info()).successor_workflow_id
        return newest.predecessor_workflow_id not in ("", child.id, second) and newest

    newest = await eventually(fourth)
    assert (newest.parent_workflow_id, newest.input) == (parent.id, {"seen": "***"})
    await child.delete()
    await parent.evaluate_now()
    await until_history(parent, "call", "IN_PROGRESS")
    await parent.signal(STOP)
    assert await stage.work("t") == {"all": {"subWorkflowId": child.id, "seen": "2 1 0 "}}


async def test_repair_finds_nothing_to_mend_at_a_parent_that_waits(stage, backends):
    parent = await stage.start(flow(sub("call", entity(), FRESH)))
    await feed(await child_of(stage, parent, "call"), 1, 2)
    steps = [
        step
        async for desired in desired_for(
            [RunKey(stage.namespace, parent.id)], backends.runs, backends.runs
        )
        for step in desired.steps
    ]
    assert steps == []


async def test_data_cannot_choose_to_continue(stage):
    chosen = typed("DYNAMIC", "d", {"task": "CONTINUE_AS_NEW"}, dynamicTaskNameParam="task")
    assert "Write it in the definition" in (await failure(await stage.start(flow(chosen)))).reason


async def test_a_parent_stops_and_resumes_the_newest_run(stage):
    await stage.client.register(entity())
    parent = await stage.start(flow(once(sub("call", "entity", FRESH))))
    child = await child_of(stage, parent, "call")
    for number in (1, 2):
        await feed(child, number)
        await parent.terminate()
        assert (await child.info(newest=True)).status == "TERMINATED"
        await parent.retry(resume_children=True)

        async def is_running():
            return (await child.info(newest=True)).status == "RUNNING"

        await eventually(is_running)
    await child.signal(STOP)
    assert numbers_in(await parent.result()) == [1, 2]


async def test_open_tasks_and_children_end_before_the_successor_begins(stage):
    held = sub("call", flow(typed("HUMAN", "hold"), name="child"))
    branches = [held], [typed("WAIT", "go"), again()]
    run = await stage.start(flow(fork("f", *branches), join("j", "call", "again")))
    child = await child_of(stage, run, "call")
    await run.signal(ref="go")

    async def successor():
        return (await run.info()).successor_workflow_id

    await eventually(successor)
    assert (await child.info()).status == "TERMINATED"


TIDY = flow(attempt("try", typed("WAIT", "event"), again(), always=[once(simple("tidy"))]))


async def test_clean_up_comes_first_and_signals_and_a_pause_meanwhile_carry_over(stage):
    run = await stage.start(TIDY)
    await run.signal()
    delivery = await stage.take("tidy")
    await run.signal({"n": 2}, ref="event")
    await run.pause()
    assert not (await run.info()).successor_workflow_id
    await stage.report(delivery)

    async def is_paused():
        newest = await run.info(newest=True)
        return (newest.predecessor_workflow_id, newest.status) == (run.id, "PAUSED")

    await eventually(is_paused)
    await run.resume()
    assert (await stage.take("tidy")).workflow_id == (await run.info()).successor_workflow_id


@pytest.mark.parametrize("how", ["terminated", "canceled by its parent", "failed"])
async def test_a_run_that_is_stopped_while_it_cleans_up_has_no_successor(stage, how):
    branches = [once(sub("call", TIDY))], [once(simple("t"))]
    parent = await stage.start(flow(fork("f", *branches), join("j", "call", "t"), name="top"))
    run = await child_of(stage, parent, "call")
    await run.signal()
    delivery = await stage.take("tidy")
    if how == "terminated":
        await run.terminate()
    elif how == "canceled by its parent":
        await stage.work("t", status="FAILED")
        # This passes the child's queue behind the parent's request.
        await run.signal(ref="event")
    await stage.report(delivery, status="FAILED" if how == "failed" else "COMPLETED")
    ended = await failure(run)
    assert (ended.workflow_id, ended.successor_workflow_id) == (run.id, "")


async def test_canceling_the_first_id_cleans_up_the_newest_run_and_ends_the_chain(stage):
    run = await stage.start(TIDY)
    await run.signal()
    await stage.work("tidy")
    await run.signal(ref="event")
    delivery = await stage.take("tidy")
    await run.cancel("enough")
    await stage.report(delivery)
    ended = await failure(run)
    assert (ended.status, ended.reason) == ("TERMINATED", "enough")
    assert (ended.predecessor_workflow_id, ended.successor_workflow_id) == (run.id, "")


async def test_an_upgrade_can_make_a_waiting_run_the_first_of_a_chain(stage):
    first, second = typed("WAIT", "first"), typed("WAIT", "second")
    run = await stage.start(flow(first, second, outputParameters={"n": "${first.output.n}"}))
    await run.signal({"n": 1}, signal_id="1")
    await stage.client.register(flow(first, second, again(), version=2))
    await run.upgrade()
    for number in (2, 1, 3):
        await run.signal({"n": number}, signal_id=str(number))
    last = flow(first, second, version=3, outputParameters={"n": "${first.output.n}"})
    await stage.client.register(last)
    assert (await run.upgrade()).to_version == 3
    await run.signal()
    assert await run.result() == {"n": 3}


async def test_a_signal_that_waits_at_a_failure_is_there_for_the_retry(stage):
    run = await stage.start(TIDY)
    await run.signal()
    delivery = await stage.take("tidy")
    await run.signal(ref="event")
    await stage.report(delivery, status="FAILED")
    await failure(run)
    await run.retry()
    await stage.work("tidy")
    assert (await stage.take("tidy")).workflow_id == (await run.info()).successor_workflow_id


async def test_a_chain_keeps_its_place_under_a_limit_on_runs(stage):
    limit = {"rateLimitKey": "one", "concurrentExecLimit": 1}
    first = await stage.start(entity(simple("t"), rateLimitConfig=limit), FRESH)
    await stage.work("t")
    other = await stage.client.start("entity", FRESH)
    await first.signal({"n": 1})
    delivery = await stage.take("t")
    assert delivery.workflow_id == (await first.info()).successor_workflow_id
    await until_item(other, "entity", state="WAITING", waiting_for="LIMIT")
    assert await is_idle(stage, "t")
    await first.terminate()
    assert (await stage.take("t")).workflow_id == other.id


async def test_a_successor_that_refuses_its_input_fails_in_the_open(stage):
    schema = {"type": "JSON", "data": {"type": "object", "required": ["needed"]}}
    run = await stage.start(flow(again(), inputSchema=schema), {"needed": 1})
    ended = await failure(run)
    assert ended.predecessor_workflow_id == run.id
    assert "does not match its schema" in ended.reason


async def test_a_permissive_failure_ends_the_chain(stage):
    run = await stage.start(flow(once(simple("t", permissive=True)), again()))
    await stage.work("t", status="FAILED")
    ended = await failure(run)
    assert (ended.workflow_id, ended.successor_workflow_id) == (run.id, "")


async def test_a_dry_run_plays_the_chain_and_is_bounded(stage, monkeypatch):
    mocks = {"event": [{"n": 1}, {"n": 2}, STOP]}
    report = await stage.client.dry_run(entity(), FRESH, mocks=mocks)
    assert numbers_in(report.workflow.output) == [1, 2]
    monkeypatch.setattr(dry_run, "MAX_SUCCESSORS", 5)
    with pytest.raises(LimitExceeded, match="continue as new 5 times"):
        await stage.client.dry_run(flow(again()))


async def test_an_entity_continues_under_a_stream_of_signals_and_takes_each_once(stage, config):
    each, senders = (25 if config else 250), 4
    run = await stage.start(entity(), FRESH)

    async def send(first):
        for number in range(first, first + each):
            # Every other one is a repeat, of a signal that many runs ago may have taken.
            for sent in (number, (first + number) // 2):
                await run.signal({"n": sent}, ref="event", signal_id=f"n{sent}")

    await asyncio.gather(*(send(sender * each) for sender in range(senders)))
    await run.signal(STOP, ref="event")
    taken = numbers_in(await run.result())
    assert sorted(taken, key=lambda number: number // each) == list(range(senders * each))
