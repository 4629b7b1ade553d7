"""Timers are real. Lower bounds on the server's own times show that none fired early."""

import asyncio
import json

import pytest

from support.flows import flow, simple, with_rules
from support.outcomes import attempts, failure, until_history, until_item
from support.stage import history
from support.waiting import PAST_A_STALL


def ruled(node=None, **rules):
    return flow(with_rules(node or simple("a"), **rules))


async def test_each_retry_is_a_new_attempt_until_the_count_is_spent(stage):
    run = await stage.start(ruled(retryCount=2))
    for number in (1, 2, 3):
        delivery = await stage.take("a")
        assert delivery.attempt == number
        await stage.report(delivery, status="FAILED", reason=f"failure {number}")
    ended = await failure(run)
    assert ended.status == "FAILED"
    assert "failure 3" in ended.reason
    tried = await attempts(run, "a")
    assert [task.retried for task in tried] == [True, True, False]
    assert len({task.task_id for task in tried}) == 3


@pytest.mark.parametrize(
    ("node", "status"),
    [(simple("a"), "FAILED_WITH_TERMINAL_ERROR"), (simple("a", retryCount=0), "FAILED")],
)
async def test_a_terminal_error_or_the_nodes_own_count_stops_retries(stage, node, status):
    run = await stage.start(ruled(node, retryCount=5))
    await stage.work("a", status=status)
    assert (await failure(run)).status == "FAILED"
    assert await history(run) == {"a": [status]}


async def test_a_task_without_a_definition_is_retried_after_a_minute(stage):
    run = await stage.start(flow(simple("a")))
    await stage.work("a", status="FAILED")
    item = await until_item(run, "a", attempt=2, waiting_for="TIMER")
    assert item.next_at_ms - (await attempts(run, "a"))[1].scheduled_at_ms == 60_000


@pytest.mark.parametrize(
    ("rules", "seconds"),
    [
        ({"retryLogic": "FIXED"}, 100),
        ({"retryLogic": "LINEAR_BACKOFF"}, 300),
        ({"retryLogic": "EXPONENTIAL_BACKOFF"}, 100),
        ({"retryLogic": "LINEAR_BACKOFF", "maxRetryDelaySeconds": 250}, 250),
    ],
)
async def test_a_retry_is_due_when_its_logic_says(stage, rules, seconds):
    run = await stage.start(ruled(retryDelaySeconds=100, backoffScaleFactor=3, **rules))
    await stage.work("a", status="FAILED")
    item = await until_item(run, "a", attempt=2, waiting_for="TIMER")
    assert item.next_at_ms - (await attempts(run, "a"))[1].scheduled_at_ms == seconds * 1000


async def test_a_backoff_grows_and_no_retry_comes_early(stage):
    async def check(logic):
        definition = ruled(simple(logic), retryDelaySeconds=1, retryLogic=logic)
        run = await stage.start(definition | {"name": logic})
        for status in ("FAILED", "FAILED", "COMPLETED"):
            await stage.work(logic, status=status)
        _, second, third = await attempts(run, logic)
        assert second.started_at_ms - second.scheduled_at_ms >= 1000
        assert third.started_at_ms - third.scheduled_at_ms >= 2000

    await asyncio.gather(check("LINEAR_BACKOFF"), check("EXPONENTIAL_BACKOFF"))


async def test_a_start_delay_holds_back_delivery_and_the_poll_timeout(stage):
    delay = PAST_A_STALL + 1
    run = await stage.start(ruled(simple("a", startDelay=delay), pollTimeoutSeconds=PAST_A_STALL))
    await stage.work("a")
    await run.result()
    [task] = await attempts(run, "a")
    assert task.started_at_ms - task.scheduled_at_ms >= delay * 1000


async def test_timeouts_follow_their_policy(stage):
    async def outcome(name, taken, optional=False, **rules):
        definition = ruled(simple(name, optional=optional), **{"retryCount": 1} | rules)
        run = await stage.start(definition | {"name": name})
        for _ in range(taken):
            await stage.take(name)
        status = [each async for each in run.watch()][-1].status
        tried = await attempts(run, name)
        assert tried[0].ended_at_ms - tried[0].scheduled_at_ms >= 1000
        return status, [task.status for task in tried]

    once, twice = ("TIMED_OUT", ["TIMED_OUT"]), ("TIMED_OUT", ["TIMED_OUT", "TIMED_OUT"])
    forgiven = ("COMPLETED", ["TIMED_OUT", "COMPLETED_WITH_ERRORS"])
    cases = [
        (outcome("poll", 0, pollTimeoutSeconds=1), once),
        (outcome("poll_retry", 0, pollTimeoutSeconds=1, timeoutPolicy="RETRY"), twice),
        (outcome("attempt", 1, optional=True, timeoutSeconds=1), once),
        (outcome("attempt_retry", 2, timeoutSeconds=1, timeoutPolicy="RETRY"), twice),
        (outcome("optional", 2, optional=True, timeoutSeconds=1, timeoutPolicy="RETRY"), forgiven),
        (outcome("response", 2, responseTimeoutSeconds=1, timeoutPolicy="TIME_OUT_WF"), twice),
        (outcome("alert", 2, responseTimeoutSeconds=1, timeoutPolicy="ALERT_ONLY"), twice),
        (outcome("total", 1, True, totalTimeoutSeconds=PAST_A_STALL, timeoutPolicy="RETRY"), once),
    ]
    assert await asyncio.gather(*(case for case, _ in cases)) == [wanted for _, wanted in cases]


