"""One namespace's names leave room for another's."""

import asyncio

import httpx

from stretto_access.listening import Listening
from stretto_telemetry import hooks
from stretto_telemetry.exporting import exporting
from stretto_telemetry.hooks import NAMESPACE, Sample
from stretto_telemetry.series import MAX_NAMES
from stretto_telemetry.settings import Endpoint, Settings
from support.processes import free_port
from support.waiting import eventually


async def test_a_tenant_with_thousands_of_queues_hides_no_queue_of_another():
    crowd = [("crowd", f"run{number}:encode") for number in range(MAX_NAMES + 2_000)]
    # Each is within its share, and together they pass OpenTelemetry's own limit.
    others = [(f"team{team}", f"type{number}") for team in range(4) for number in range(400)]

    async def read():
        return [
            Sample(metric, 3, {NAMESPACE: namespace, "task_type": task_type})
            for namespace, task_type in (*crowd, *others, ("studio", "encode"))
            for metric in ("stretto.queue.depth", "stretto.queue.oldest_age")
        ]

    port = free_port()
    async with (
        exporting(Settings(endpoint=Endpoint(Listening(), port, None)), "test"),
        httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client,
    ):

        async def scrape():
            text = (await client.get(f"http://127.0.0.1:{port}/metrics")).text
            return "stretto_queue_depth" in text and text

        watching = asyncio.create_task(hooks.watch(read))
        text = await eventually(scrape)
        watching.cancel()

    assert 'depth{stretto_namespace="studio",task_type="encode"} 3.0' in text
    assert 'depth{stretto_namespace="crowd",task_type="(other)"} 6000.0' in text
    assert 'age_seconds{stretto_namespace="crowd",task_type="(other)"} 3.0' in text
    assert text.count('depth{stretto_namespace="crowd"') == MAX_NAMES + 1
