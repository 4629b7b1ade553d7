"""Upgrades of runs with many items or large variables, whose new results must wait for a retry."""

from stretto_model.limits import MAX_VARIABLES_BYTES
from stretto_model.run.commands import Cancel, Retry, Terminate
from support.decider_rig import Metered, Rig
from support.flows import flow, set_variables, simple, typed

DONE = ("COMPLETED", {}, "")


def reserving(code, *added, **fields):
    coded = {"code": "${code.input.value}"}
    reserve = simple("reserve", coded, retryCount=0)
    holding = typed("TRY", "t", tryTasks=[reserve], finallyTasks=[simple("release", coded)])
    body = [*map(simple, added), set_variables("code", value=code), holding]
    fields |= {"items": "${workflow.input.items}", "concurrency": 1000}
    return flow(typed("FOR_EACH", "e", loopOver=body, **fields))


def each(ref, size, value):
    return {f"{ref}__{number}": value for number in range(1, size + 1)}


async def cancel_before_the_new_results(size):
    rig = Metered(budget=50)
    await rig.start(reserving("old"), {"items": [0] * size})
    await rig.upgrade(reserving("new", "audit"))
    before = rig.moved
    canceled = await rig.command(Cancel, "")
    assert canceled.queued == each("release", size, {"code": "old"})
    return rig, rig.moved - before


async def test_putting_old_results_back_is_linear():
    (_, few), (_, many) = [await cancel_before_the_new_results(size) for size in (100, 1000)]
    assert many < 13 * few


async def test_a_retry_computes_every_old_result_again():
    size = 250
    rig, _ = await cancel_before_the_new_results(size)
    await rig.report(each("release", size, DONE))
    assert (await rig.command(Retry)).queued == each("audit", size, {})
    audited = await rig.report(each("audit", size, DONE))
    assert audited.queued == each("reserve", size, {"code": "new"})


async def test_a_retry_computes_again_what_failed_before_the_upgrade():
    size, rig = 250, Rig()
    await rig.start(reserving("old", toleratedFailures=size), {"items": [0] * (size + 1)})
    await rig.report(each("reserve", size, ("FAILED", {}, "it broke")))
    await rig.report(each("release", size, DONE))
    await rig.upgrade(reserving("new", toleratedFailures=size))
    await rig.command(Terminate, "")
    assert (await rig.command(Retry)).queued == each("reserve", size + 1, {"code": "new"})


async def test_clean_up_gets_an_old_variable_back_even_past_the_size_limit():
    def holding(old, *added):
        release = simple("release", {"old": "${workflow.variables.old}"})
        held = typed("TRY", "t", tryTasks=[simple("reserve")], finallyTasks=[release])
        return flow(*added, set_variables("set", old=old), held)

    rig, large = Rig(), "x" * (MAX_VARIABLES_BYTES * 3 // 4)
    await rig.start(holding("${workflow.input.large}"), {"large": large})
    fill = set_variables("fill", new="${workflow.input.large}")
    await rig.upgrade(holding("small", fill, simple("audit")))
    assert (await rig.command(Cancel, "")).queued == {"release": {"old": large}}
    assert await rig.variables() == {"old": large, "new": large}