async def test_a_run_times_out_only_under_a_policy_that_says_so(stage):
    limits = {"timeoutSeconds": 1, "pollTimeoutSeconds": 1, "totalTimeoutSeconds": 1}
    alerted = ruled(**limits, timeoutPolicy="ALERT_ONLY") | {"name": "lax", "timeoutSeconds": 1}
    lax = await stage.start(alerted)
    delivery = await stage.take("a")
    strict = await stage.start(flow(simple("b"), timeoutSeconds=1, timeoutPolicy="TIME_OUT_WF"))
    ended = await failure(strict)
    assert ended.status == "TIMED_OUT"
    assert ended.ended_at_ms - ended.started_at_ms >= 1000
    assert await history(strict) == {"b": ["CANCELED"]}
    assert await history(lax) == {"a": ["IN_PROGRESS"]}
    await stage.report(delivery, status="FAILED")
    # Past the total timeout a failure is not retried, whatever the policy.
    assert (await failure(lax)).status == "FAILED"


async def test_heartbeats_extend_the_response_timeout_and_not_the_attempts(stage):
    limit = PAST_A_STALL + 1
    run = await stage.start(ruled(responseTimeoutSeconds=PAST_A_STALL, timeoutSeconds=limit))
    delivery = await stage.take("a")
    while (verdict := await stage.heartbeat(delivery)) == "ACCEPTED":
        assert await stage.poll("a", seconds=0.1) == []
    assert verdict == "LATE"
    assert (await failure(run)).status == "TIMED_OUT"
    [task] = await attempts(run, "a")
    assert task.ended_at_ms - task.started_at_ms >= limit * 1000


async def test_a_callback_redelivers_the_same_attempt_with_its_output(stage):
    run = await stage.start(ruled(retryCount=0))
    first = await stage.take("a")
    await stage.report(first, {"job": 5}, "IN_PROGRESS", callback_after_seconds=1)
    second = await stage.take("a")
    assert (second.task_id, second.attempt) == (first.task_id, 1)
    assert json.loads(second.output_json) == {"job": 5}
    assert await stage.report(first, {"from": "the old delivery"}) == "STALE"
    assert await stage.heartbeat(first) == "STALE"
    await stage.report(second, {"done": True})
    assert await run.result() == {"done": True}
    [task] = await attempts(run, "a")
    assert task.ended_at_ms - task.started_at_ms >= 1000


async def test_nothing_sent_later_undoes_a_completed_task(stage):
    run = await stage.start(flow(simple("a"), simple("b", {"got": "${a.output}"})))
    delivery = await stage.take("a")
    assert await stage.report(delivery, {"n": 1}) == "ACCEPTED"
    assert await stage.report(delivery, {"n": 2}, "IN_PROGRESS") == "LATE"
    assert await stage.report(delivery, {"n": 3}) == "LATE"
    assert await stage.report(delivery, status="FAILED") == "LATE"
    assert await stage.report(delivery, {"n": 1}) == "ACCEPTED"
    assert await stage.work("b") == {"got": {"n": 1}}
    await run.result()
    assert await history(run) == {"a": ["COMPLETED"], "b": ["COMPLETED"]}
    assert await stage.poll("a", seconds=0) == []


async def test_an_in_progress_that_races_a_completed_never_wins(stage):
    async def race(run):
        delivery = await stage.take("a")
        await asyncio.gather(
            stage.report(delivery, {"won": True}),
            stage.report(delivery, {"won": False}, "IN_PROGRESS", callback_after_seconds=600),
        )
        return await run.result()

    runs = [await stage.start(flow(simple("a"))) for _ in range(20)]
    assert await asyncio.gather(*map(race, runs)) == [{"won": True}] * 20


async def test_a_result_that_lost_to_a_timeout_stays_visible_and_changes_nothing(stage):
    run = await stage.start(ruled(responseTimeoutSeconds=1))
    slow = await stage.take("a")
    await until_history(run, "a", "TIMED_OUT", "SCHEDULED")
    assert await stage.report(slow, {"from": "slow"}) == "LATE"
    # A worker that took the retry would have only a second for it.
    await run.signal({"from": "retry"}, ref="a")
    assert await run.result() == {"from": "retry"}
    first = await stage.client.task(slow.task_id)
    assert first.status == "TIMED_OUT"
    assert (first.late_result.status, first.late_result.output) == ("COMPLETED", {"from": "slow"})


async def test_a_result_needs_the_token_of_its_delivery(stage):
    run = await stage.start(flow(simple("a")))
    delivery = await stage.take("a")
    for delivery.token in ("", "another"):
        assert await stage.report(delivery) == "STALE"
    assert await history(run) == {"a": ["IN_PROGRESS"]}
