"""The overview's figures, and the searches that they lead to."""

import asyncio
import re
from dataclasses import replace
from html import unescape

import pytest

from stretto import Schedule
from stretto_model.clock import now_ms
from stretto_model.errors import Unavailable
from stretto_ui import links
from stretto_ui.pages import overview
from support.data_plane import backends_with_index, config_with_index  # noqa: F401
from support.flows import flow, fork, inline, join, noop, simple, throw, typed
from support.outcomes import failure
from support.pages import links_of, reader_of, text_of
from support.stage import staged
from support.waiting import eventually, once_indexed

embedded = pytest.mark.parametrize("config", ["embedded"], indirect=True)
ODD = 'a "b" \\ * <i>é'
ALL = "/overview?waited=0"
COUNT = re.compile(
    r"([\d,]+) (runs?|started|completed|failed|terminated)\b|^[A-Z][a-z ]+ ([\d,]+)$"
)


async def says(reader, address, *texts):
    async def look():
        page = await reader.get(address)
        for text in texts:
            assert text in text_of(page)
        return page

    return await once_indexed(look)


async def found(reader, address):
    return re.findall(r'<tr id="run-([^"]*)"', (await reader.get(address)).text)


async def test_each_figure_counts_what_its_link_finds(stage, reader):
    client = stage.client
    await client.register(flow(throw("pay", "Declined", message="${workflow.input.why}"), name=ODD))
    for why in ("card 1", "card 22", f"card 3 of {ODD}"):
        await failure(await client.start(ODD, {"why": why}))
    await client.execute(flow(noop("nothing"), name=ODD, version=2))
    signs = [[typed("HUMAN", ref) | {"name": "sign"}] for ref in "ab"]
    two = flow(fork("both", *signs, [simple("encode")]), join("end", "a", "b", "encode"))
    *_, last = [await stage.start(two) for _ in range(3)]
    await last.terminate()

    page = await says(
        reader,
        ALL,
        "Started 7 Completed 1 Failed 3 Terminated 1 Open now 2",
        f"2 runs {ODD} at pay",
        f"Declined: card # of {ODD}",
        "2 runs flow at sign Waits for a person",
        "2 runs flow at encode No worker is connected",
        "2 runs encode 2 tasks queued",
    )

    assert "<i>" not in page.text and "at end" not in text_of(page)
    anchors = re.findall(r'<a [^>]*?href="(/\?q=[^"]*)"[^>]*>(.*?)</a>', page.text, re.DOTALL)
    labels = [(unescape(to), re.sub(r"<[^>]*>", "", text)) for to, text in anchors]
    counts = {to: int(m[1] or m[3]) for to, text in labels if (m := COUNT.match(text))}
    assert len(counts) >= 18
    assert {to: len(await found(reader, to)) for to in counts} == counts
    [slowest] = [to for to, text in labels if text.endswith("at most")]
    assert len(await found(reader, slowest)) == 1
    assert ODD not in text_of(await reader.get(f"{ALL}&name=flow"))
    assert "No task has been open for that long" in text_of(await reader.get("/overview"))


@embedded
async def test_a_masked_value_is_in_no_cause(stage, reader):
    script = inline("check", "throw new Error('bad ' + $.key)", key="${workflow.input.key}")
    await failure(await stage.start(flow(script, maskedFields=["key"]), {"key": "hunter"}))
    assert "hunter" not in (await says(reader, ALL, "1 run flow at check", "bad ***")).text


@embedded
async def test_workflows_come_a_page_at_a_time_with_the_failing_ones_first(stage, reader):
    await asyncio.gather(*(stage.client.execute(flow(noop("n"), name=f"w{n}")) for n in range(7)))
    await failure(await stage.start(flow(throw("no", "No"), name="z")))

    first = await says(
        reader, "/overview?period=7d", "8 workflows", "Started 8 Completed 7 Failed 1"
    )
    second = await reader.get(next(to for to, text in links_of(first).items() if text == "Next"))

    names = [re.findall(r'aria-label="Workflow (\w+)"', each.text) for each in (first, second)]
    assert names == [["z", "w0", "w1", "w2", "w3", "w4"], ["w5", "w6"]]
    assert "is not one of" in text_of(await reader.get("/overview?period=1y"), 400)


