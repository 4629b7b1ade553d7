"""Backlogs of signals that each name their round or item."""

import json

import pytest

from stretto_model.run.commands import Pause, Restart, Resume, SendSignal, Terminate
from stretto_model.run.records import Outcome
from stretto_model.run.statuses import TaskStatus
from support.decider_rig import Metered, Rig
from support.flows import flow, for_each, loop, typed

HOLD = typed("WAIT", "hold")


async def send(rig, numbers):
    for number in numbers:
        outcome = Outcome(TaskStatus.COMPLETED, 0, json.dumps({"n": number}).encode())
        assert not (await rig.command(SendSignal, f"hold__{number}", outcome)).refusal


async def test_a_signal_does_not_pay_for_the_names_of_those_that_wait():
    await (rig := Metered()).start(flow(loop("l", "", HOLD, items=[0])))
    await rig.command(Pause)
    costs = []
    for backlog, sample in (
        (range(2, 400), range(400, 450)),
        (range(450, 1600), range(1600, 1650)),
    ):
        await send(rig, backlog)
        before = rig.moved
        await send(rig, sample)
        costs.append(rig.moved - before)
    assert costs[1] < 1.5 * costs[0]


@pytest.mark.parametrize("budget", [2, 500])
async def test_open_tasks_take_their_signals_in_the_order_of_sending(budget):
    each = for_each("each", HOLD, typed("NOOP", "note"), items=[0] * 100)
    await (rig := Rig(budget)).start(flow(each, typed("SIMPLE", "end")))
    await rig.command(Pause)
    await send(rig, order := [37 * n % 100 + 1 for n in range(100)])
    seen = await rig.command(Resume)
    assert "end" in seen.queued
    assert [ref for ref in seen.rows if ref.startswith("note")] == [f"note__{n}" for n in order]


async def test_one_offer_reads_few_of_the_signals_that_open_tasks_could_take():
    costs = []
    for size in (50, 200):
        await (rig := Metered()).start(flow(for_each("each", HOLD, items=[0] * size)))
        await rig.command(Pause)
        await send(rig, range(1, size + 1))
        before = rig.moved
        await rig.command(Resume)
        assert (await rig.run()).status == "COMPLETED"
        costs.append((rig.moved - before) / size)
    assert costs[1] < 3 * costs[0]


async def test_a_restart_drops_them_all():
    await (rig := Rig()).start(flow(loop("l", "", HOLD, items=[0] * 80)))
    await send(rig, range(2, 81))
    await rig.command(Terminate, "")
    await rig.command(Restart)
    await send(rig, range(79, 0, -1))
    assert (await rig.newest("hold__80"))[1].status == "IN_PROGRESS"


async def test_a_successor_gets_them_all():
    rounds = loop("l", "", HOLD, items="${workflow.input.items}")
    again = typed("CONTINUE_AS_NEW", "again", {"items": [0] * 80})
    await (rig := Rig()).start(flow(rounds, typed("SIMPLE", "gate"), again), {"items": [0]})
    await send(rig, [*range(80, 1, -1), 1])
    await rig.report({"gate": ("COMPLETED", {}, "")})
    rig.key, _ = await rig.newest("hold__1")
    await send(rig, [1])
    assert json.loads((await rig.newest("hold__80"))[1].output) == {"n": 80}
