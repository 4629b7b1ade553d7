"""What the pages say, read with no browser."""

import asyncio
import json
from dataclasses import replace

import pytest

from storage.batches import Batches
from stretto import Worker, current_task, task
from stretto_control_plane.browsing import listing
from stretto_ui import links, run_lists
from support.flows import fan_out, flow, fork, join, loop, noop, once, simple, sub, switch, typed
from support.outcomes import child_of, failure
from support.pages import link_named, links_of, reader_of, text_of
from support.sites import Site
from support.stage import staged
from support.waiting import eventually

embedded = pytest.mark.parametrize("config", ["embedded"], indirect=True)


@pytest.fixture(autouse=True)
def whole_lists(monkeypatch):
    """A stall would otherwise cut the list of open runs short."""
    monkeypatch.setattr(run_lists, "_OPEN_RUNS_SECONDS", 60)


async def says(reader, address, text):
    async def probe():
        response = await reader.get(address)
        assert text in text_of(response)
        return response

    return await eventually(probe)


async def test_every_link_from_a_run_leads_to_a_page(stage, reader):
    wide = fork("wide", *([noop(f"w{number}")] for number in range(21)))
    definition = flow(
        loop("again", 2, switch("pick", "a", a=[fan_out("each", "piece"), join("pieces")], b=[])),
        *(wide, join("narrow", "w0", "w1"), sub("child", flow(noop("inner"), name="inner"))),
        fork("both", [simple("unserved")], [typed("WAIT", "wait")]),
        join("end", "unserved"),
    )
    await stage.client.register_task({"name": "piece"})
    run = await stage.start(definition, {"items": [{}]})
    for _ in range(2):
        await stage.work("piece")
    await says(reader, links.run(run.id), "no worker for unserved is connected")

    seen, ahead = set(), ["/"]
    while ahead:
        seen.add(address := ahead.pop())
        response = await reader.get(address)
        assert response.status_code == 200, (address, response.text[-1500:])
        # A page for each of the fork's like branches would only take time.
        found = {to for to, text in links_of(response).items() if text[:2] not in ("w1", "w2")}
        ahead += found - seen - set(ahead)

    assert len(seen) > 60
    assert {links.run(run.id, "tasks", at="2.1"), links.in_rounds(run.id, {0: 1})} <= seen
    assert "No worker is connected for unserved." in text_of(await reader.get("/queues"))


@embedded
async def test_a_fan_out_is_paged_and_its_failures_are_found_a_stretch_at_a_time(
    stage, reader, monkeypatch
):
    monkeypatch.setattr(listing, "SEARCHED_ROWS", 250)

    @task
    async def piece(n):
        if n in (260, 599):
            raise ValueError(f"piece {n} is corrupt")

    await stage.client.register_task({"name": "piece", "retryDelaySeconds": 3600})
    async with Worker(stage.client, [piece], concurrency=200):
        items = [{"n": number} for number in range(600)]
        run = await stage.start(flow(fan_out("each", "piece"), join("all")), {"items": items})
        await says(reader, links.run(run.id), "598 done 2 retrying")
    overview = await reader.get(links.run(run.id))

    first = await reader.get(link_named(overview, "each"))
    second = await reader.get(link_named(first, "Next"))
    for page, start in ((first, 0), (second, 50)):
        names = [text for text in links_of(page).values() if text.startswith("_piece")]
        assert names == [f"_piece_{number}" for number in range(start, start + 50)]

    address, found = link_named(overview, "Show failures"), []
    while address:
        page = await reader.get(address)
        found.append([text for text in links_of(page).values() if text.startswith("_piece")])
        address = link_named(page, "Look")
    assert found == [[], ["_piece_260"], ["_piece_260", "_piece_599"]]
    assert "piece 599 is corrupt" in text_of(page)