@embedded
async def test_schedules_that_skipped_failed_or_are_late_are_listed(stage, reader, monkeypatch):
    client = stage.client
    for name in ("flow", "gone"):
        await client.register(flow(typed("WAIT", "wait"), name=name))
    await client.create_schedule(Schedule("fine", cron="@yearly"), "flow")
    await client.trigger_schedule("fine")
    await says(reader, "/overview", "No tick was missed in the last 24 hours")
    await client.create_schedule(Schedule("busy", every=1, overlap="SKIP"), "flow")
    await client.create_schedule(Schedule("queued", every=1, overlap="QUEUE"), "flow")
    await client.create_schedule(Schedule("broken", every=1), "gone")
    await reader.delete("/api/metadata/workflow/gone/1")

    await says(reader, "/overview", "busy Skipped", "broken Could not start")
    # A tick is late after a minute.
    monkeypatch.setattr(overview, "now_ms", lambda: now_ms() + 59_000)
    page = await says(reader, "/overview", "queued Late")

    assert "fine" not in text_of(page)
    its_runs = links.to("/", q='scheduleName = "busy"')
    assert len(await once_indexed(lambda: found(reader, its_runs))) == 1
    assert its_runs in links_of(page)


@embedded
async def test_without_an_answer_from_the_index_the_rest_is_shown(backends, namespace, monkeypatch):
    async def away(*_):
        raise Unavailable("It is away.")

    for search, text in ((None, "has no search index"), (backends.search, "does not answer")):
        monkeypatch.setattr(backends.search, "group", away)
        async with (
            staged(None, replace(backends, search=search), namespace) as stage,
            reader_of(stage) as reader,
        ):
            await stage.start(flow(simple("encode")))
            await says(reader, "/overview", text, "encode", "queued")


@embedded
async def test_the_list_takes_short_ids_and_text_with_an_equals_sign(stage, reader):
    address = "https://example.com/a?b=c&d=1"
    run = await stage.start(flow(typed("WAIT", "wait")), {"uri": address, "note": "tries = 3"})
    other = await stage.client.start("flow", {"about": run.id[-8:]})
    await says(reader, "/", "2 runs")

    for text, expected in (
        (address, [run]),
        ("b=c", [run]),
        ("tries = 3", [run]),
        (f"…{run.id[-8:]}", [run]),
        (other.id[-8:], [other]),
        (run.id[-8:], [other, run]),
        ("(input.about IS NULL)", [run]),
    ):
        assert set(await found(reader, links.to("/", q=text))) == {e.id for e in expected}, text
    assert "'stauts' is not a field" in text_of(await reader.get("/?q=stauts = FAILED"))
    assert "is not a status" in text_of(await reader.get("/?q=status = FAILD"), 400)


@embedded
async def test_the_list_shows_a_commands_effect_at_once(stage, reader):
    run = await stage.start(flow(typed("WAIT", "wait")))
    await says(reader, "/", "1 run")
    for verb, status in (("pause", "Paused"), ("resume", "Running")) * 2:
        await reader.post(f"/steer/{verb}", json={"runs": run.id})
        assert f"v1 {status}" in text_of(await reader.get("/"))


@embedded
async def test_a_worker_that_polls_stays_on_the_queues_while_it_is_busy(stage, reader):
    for _ in range(2):
        await stage.start(flow(simple("encode")))
    polling = "/api/tasks/poll/batch/encode?workerid=render-7&timeout=5000"

    async def has_taken():
        return (await reader.get(polling)).json()

    await eventually(has_taken)

    page = await says(reader, "/queues", "encode Busy 1 0 1", "render-7 busy with 1 task")
    assert "No worker" not in text_of(page)
    await says(reader, "/overview", "Every queue that has tasks has a worker")
    await says(reader, ALL, "Whoever took 1 more has not asked again")
