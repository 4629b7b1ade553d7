"""No one run can break a listing."""

import shutil

import pytest

from rest.caller import Caller
from stretto_model import nesting
from stretto_model.limits import MIB
from support.data_plane import backends_with_index, indexed_backends  # noqa: F401
from support.flows import flow, loop, noop, set_variables, typed
from support.stage import staged
from support.waiting import once_indexed


@pytest.fixture
def config():
    """Readers are the same on both sets of adapters."""


@pytest.mark.parametrize("masked", [[], ["pin"]])
async def test_a_run_stored_past_the_depth_limit_is_shown_down_to_it(stage, monkeypatch, masked):
    wrapped = "${workflow.variables.v}"
    for _ in range(100):
        wrapped = [wrapped]
    deepening = loop("l", 6, set_variables("s", v=wrapped))
    last = typed("NOOP", "n", {"v": "${workflow.variables.v}", "id": 7})
    output = {"v": "${workflow.variables.v}", "id": 7}
    with monkeypatch.context() as unchecked:
        # As 0.1.0 did.
        unchecked.setattr(nesting, "is_deeper", lambda *_: False)
        run = await stage.start(flow(deepening, last, outputParameters=output, maskedFields=masked))
        async for _ in run.watch():
            pass
    await stage.client.execute(flow(noop("n"), name="other"))

    async with Caller(stage.http_address, stage.namespace) as api:

        async def both_are_listed():
            return len((await api("GET /workflow/search-v2"))["results"]) == 2

        await once_indexed(both_are_listed)
        await api("GET /tasks/search-v2")
        shown = await api(f"GET /workflow/{run.id}")
    assert shown["output"]["id"] == 7
    value = shown["output"]["v"]
    for _ in range(127):
        [value] = value
    assert value == "(nested deeper than the limit of 128)"
    assert await run.result() == shown["output"]


async def test_a_run_whose_blob_is_gone_is_listed_with_the_cause(namespace, tmp_path):
    large = flow(typed("NOOP", "n", {"v": "${workflow.input.v}"}))
    async with (
        indexed_backends(None, tmp_path / "data") as backends,
        staged(None, backends, namespace) as stage,
    ):
        damaged = await stage.start(large, {"v": "x" * MIB})
        await damaged.result()
        await stage.client.execute(large, {"v": "small"})
    shutil.rmtree(tmp_path / "data/objects/blobs")

    # The first server had the blob in its cache.
    async with (
        indexed_backends(None, tmp_path / "data") as backends,
        staged(None, backends, namespace) as stage,
        Caller(stage.http_address, namespace) as api,
    ):

        async def inputs(kind, field):
            results = (await api(f"GET /{kind}/search-v2", sort="startTime:ASC"))["results"]
            return len(results) == 2 and [each[field] for each in results]

        for listing in (("workflow", "input"), ("tasks", "inputData")):
            gone, kept = await once_indexed(lambda listing=listing: inputs(*listing))
            assert "is gone from the blob store" in gone["omitted"]
            assert kept == {"v": "small"}