@embedded
async def test_a_long_list_is_drawn_around_where_it_has_got_to(stage, reader):
    steps = [noop(f"t{number}") for number in range(400)]
    steps[250] = once(simple("stuck"))
    run = await stage.start(flow(*steps))
    await run.skip("t300")
    await stage.work("stuck", status="FAILED", reason="it broke")

    # The task shows its result before the run has acted on it.
    await says(reader, links.run(run.id), "flow Failed")
    page = await says(reader, links.run(run.id), "Failed stuck it broke")

    assert "242 more tasks" in text_of(page) and "134 more tasks" in text_of(page)
    assert "150 of 400 tasks" in text_of(page)
    assert "t49 Completed" in text_of(await reader.get(link_named(page, "242 more")))


@embedded
async def test_a_long_value_is_cut_short_and_downloaded_whole_and_masked_ones_stay_hidden(
    stage, reader
):
    given = {"pin": "8213", "id": 2**64 - 1, "text": "é" * 2_000_000}
    echo = simple("echo", {"all": "${workflow.input}"})
    run = await stage.start(flow(echo, maskedFields=["pin"]), given)
    delivery = await stage.take("echo")

    for address in (links.run(run.id, "data"), links.task(delivery.task_id)):
        page = await reader.get(address)
        assert len(page.content) < 60_000
        assert "18446744073709551615" in text_of(page) and "8213" not in text_of(page).split('"')
        whole = await reader.get(link_named(page, "Download all 3.8 MiB"))
        assert whole.headers["content-disposition"].startswith("attachment")
        assert whole.json().get("all", whole.json()) == given | {"pin": "***"}


@embedded
async def test_a_workers_progress_shows_with_masked_fields_hidden(stage, reader):
    @task
    async def encode():
        current_task().progress({"percent": 40, "pin": "8213"})
        await asyncio.Future()

    async with Worker(stage.client, [encode], worker_id="render-7", drain_seconds=0):
        run = await stage.start(flow(simple("encode"), maskedFields=["pin"]))
        page = await says(reader, links.run(run.id), 'on render-7 · {"percent":40,"pin":"***"}')
        await says(reader, link_named(page, "encode"), "Progress so far")


@embedded
async def test_an_archived_run_has_its_pages_and_no_commands(backends, namespace):
    archive = replace(backends.archive, is_written=True, retention_ms=0)
    backends = replace(backends, archive=archive)
    async with staged(None, backends, namespace) as stage, reader_of(stage) as reader:
        run = await stage.start(flow(loop("again", 2, noop("step"))), {"title": "Metropolis"})
        await run.result()
        batches = Batches(None, backends, namespace)
        await batches.write(run)
        await batches.until_moved(run)

        page = await says(reader, links.run(run.id), "Archived")
        assert "Round 2 of 2" in text_of(page) and "Restart" not in text_of(page)
        await says(reader, link_named(page, "step__2"), "step__2 Completed")
        await says(reader, links.run(run.id, "tasks"), "step__1 Completed")
        await says(reader, links.run(run.id, "data"), "Metropolis")
        task = link_named(page, "step__2")
        for address in (links.run(run.id), task, links.run(run.id, "download/input")):
            answer = await reader.get(address, headers={"x-stretto-namespace": "stranger"})
            assert answer.status_code == 404, address


@embedded
async def test_a_task_that_the_server_will_run_asks_for_no_worker(stage, reader):
    async with Site() as site:
        await stage.start(flow(typed("HTTP", "call", {"uri": site.url}, startDelay=600)))
        page = await says(reader, "/queues", "HTTP The server 0 1 0")

    assert "No worker is connected for" not in text_of(page)


