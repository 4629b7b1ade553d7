"""What variables cost, in bytes of notes read and written."""

import pytest

from support.decider_rig import Metered, Rig
from support.flows import flow, loop, noop, set_variables, typed


async def cost_after_the_gate(value, *tasks):
    rig = Metered()
    keep = set_variables("keep", kept="${workflow.input.value}")
    await rig.start(flow(keep, typed("SIMPLE", "gate"), *tasks, noop("end")), {"value": value})
    before = rig.moved
    await rig.report({"gate": ("COMPLETED", {}, "")})
    cost = rig.moved - before
    assert (await rig.run()).status == "COMPLETED"
    assert (await rig.variables())["kept"] == value
    return cost


async def test_setting_one_variable_costs_nothing_for_a_large_one():
    counting = loop("l", "", set_variables("set", n="${l.output.loopIndex}"), items=[0] * 50)
    small, large = [await cost_after_the_gate("x" * size, counting) for size in (10, 1_000_000)]
    assert large <= small


@pytest.mark.parametrize("body", [noop("n"), set_variables("set", n="${l.output.loopIndex}")])
async def test_a_loop_over_a_variable_is_linear(body):
    each = loop("l", "", body, items="${workflow.variables.kept}")
    few, many = [await cost_after_the_gate(["x" * 100] * size, each) for size in (64, 640)]
    assert many < 11 * few


async def test_a_loop_follows_a_list_that_its_rounds_change():
    grow = set_variables("grow", todo="${l.output.loopItem.then}")
    last = set_variables("last", seen="${workflow.variables.seen}${l.output.loopItem.name}")
    third = {"name": "c", "then": []}
    second = {"name": "b", "then": [None, None, third]}
    todo = [{"name": "a", "then": [None, second]}]
    each = loop("l", "", grow, last, items="${workflow.variables.todo}")
    await (rig := Rig()).start(flow(each, variables={"todo": todo, "seen": ""}))
    assert (await rig.variables())["seen"] == "abc"
