"""Backlogs of signals, above all of those that each name their round or item."""

import json

import pytest

from stretto_model.run.chains import successor_id
from stretto_model.run.commands import Delete, Evict, Pause, Restart, Resume, SendSignal, Terminate
from stretto_model.run.keys import RunKey
from stretto_model.run.records import Outcome
from stretto_model.run.statuses import TaskStatus
from support.decider_rig import Metered, Rig
from support.flows import flow, for_each, loop, typed

HOLD = typed("WAIT", "hold")
AGAIN = typed("CONTINUE_AS_NEW", "again")


async def send(rig, numbers, text=""):
    for number in numbers:
        output = {"n": number} | ({"text": text} if text else {})
        outcome = Outcome(TaskStatus.COMPLETED, 0, json.dumps(output).encode())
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


async def test_a_successor_does_not_pay_for_the_signals_that_it_hands_on():
    costs = []
    for backlog in (40, 400):
        await (rig := Metered()).start(flow(HOLD, typed("SIMPLE", "gate"), AGAIN))
        for _ in range(backlog):
            outcome = Outcome(TaskStatus.COMPLETED, 0, json.dumps({"text": "x" * 1000}).encode())
            await rig.command(SendSignal, "hold", outcome)
        before = rig.moved
        await rig.report({"gate": ("COMPLETED", {}, "")})
        costs.append(rig.moved - before)
    assert costs[1] < 1.2 * costs[0] < 20_000


@pytest.mark.parametrize("leave", [(Delete,), (Evict, 0)], ids=["deleted", "archived"])
async def test_signals_of_many_names_outlast_the_runs_that_accepted_them(leave):
    rounds = loop("l", "", HOLD, items="${workflow.input.items}")
    again = typed("CONTINUE_AS_NEW", "again", {"items": "${gate.output.items}"})
    await (rig := Rig()).start(flow(rounds, typed("SIMPLE", "gate"), again), {"items": [0]})
    keys = [RunKey("default", successor_id(rig.key.id, steps)) for steps in range(4)]
    for numbers in (range(80, 40, -1), range(2, 41), ()):
        await send(rig, [*numbers, 1], "x" * 300)
        await rig.report({"gate": ("COMPLETED", {"items": [0]}, "")})
        rig.key = keys[keys.index(rig.key) + 1]
    for rig.key in (keys[1], keys[2], keys[0]):
        # Retention asks again for a run that was not ready.
        for _ in range(2):
            await rig.command(*leave)
        assert (await rig.state()).erasure
        await rig.erase()
    rig.key = keys[3]
    await send(rig, [1])
    await rig.report({"gate": ("COMPLETED", {"items": [0] * 80}, "")})
    await send(rig, [1])
    for number in range(2, 81):
        _, row = await rig.newest(f"hold__{number}")
        assert json.loads(row.output) == {"n": number, "text": "x" * 300}