@embedded
async def test_without_an_index_open_runs_are_listed_and_ended_ones_found_by_id(stage, reader):
    waiting = await stage.start(flow(typed("WAIT", "wait")), correlation_id="order-7")
    other = await stage.start(flow(typed("WAIT", "wait"), name="other"))
    ended = await stage.start(flow(noop("nothing"), name="quick"))
    await ended.result()

    for query, expected in (
        ({}, [other, waiting]),
        ({"name": "flow", "status": "RUNNING", "started": "1h"}, [waiting]),
        ({"q": "order-7"}, [waiting]),
        ({"until": "2001-01-01"}, []),
    ):
        page = await reader.get("/", params=query)
        assert "no search index" in text_of(page)
        listed = {to for to in links_of(page) if to.startswith("/runs/")}
        assert listed == {links.run(run.id) for run in expected}
    found = await reader.get("/", params={"q": f" {ended.id} "})
    assert found.headers["location"] == links.run(ended.id)


@embedded
async def test_a_mistaken_address_or_form_is_refused_with_the_cause(stage, reader):
    run = await stage.start(flow(typed("WAIT", "wait")))
    for address, status, cause in (
        ("/runs/nonsense", 404, "No workflow has the id"),
        (f"/tasks/{run.id}.n9a0g0", 404, "No task has the id"),
        (f"/runs/{run.id}?rounds=x", 400, "must be a whole number"),
        (f"/runs/{run.id}/tasks?at=7", 404, "has no such part"),
        (f"/runs/{run.id}/tasks?only=sleepy", 400, "Use failures or canceled"),
        (f"/runs/{run.id}/upgrade?version=9999999999", 400, "must be from 0 to"),
        (f"/runs/{run.id}/download/output", 404, "has no output"),
        ("/?status=SLEEPY", 400, "is not one of"),
        ("/?since=yesterday", 400, "is not a time"),
        ("/definitions/spells", 404, "no definitions of the kind"),
        ("/definitions/workflow/view?name=flow&version=9999999999", 400, "at most"),
        ("/definitions/workflow/view?name=flow&against=2", 404, "version 2"),
        ("/nowhere", 404, "There is no page"),
    ):
        assert cause in text_of(await reader.get(address), status), address

    for address, form, cause in (
        ("/start", {"name": "flow", "input": "{"}, "not valid JSON"),
        ("/start", {"name": "flow", "priority": "9"}, "unknown field"),
        ("/steer/pause", {}, "at least one"),
        ("/definitions/workflow/check", {"text": " " * 2**21}, "stretto register"),
    ):
        refused = await reader.post(address, json=form, headers={"accept": "*/*"})
        assert refused.status_code == 400 and cause in refused.json()["message"]


@embedded
async def test_a_start_that_is_sent_twice_counts_once(stage, reader):
    await stage.client.register(flow(typed("WAIT", "wait")))
    form = {"name": "flow", "input": json.dumps({"a": 1}), "request_id": "once"}

    first, second = [(await reader.post("/start", json=form)).json() for _ in range(2)]

    assert first["go"] == second["go"]
    assert "1 open run" in text_of(await reader.get("/"))


@embedded
@pytest.mark.parametrize("order", [("spare", "needed"), ("needed", "spare")])
async def test_retrying_two_children_at_once_reopens_their_parent(stage, reader, order):
    spare, needed = (sub(ref, flow(once(simple(ref)), name=ref)) for ref in ("spare", "needed"))
    parent = await stage.start(flow(once(spare) | {"optional": True}, once(needed)))
    await stage.work("spare", status="FAILED")
    await stage.work("needed", status="FAILED")
    await failure(parent)

    runs = " ".join([(await child_of(stage, parent, ref)).id for ref in order])
    answer = await reader.post("/steer/retry", json={"runs": runs, "request_id": "one form"})

    assert answer.json()["notice"] == "Retried 2 runs."
    assert (await parent.info()).status == "RUNNING"


@embedded
async def test_the_editor_opens_only_what_it_would_also_register(stage, reader):
    for count, opens in ((50_000, True), (200_000, False)):
        await stage.client.register(flow(simple("t", {"list": [0] * count}), name=f"of{count}"))
        answer = await reader.get(f"/definitions/workflow/edit?name=of{count}")
        assert ("stretto register" not in text_of(answer, 200 if opens else 400)) == opens
