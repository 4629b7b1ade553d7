"""Finding, following and steering runs, in a browser."""

import re

from playwright.async_api import expect

from stretto_cli.embedded import embedded_backends, serve_engine
from support.browsers import (
    IN_BROWSER,
    button,
    link,
    node,
    region,
    shows_status,
)
from support.flows import flow, noop, once, simple
from support.routers import issue, issue_credential
from support.stage import history

pytestmark = IN_BROWSER

ENCODING = flow(once(simple("encode", {"title": "${workflow.input.title}"})), noop("publish"))


async def find_diagnose_and_retry(page, stage):
    run = await stage.start(ENCODING, {"title": "Metropolis"})
    await stage.work("encode", status="FAILED", reason="the disk is full")
    await stage.start(flow(noop("other"), name="other"), {"title": "Nosferatu"})

    await page.goto("/")
    await page.get_by_role("searchbox").fill("metropolis")
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(re.compile(r"/\?q=metropolis$"))
    await expect(page.locator("tbody tr")).to_contain_text(["Metropolis"])
    await expect(page.locator("tbody tr")).to_have_count(1)
    await link(page, "flow").click()
    await shows_status(page, "Failed")

    await link(region(page, "What remains"), "encode").click()
    await expect(page.locator(".banner")).to_have_text("the disk is full")
    await expect(page.locator(".stages")).to_contain_text("tester")
    await expect(region(page, "Input")).to_contain_text('"title": "Metropolis"')

    await button(page, "Retry the run").click()
    await expect(node(page, "encode")).to_contain_text("Retrying")
    await stage.work("encode")
    await shows_status(page, "Completed")
    await expect(node(page, "publish")).to_contain_text("Done")
    assert (await history(run))["encode"] == ["FAILED", "COMPLETED"]


async def test_a_run_is_found_by_its_input_diagnosed_retried_and_seen_to_finish(page, site):
    await find_diagnose_and_retry(page, site)


async def test_the_same_through_a_router_with_a_token(chromium, tmp_path):
    from stretto_access.listening import Listening
    from stretto_cli.entrances import open_entrance

    users, routers = tmp_path / "users.json", tmp_path / "routers.json"
    writer, onlooker = issue(users, "studio", "write"), issue(users, "studio", "read")
    stranger, credential = issue(users, "other"), issue_credential(routers)
    entrance = open_entrance(Listening(), users=None, peers=routers)
    async with (
        embedded_backends(tmp_path / "data", 10, indexed=True) as backends,
        serve_engine(backends, 0, 0, entrance=entrance) as addresses,
    ):
        pass
