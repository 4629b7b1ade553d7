"""Following and steering runs, in a browser."""

import asyncio
import re

from playwright.async_api import expect

from stretto_ui import links
from support.browsers import IN_BROWSER, button, confirm, link, node, region, shows_status
from support.flows import (
    attempt,
    flow,
    loop,
    noop,
    simple,
    sub,
    switch,
    typed,
)
from support.outcomes import child_of
from support.stage import history

pytestmark = IN_BROWSER


async def test_resume_takes_a_press_while_the_pause_still_waits_for_its_answer(page, site):
    run = await site.start(flow(typed("WAIT", "wait")))
    await page.goto(f"/runs/{run.id}")
    # The server gets the request, and the page never gets the answer.
    await page.route("**/steer/pause", lambda route: route.fetch())
    await button(page, "Pause").click()
    await button(page, "Resume").click()
    await shows_status(page, "Running")


async def test_each_command_reaches_its_run_and_destructive_ones_ask_first(page, site):
    run = await site.start(flow(simple("first"), simple("second"), typed("WAIT", "last")))
    await page.goto(f"/runs/{run.id}")
    await button(page, "Pause").click()
    await shows_status(page, "Paused")
    await button(page, "Resume").click()
    await shows_status(page, "Running")

    await button(page, "Skip a task").click()
    await confirm(page, "Skip", ref="missing")
    await expect(page.get_by_role("alert")).to_contain_text("no task with the reference name")
    await confirm(page, "Skip", ref="second")
    await expect(node(page, "second")).to_contain_text("Skipped")
    await site.work("first")

    await button(page, "Terminate").click()
    await page.keyboard.press("Escape")
    await expect(node(page, "last")).to_contain_text("Waiting")
    await button(page, "Terminate").click()
    await confirm(page, "Terminate", reason="wrong master")
    await expect(region(page, "What remains")).to_contain_text("wrong master")
    assert await history(run) == {
        "first": ["COMPLETED"],
        "second": ["SKIPPED"],
        "last": ["CANCELED"],
    }

    await node(page, "first").click()
    await button(page, "Rerun from here").click()
    await confirm(page, "Rerun", input='{"again": true}')
    await shows_status(page, "Running")
    assert await site.work("first") == {"again": True}

    await run.terminate()
    await button(page, "Restart").click()
    await confirm(page, "Restart")
    await shows_status(page, "Running")
    assert await site.work("first") == {}


async def test_cancel_asks_first_and_lets_the_run_clean_up(page, site):
    run = await site.start(flow(attempt("sale", simple("charge"), always=[simple("release")])))
    await page.goto(f"/runs/{run.id}")
    await button(page, "Cancel").click()
    await confirm(page, "Cancel and clean up", reason="wrong address")
    await expect(node(page, "sale")).to_contain_text("Cleaning up")
    await site.work("release")
    await shows_status(page, "Terminated")
    await expect(region(page, "What remains")).to_contain_text("wrong address")


async def test_one_command_goes_to_all_selected_runs_and_refusals_are_named(page, site):
    waiting = [await site.start(flow(typed("WAIT", "wait"))) for _ in range(3)]
    ended = await site.start(flow(noop("nothing"), name="quick"))
    await page.goto("/")
    await expect(page.locator("tbody tr")).to_have_count(4)

    await page.get_by_label("Select all on this page").check()
    await page.get_by_label(f"Select {waiting[0].id}").uncheck()
    await button(page, "Terminate").click()
    await confirm(page, "Terminate")

    await expect(page.locator("#notices")).to_contain_text("Terminated 2 runs. 1 refused")
    await expect(page.locator("#notices")).to_contain_text(f"{ended.id} is COMPLETED")
    assert [(await run.info()).status for run in waiting] == ["RUNNING", *["TERMINATED"] * 2]

    await page.get_by_label("Status").select_option("Terminated")
    await page.get_by_label("Started", exact=True).select_option("between")
    await page.get_by_label("Started from").fill("2001-02-03T04:05")
    await button(page, "Search").click()
    await expect(page).to_have_url(re.compile(r"/\?status=TERMINATED&started=between&since=2001"))
    await expect(page.locator("tbody tr")).to_have_count(2)
    # An update of the list leaves the search as it is.
    await waiting[0].terminate()
    await expect(page.locator("tbody tr")).to_have_count(3)
    await expect(page.get_by_label("Started from")).to_have_value("2001-02-03T04:05")


async def test_a_query_goes_with_the_filters_and_its_results_are_paged(page, site):
    await site.client.register(flow(noop("nothing"), name='a "b" *'))
    await asyncio.gather(*(site.client.execute('a "b" *', {"n": n}) for n in range(54)))
    await site.start(flow(noop("nothing"), name='a "b" c'), {"n": 0})

    await page.goto(links.to("/", q="input.n > 2 OR input.n = 0", name='a "b" *', started="1h"))
    await expect(region(page, "Results").get_by_role("heading")).to_have_text("52 runs")
    await link(page, "Older").click()
    await expect(page.locator("tbody tr")).to_have_count(2)


async def test_a_loop_is_shown_round_by_round_and_a_child_leads_back_to_its_parent(page, site):
    choice = switch("choice", "${check.output.go}", left=[noop("a")], right=[noop("b")])
    child = flow(typed("HUMAN", "sign"), name="child")
    run = await site.start(flow(loop("again", 2, simple("check"), choice), sub("legal", child)))
    for side in ("left", "right"):
        await site.work("check", {"go": side})
    await child_of(site, run, "legal")
    await page.goto(f"/runs/{run.id}")

    await expect(node(page, "b")).to_contain_text("Done")
    await expect(node(page, "a")).to_contain_text("Not taken")
    await link(page, "Earlier round").click()
    await expect(node(page, "again")).to_contain_text("Round 1 of 2")
    await expect(page.locator(".case.taken text")).to_have_text("left")
    await expect(node(page, "b")).to_contain_text("Not taken")

    await link(page, "Open the sub-workflow").click()
    await expect(page.locator("h1")).to_contain_text("child")
    await link(page, "Parent run").click()
    await expect(page).to_have_url(re.compile(run.id))


async def test_the_graph_moves_by_mouse_and_keys_and_an_update_keeps_it_and_the_focus(page, site):
    run = await site.start(flow(simple("first"), simple("second")))
    await page.goto(f"/runs/{run.id}")
    first = node(page, "first").locator(".box")
    before = await first.bounding_box()

    await first.hover()
    await page.mouse.down()
    await page.mouse.move(before["x"] + before["width"] / 2 + 40, before["y"] + 30, steps=2)
    await page.mouse.up()
    await page.locator(".canvas").focus()
    await page.keyboard.press("ArrowLeft")
    assert round((await first.bounding_box())["x"] - before["x"]) == 100
    await page.keyboard.press("+")
    await page.keyboard.press("Tab")
    zoomed = await first.bounding_box()
    assert zoomed["width"] > 1.2 * before["width"]

    await site.work("first")
    await expect(node(page, "first")).to_contain_text("Done")
    assert await first.bounding_box() == zoomed
    await page.keyboard.press("Enter")
    await expect(page.locator("h1")).to_contain_text("first")


async def test_the_theme_follows_the_system_until_it_is_chosen(page):
    await page.emulate_media(color_scheme="dark")
    await page.goto("/queues")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")
    await button(page, "Switch between light and dark").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
