"""Small values are found beside large ones, however the payload was cut into blobs."""

import json

import pytest

from rest.caller import Caller
from stretto_model.limits import MIB
from support.data_plane import backends_with_index  # noqa: F401
from support.flows import flow, simple
from support.waiting import once_indexed


@pytest.fixture
def config():
    """The indexer makes the same entries for either index."""


def medium(count, size):
    return {f"k{number}": "z" * size for number in range(count)}


SMALL = {"id": "needle", "key": "secret"}
SHAPES = [
    ("id", medium(60, 20_000) | SMALL),
    ("id", SMALL | medium(5_000, 200)),
    ("a.id", {"a": medium(60, 20_000) | SMALL}),
    ("a.id", {"a": SMALL | {"text": "z" * 400_000}, "b": "z" * 300_000}),
    ("a.id", {"a": [{"text": "z" * 20_000}] * 60 + [SMALL]}),
    ("a.id", medium(60, 20_000) | {"a": medium(60, 20_000) | SMALL | {"huge": "z" * MIB}}),
    ("a." * 10 + "id", json.loads('{"a":' * 10 + json.dumps(SMALL | medium(1, MIB)) + "}" * 10)),
]


async def test_a_small_field_is_found_and_a_masked_one_is_not(stage):
    for path, payload in SHAPES:
        run = await stage.start(flow(simple("a"), maskedFields=["key"]), payload)
        await stage.work("a", payload)
        await run.result()
        ours = f"workflowId = {run.id}"

        async def found(query=f"{ours} AND input.{path} = needle AND output.{path} = needle"):
            return (await stage.client.search(query)).hits

        async def task_is_found(query=f"{ours} AND output.{path} = needle"):
            return (await stage.client.search_tasks(query)).hits

        [hit] = await once_indexed(found)
        await once_indexed(task_is_found)
        async with Caller(stage.http_address, stage.namespace) as api:
            [summary] = (await api(f"GET /workflow/search?query=workflowId={run.id}"))["results"]
        assert summary["inputSize"] == len(json.dumps(payload, separators=(",", ":")))
        assert "secret" not in hit.input_preview
        assert not (await stage.client.search(ours, text="secret")).hits
