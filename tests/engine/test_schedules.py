"""Schedules on a running engine. The simulation has outages, jitter and crashes."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import grpc
import pytest

from stretto import (
    AlreadyExists,
    Client,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    Schedule,
    WrongState,
    workflow,
)
from stretto_model.clock import now_ms
from stretto_model.run.keys import RunKey, new_id
from stretto_model.run.messages import Patrol
from stretto_model.schedule.records import PAYLOADS_NOTE
from stretto_proto.v1 import schedules_pb2 as pb
from stretto_storage.ports import DefinitionKind
from support.entities import entity
from support.flows import attempt, flow, noop, simple
from support.waiting import eventually

QUICK = flow(noop("a"), name="quick", outputParameters={"input": "${workflow.input}"})
SLOW = flow(simple("work", {"at": "${workflow.input._scheduledTime}"}), name="slow")
# It does not tick while a test runs.
RARELY = "0 0 0 29 2 MON"
MARCH = datetime(2020, 3, 1, tzinfo=UTC)


@pytest.fixture
async def client(stage):
    for definition in (QUICK, SLOW):
        await stage.client.register(definition)
    return stage.client


def repeatable_trigger(stage):
    """Each call sends the same request, as a client does that got no answer."""
    request = pb.TriggerScheduleRequest(name="s", request_id=new_id(now_ms()))
    return lambda: stage.schedules.TriggerSchedule(request, metadata=stage.metadata)


def ms(moment):
    return round(1000 * moment.timestamp())


async def history(client, name="s", at_least=1):
    """The oldest first."""

    async def read():
        found = await client.schedule_history(name, 1000)
        return found[::-1] if len(found) >= at_least else None

    return await eventually(read)


async def backfilled(client):
    async def is_done():
        return not (await client.schedule("s")).backfill

    await eventually(is_done)


async def test_each_tick_starts_one_run_with_the_inputs_that_conductor_adds(client):
    schedule = Schedule("s", cron="* * * * * *", zone="Europe/Paris")
    info = await client.create_schedule(
        schedule, "quick", {"n": 2**70, "_executionId": 0}, correlation_id="c", priority=7
    )

    async def earliest():
        # Ticks that start in one step are recorded in the order in which their runs are stored.
        firings = sorted(await client.schedule_history("s", 1000), key=lambda e: e.scheduled_at_ms)
        first = firings[0].scheduled_at_ms
        assert info.created_at_ms < first <= info.created_at_ms + 1000
        assert [each.scheduled_at_ms for each in firings[:2]] == [first, first + 1000]
        return first, client.run(firings[0].workflow_id)

    first, run = await eventually(earliest)
    input = (await run.result())["input"]
    assert input.pop("_executedTime") >= first
    assert input == {
        "n": 2**70,
        "_startedByScheduler": "s",
        "_scheduledTime": first,
        "_executionId": run.id,
        "_schedulerCron": "* * * * * * Europe/Paris",
    }
    shown = await run.info()
    assert (shown.correlation_id, shown.priority) == ("c", 7)


async def test_a_typed_workflow_takes_checked_arguments_and_may_ask_for_its_tick(client):
    @workflow
    def report(region: str, _scheduledTime: int = 0) -> str:
        return f"{region} {_scheduledTime}"

    await client.register(report)
    with pytest.raises(InvalidArgument, match="region"):
        await client.create_schedule(Schedule("s", every=1), report, 7)
    await client.create_schedule(Schedule("s", every=timedelta(seconds=1)), report, region="eu")

    first, *_ = await history(client)
    assert await client.run(first.workflow_id, report).result() == f"eu {first.scheduled_at_ms}"


async def test_saving_again_changes_nothing_and_a_change_needs_overwrite(client):
    first = await client.create_schedule(Schedule("s", cron=RARELY), "quick", {"n": 1})
    assert await client.create_schedule(Schedule("s", cron=RARELY), "quick", {"n": 1}) == first
    with pytest.raises(AlreadyExists):
        await client.create_schedule(Schedule("s", cron=RARELY), "quick", {"n": 2})

    await client.pause_schedule("s", "audit")
    await client.create_schedule(Schedule("s", cron="@daily", overwrite=True), "quick", {"n": 2})
    info = await client.schedule("s")
    assert (info.input, info.pause_reason, info.next_times_ms) == ({"n": 2}, "audit", [])
    assert info.created_at_ms == first.created_at_ms

    await client.resume_schedule("s")
    times = (await client.schedule("s")).next_times_ms
    assert [at - times[0] for at in times] == [0, 86_400_000, 2 * 86_400_000]


@pytest.mark.parametrize(
    ("fields", "options", "error", "words"),
    [
        ({}, {}, InvalidArgument, "either a cron expression or an interval"),
        ({"cron": "@daily", "every": 5}, {}, InvalidArgument, "either"),
        ({"cron": "0 25 * * *"}, {}, InvalidArgument, "hour field"),
        ({"every": 0.5}, {}, InvalidArgument, "interval must be from 1 s"),
        ({"every": float("nan")}, {}, InvalidArgument, "interval"),
        ({"every": 5, "zone": "Asia/Tokyo"}, {}, InvalidArgument, "Only a cron expression"),
        ({"every": 5, "start": datetime(2030, 1, 1)}, {}, InvalidArgument, "with a time zone"),
        ({"every": 5, "start": MARCH, "end": MARCH - timedelta(1)}, {}, InvalidArgument, "Swap"),
        ({"every": 5, "overlap": "BOTH"}, {}, InvalidArgument, "ALLOW, SKIP"),
        ({"every": 5}, {"idempotency_key": "k"}, InvalidArgument, "policy SKIP"),
        ({"every": 5}, {"version": 9}, NotFound, "version 9"),
        ({"every": 5}, {"input": {"a": "x" * 300_000}}, LimitExceeded, "256 KiB"),
    ],
)
async def test_a_bad_schedule_is_refused(client, fields, options, error, words):
    with pytest.raises(error, match=words):
        await client.create_schedule(Schedule("s", **fields), "quick", **options)
    assert await client.schedules() == []


async def test_durations_may_be_text_and_a_zone_a_zoneinfo(client):
    info = await client.create_schedule(Schedule("a", every="1h30m", jitter="1.5s"), "quick")
    assert (info.every_ms, info.jitter_ms) == (5_400_000, 1500)
    schedule = Schedule("b", cron=RARELY, zone=ZoneInfo("Asia/Tokyo"))
    assert (await client.create_schedule(schedule, "quick")).crons[0].zone == "Asia/Tokyo"


@pytest.mark.parametrize("required", [["n"], ["n", "_scheduledTime"]])
async def test_a_closed_schema_does_not_refuse_the_fields_that_a_schedule_adds(client, required):
    properties = {name: {"type": "integer"} for name in required}
    schema = {"properties": properties, "required": required, "additionalProperties": False}
    await client.register(QUICK | {"name": "strict", "inputSchema": {"data": schema}})
    await client.create_schedule(Schedule("s", cron=RARELY), "strict", {"n": 1})

    output = await client.run((await client.trigger_schedule("s")).workflow_id).result()
    assert output["input"]["_startedByScheduler"] == "s"


async def test_schedules_are_listed_by_name_and_within_their_namespace(stage, client, monkeypatch):
    monkeypatch.setattr("stretto._calls.catalog.MAX_PAGE_SIZE", 2)
    names = ["a/b", "b c", "c", "d", "é"]
    for name in reversed(names):
        await client.create_schedule(Schedule(name, cron=RARELY), "quick")

    assert [each.name for each in await client.schedules()] == names
    async with Client(stage.address, namespace=f"{stage.namespace}-2") as other:
        assert await other.schedules() == []
        with pytest.raises(NotFound, match="No schedule is named 'c'"):
            await other.trigger_schedule("c")


async def test_the_input_hides_what_the_workflow_masks(client):
    masking = flow(noop("a"), name="masking", maskedFields=["pin"])
    await client.create_schedule(Schedule("s", cron=RARELY), masking, {"pin": 1234, "n": 1})
    assert (await client.schedule("s")).input == {"pin": "***", "n": 1}


async def test_deleting_the_workflow_lays_open_nothing_that_it_masked(client):
    await client.register(flow(noop("a"), name="masking", maskedFields=["pin"]))
    await client.create_schedule(Schedule("s", cron=RARELY), "masking", {"pin": 1234, "n": 1})
    await client.delete_definition("masking", 1)

    async def is_hidden():
        return (await client.schedule("s")).input == {"pin": "***", "n": "***"}

    await eventually(is_hidden)


@pytest.mark.parametrize("config", [None], ids=["embedded"])
async def test_an_input_above_the_blob_threshold_reaches_the_run(client, backends, monkeypatch):
    monkeypatch.setattr(backends.blobs, "threshold", 8192)
    input = {"text": "x" * 50_000}
    await client.create_schedule(Schedule("s", cron=RARELY), "quick", input)
    run = client.run((await client.trigger_schedule("s")).workflow_id)

    assert (await run.result())["input"]["text"] == input["text"]
    assert (await client.schedule("s")).input == input


async def test_a_repeated_trigger_starts_one_run_even_while_paused(stage, client):
    await client.create_schedule(Schedule("s", every=1, paused=True), "quick")
    trigger = repeatable_trigger(stage)
    first = await trigger()
    await client.run(first.workflow_id).result()
    others = [await client.trigger_schedule("s") for _ in range(20)]

    assert await trigger() == first
    firings = await history(client, at_least=21)
    assert {each.workflow_id for each in firings} == {each.workflow_id for each in [first, *others]}
    assert [each.origin for each in firings] == ["TRIGGER"] * 21


async def test_skip_records_why_and_starts_again_once_the_run_has_ended(stage, client):
    await client.create_schedule(Schedule("s", every=1, overlap="SKIP"), "slow")
    started, skipped, *_ = await history(client, at_least=2)
    if skipped.status == "STARTED":
        started, skipped = skipped, started
    assert (skipped.status, skipped.workflow_id) == ("SKIPPED", "")
    assert "was still open" in skipped.reason
    with pytest.raises(WrongState, match="was skipped"):
        await client.trigger_schedule("s")

    first = await stage.work("work")
    assert (await stage.work("work"))["at"] > skipped.scheduled_at_ms > first["at"]


async def test_queue_runs_every_tick_in_order_and_one_at_a_time(stage, client):
    await client.create_schedule(Schedule("s", every=1, overlap="QUEUE"), "slow")

    async def two_wait():
        return (await client.schedule("s")).waiting >= 2

    await eventually(two_wait)
    triggered = await client.trigger_schedule("s")
    assert triggered.waiting
    assert len(await history(client)) == 1
    times = [(await stage.work("work"))["at"] for _ in range(3)]
    assert times == [times[0], times[0] + 1000, times[0] + 2000]

    await client.pause_schedule("s")
    while (delivery := await stage.take("work")).workflow_id != triggered.workflow_id:
        await stage.report(delivery)


async def test_cancel_lets_the_earlier_run_clean_up_before_the_next_starts(stage, client):
    tidy = flow(attempt("t", simple("work"), always=[simple("release")]))
    await client.create_schedule(Schedule("s", cron=RARELY, overlap="CANCEL"), tidy)
    first = await client.trigger_schedule("s")
    outdone = repeatable_trigger(stage)
    await outdone()
    release = await stage.take("release")
    second = await client.trigger_schedule("s")
    assert second.waiting
    refused = outdone()
    assert await refused.code() is grpc.StatusCode.FAILED_PRECONDITION
    assert "took its place" in await refused.details()
    await stage.report(release)

    earlier, replaced, later = await history(client, at_least=3)
    assert replaced.status == "SKIPPED" and "took its place" in replaced.reason
    assert (earlier.workflow_id, later.workflow_id) == (first.workflow_id, second.workflow_id)
    assert (earlier.workflow_status, later.workflow_status) == ("TERMINATED", "RUNNING")
    assert "The schedule 's'" in earlier.reason
    assert (await client.run(first.workflow_id).info()).ended_at_ms <= later.at_ms


async def test_a_run_that_is_deleted_no_longer_holds_the_next_back(client):
    await client.create_schedule(Schedule("s", cron=RARELY, overlap="QUEUE"), "slow")
    first, second = await client.trigger_schedule("s"), await client.trigger_schedule("s")
    await client.run(first.workflow_id).delete()

    assert (await history(client, at_least=2))[1].workflow_id == second.workflow_id


async def test_a_start_that_fails_is_recorded_with_its_cause(client):
    schema = {"type": "JSON", "data": {"type": "object", "required": ["region"]}}
    await client.register(flow(noop("a"), name="strict", inputSchema=schema))
    await client.create_schedule(Schedule("s", cron=RARELY), "strict")
    await client.trigger_schedule("s")
    await history(client)
    await client.delete_definition("strict", 1)
    with pytest.raises(NotFound, match="no workflow 'strict'"):
        await client.trigger_schedule("s")

    refused, missing = await history(client, at_least=2)
    assert (refused.status, refused.workflow_status) == ("FAILED", "FAILED")
    assert "region" in refused.reason
    assert (missing.status, missing.workflow_id) == ("FAILED", "")
    assert "no workflow 'strict'" in missing.reason


async def test_a_backfill_keeps_its_bound_and_repeats_no_tick(stage, client):
    await client.create_schedule(Schedule("s", cron="@daily", paused=True), "slow")
    days = [MARCH + timedelta(n) for n in range(6)]
    await client.backfill_schedule("s", days[1], days[3], concurrency=2)
    await history(client, at_least=2)
    progress = (await client.schedule("s")).backfill
    assert (progress.open_runs, progress.next_at_ms) == (2, ms(days[3]))
    with pytest.raises(WrongState, match="under way"):
        await client.backfill_schedule("s", days[0], days[5])
    done = [(await stage.work("work"))["at"] for _ in range(3)]
    await backfilled(client)
    await client.run((await history(client))[0].workflow_id).delete()

    await client.backfill_schedule("s", days[0], days[5])
    done += [(await stage.work("work"))["at"] for _ in range(3)]
    await backfilled(client)
    assert sorted(done) == [ms(day) for day in days]
    assert len(await history(client)) == 6


async def test_a_backfill_fills_a_pause_around_the_ticks_that_ran(client):
    info = await client.create_schedule(Schedule("s", every=1), "quick")
    await history(client)
    await client.pause_schedule("s")
    start = datetime.fromtimestamp(info.created_at_ms // 1000 - 3, UTC)
    await client.backfill_schedule("s", start, start + timedelta(days=1), concurrency=10)
    await backfilled(client)

    firings = [each for each in await history(client) if each.status == "STARTED"]
    ticks = sorted(each.scheduled_at_ms for each in firings)
    assert ticks == list(range(ms(start), ticks[-1] + 1, 1000))
    assert {each.origin for each in firings} == {"TICK", "BACKFILL"}


async def test_a_backfill_can_be_stopped_and_needs_a_tick_in_the_past(stage, client):
    await client.create_schedule(Schedule("s", every=1, paused=True), "slow")
    soon = datetime.now(UTC) + timedelta(1)
    with pytest.raises(InvalidArgument, match="no past tick"):
        await client.backfill_schedule("s", soon, soon + timedelta(1))
    await client.backfill_schedule("s", MARCH, soon)
    delivery = await stage.take("work")
    await client.stop_backfill("s")
    await stage.report(delivery)
    await client.run(delivery.workflow_id).result()

    assert json.loads(delivery.input_json) == {"at": ms(MARCH)}
    assert not (await client.schedule("s")).backfill
    assert len(await history(client)) == 1


async def test_the_history_keeps_the_latest_entries(client, monkeypatch):
    monkeypatch.setattr("stretto_model.schedule.records.MAX_SCHEDULE_HISTORY", 4)
    monkeypatch.setattr("stretto_control_plane.schedules.queries.MAX_SCHEDULE_HISTORY", 4)
    await client.create_schedule(Schedule("s", cron="@daily", paused=True), "quick")
    await client.backfill_schedule("s", MARCH, MARCH + timedelta(9))
    await backfilled(client)

    kept = [each.scheduled_at_ms for each in await history(client)]
    assert kept == [ms(MARCH + timedelta(n)) for n in range(6, 10)]


async def test_deleting_erases_it_and_frees_its_name_while_its_run_goes_on(stage, client, backends):
    await client.create_schedule(Schedule("s", cron=RARELY), "slow", {"a": "x" * 20_000})
    entry = await backends.catalog.get(stage.namespace, DefinitionKind.SCHEDULES, "s", 0)
    triggered = await client.trigger_schedule("s")
    await client.delete_schedule("s")

    with pytest.raises(NotFound):
        await client.schedule("s")
    await client.create_schedule(Schedule("s", cron="@yearly"), "quick")
    assert await client.schedule_history("s") == []
    await stage.work("work")
    await client.run(triggered.workflow_id).result()

    async def is_erased():
        key = RunKey(stage.namespace, entry.decode())
        return await backends.runs.read_notes([(key, PAYLOADS_NOTE)]) == [None]

    await eventually(is_erased)


async def test_a_deletion_that_was_cut_short_leaves_the_name_usable(stage, client, backends):
    schedule = {"name": "s", "start": {"name": "quick"}, "crons": [{"expression": RARELY}]}
    create = pb.CreateScheduleRequest(schedule=schedule, request_id=new_id(now_ms()))
    await stage.schedules.CreateSchedule(create, metadata=stage.metadata)
    where = (stage.namespace, DefinitionKind.SCHEDULES, "s", 0)
    entry = await backends.catalog.get(*where)
    await client.delete_schedule("s")
    repeated = stage.schedules.CreateSchedule(create, metadata=stage.metadata)
    assert await repeated.code() is grpc.StatusCode.NOT_FOUND
    assert "was deleted" in await repeated.details()
    await backends.catalog.put(*where, entry, overwrite=False)

    assert await client.schedules() == []
    await client.create_schedule(Schedule("s", cron="@yearly"), "quick")
    assert [each.name for each in await client.schedules()] == ["s"]


async def test_a_run_that_continues_as_new_is_open_until_its_chain_ends(client):
    await client.register(entity())
    await client.create_schedule(Schedule("s", cron=RARELY, overlap="QUEUE"), "entity")
    first = client.run((await client.trigger_schedule("s")).workflow_id)
    await history(client)
    for number in range(3):
        await first.signal({"n": number})
    second = await client.trigger_schedule("s")
    assert (await client.schedule("s")).waiting == 1
    await first.signal({"stop": True})
    assert (await history(client, at_least=2))[1].workflow_id == second.workflow_id


async def test_repair_wakes_a_schedule_that_never_heard_of_an_end(
    stage, client, backends, monkeypatch
):
    await client.create_schedule(Schedule("s", cron=RARELY, overlap="QUEUE"), "slow")
    first, second = await client.trigger_schedule("s"), await client.trigger_schedule("s")
    await history(client)
    with monkeypatch.context() as patch:
        patch.setattr("stretto_evaluator.entities.schedule.telling_schedule", lambda step, _: step)
        await stage.work("work")
        await client.run(first.workflow_id).result()
    assert (await client.schedule("s")).waiting == 1

    monkeypatch.setattr("stretto_evaluator.shard.repair._LATE_MS", -1_000)
    await backends.requests.ask_all([Patrol(shard) for shard in range(backends.log.shards)])
    assert (await stage.take("work")).workflow_id == second.workflow_id


@pytest.fixture
async def after_outage(client, monkeypatch):
    """An hourly schedule that has missed 130 ticks, with its first tick and its fields."""
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=129, minutes=30)
    fields = {"every": 3600, "start": start, "overwrite": True}

    def begin(draft):
        draft.state.next_at = ms(start)

    with monkeypatch.context() as patch:
        patch.setattr("stretto_evaluator.entities.schedule.ticks.begin", begin)
        await client.create_schedule(Schedule("s", **fields), "slow")
    await history(client, at_least=101)
    return [ms(start) + hours * 3_600_000 for hours in range(130)], fields


async def test_catching_up_keeps_a_hundred_runs_open_and_the_latest_tick_does_not_wait(
    stage, client, after_outage
):
    ticks, _ = after_outage
    started = sorted(each.scheduled_at_ms for each in await history(client))
    assert started == [*ticks[:100], ticks[-1]]
    progress = (await client.schedule("s")).catching_up
    assert (progress.next_at_ms, progress.end_at_ms) == (ticks[100], ticks[-2])

    assert sorted([(await stage.work("work"))["at"] for _ in ticks]) == ticks
    assert (await client.schedule("s")).catching_up is None


async def test_a_pause_records_the_missed_ticks_that_had_not_started(client, after_outage):
    ticks, _ = after_outage
    await client.pause_schedule("s")
    last = (await history(client))[-1]
    assert (last.status, last.scheduled_at_ms, last.through_ms) == (
        "SKIPPED",
        ticks[100],
        ticks[-2],
    )
    assert (await client.schedule("s")).catching_up is None


async def test_missed_ticks_follow_a_new_overlap_policy(stage, client, after_outage):
    ticks, fields = after_outage
    info = await client.create_schedule(Schedule("s", overlap="QUEUE", **fields), "slow")
    assert (info.catching_up, info.waiting) == (None, 29)

    assert sorted([(await stage.work("work"))["at"] for _ in ticks]) == ticks
