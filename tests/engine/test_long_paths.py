"""A path that takes long gives the same result as any other, and holds up no other run."""

import asyncio
import json
from functools import partial
from threading import Event

import pytest

from stretto_blueprint.long_paths import LongPaths
from stretto_model.expressions.filters import OPERATORS
from stretto_model.expressions.pacing import TooLong, quick
from stretto_model.expressions.paths import parse_path
from support.flows import flow, noop, typed
from support.machine_rig import machine, state
from support.outcomes import failure
from support.waiting import eventually

NUMBERS = {"t": list(range(20_000))}
LAST = "t[?(@ > 19998)]"
ONE_PATH = flow(noop("a"), outputParameters={"last": f"${{workflow.input.{LAST}}}"})
MACHINE = machine(Only=state("Pass", Parameters={"last.$": f"$.{LAST}"}))


@pytest.mark.parametrize("definition", [ONE_PATH, MACHINE], ids=["workflow", "machine"])
async def test_other_runs_end_while_a_long_path_is_evaluated(stage, monkeypatch, definition):
    reached, released, greater = Event(), Event(), OPERATORS[">"]

    def held_at_the_end(left, right, search):
        if left == 19_999:
            reached.set()
            assert released.wait(20)
        return greater(left, right, search)

    monkeypatch.setitem(OPERATORS, ">", held_at_the_end)
    # A path of its own, since parsed paths are cached with their operators.
    bound = f"19998.{abs(hash(stage.namespace)) % 10**6}"
    definition = json.loads(json.dumps(definition).replace("19998", bound))
    # A start is answered after its first step, which evaluates the path.
    starting = asyncio.create_task(stage.start(definition, NUMBERS))
    try:
        await asyncio.to_thread(reached.wait, 20)
        await (await stage.start(flow(noop("only"), name="small"))).result()
        assert not starting.done()
    finally:
        released.set()
    assert await (await starting).result() == {"last": [19_999]}


async def test_a_path_that_passes_its_limit_fails_its_run_with_the_cause(stage):
    path = "${workflow.input.t" + f"[{','.join('0' * 100)}]" * 4 + "}"
    run = await stage.start(flow(typed("SET_VARIABLE", "s", {"x": path})), {"t": [[[[1]]]]})
    assert "too many times" in (await failure(run)).reason


@pytest.mark.parametrize(
    ("path", "data", "times"),
    [
        ("t[?(@ > 0)]", [0] * 1000, 20),
        ("t[?(@ =~ /(a|aa)+(?<!a)/)]", ["a" * 200], 1),
        ("t.concat($.t)", {"a": [0] * 20_000}, 1),
        ("t[0,0]", ["a" * 4_000_000], 1),
    ],
    ids=["many short paths", "backtracking", "printing", "copies"],
)
def test_every_kind_of_long_work_leaves_the_event_loop(path, data, times):
    pace = quick()
    with pytest.raises(TooLong):
        [parse_path(path).read({"t": data}, pace) for _ in range(times)]


async def test_one_workflows_paths_leave_threads_for_others_and_stop_when_abandoned():
    paths, begun, ended = LongPaths(), [], []

    def endless(pace):
        begun.append(pace)
        try:
            while True:
                pace.spend(1)
        finally:
            ended.append(pace)

    async def filled(paces):
        return paces

    jobs = [asyncio.create_task(paths.run("bad", endless)) for _ in range(10)]
    try:
        async with asyncio.timeout(20):
            await eventually(partial(filled, begun))
            assert (await paths.run("good", lambda _: 7)).result() == 7
    finally:
        for job in jobs:
            job.cancel()
    assert await eventually(partial(filled, ended)) == begun[:1]
