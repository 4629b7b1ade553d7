"""One command to all that a search finds, and the list that it starts from."""

import asyncio
import re

from playwright.async_api import expect

from stretto_ui import links
from stretto_ui.pages import bulk
from support.browsers import IN_BROWSER, button, choose_namespace, confirm, held_back, link, region
from support.flows import flow, noop, once, simple, typed
from support.outcomes import failure
from support.stage import history
from support.waiting import once_indexed

pytestmark = IN_BROWSER

WAITING = flow(typed("WAIT", "wait"))
PHONE = {"width": 390, "height": 760}

BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  for (let text; (text = texts.nextNode()); ) {
    if (text.parentElement.closest("pre, code, svg")) continue;
    for (const { 0: word, index } of text.data.matchAll(/(?<!\\S)[A-Za-z]{2,16}(?!\\S)/g)) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      if (new Set([...range.getClientRects()].map((each) => each.top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""


async def indexed(site, query, count):
    async def has_them():
        return (await site.client.search(query, size=0)).total == count

    await once_indexed(has_them)


async def start_many(site, count, definition=WAITING):
    await site.client.register(definition)
    name = definition["name"]
    runs = await asyncio.gather(*(site.client.start(name) for _ in range(count)))
    await indexed(site, f"workflowType = {name}", count)
    return runs


async def statuses(runs):
    return [(await run.info()).status for run in runs]


async def fail(site, run):
    await site.work("work", status="FAILED", reason="no luck")
    await failure(run)


def state(page):
    return page.locator("#state")


def refusals(page):
    return region(page, "Refusals").get_by_role("listitem")


async def test_it_goes_once_to_the_runs_that_were_counted_and_lists_each_refusal(page, site):
    counted = await start_many(site, 52)
    await start_many(site, 12, flow(noop("nothing"), name="quick"))
    await indexed(site, "status = COMPLETED", 12)
    await page.goto("/")
    await link(page, "Cancel…").click()
    await expect(page.locator("h1")).to_have_text("Cancel 64 runs?")
    later = await site.client.start("flow")
    await indexed(site, "", 65)
    sent = []
    page.on("request", lambda request: request.url.endswith("/bulk/cancel") and sent.append(1))

    await page.get_by_label("Reason").fill("wrong batch")
    await button(page, "Cancel 64 runs").dblclick()

    await expect(state(page)).to_have_text("Canceled 52 runs")
    await expect(refusals(page)).to_contain_text(["is COMPLETED"] * 12)
    await expect(page.locator(".standing li:visible")).to_have_text(["52 Terminated"])
    assert (await counted[0].info()).reason == "wrong batch"
    assert await statuses([later]) == ["RUNNING"]

    await page.go_back()
    await expect(page.locator("h1")).to_have_text("Runs")
    await page.go_forward()
    await expect(refusals(page)).to_have_count(12)
    assert len(sent) == 2


async def test_a_second_tab_does_not_retry_what_the_first_has_retried(page, site):
    run = await site.start(flow(once(simple("work"))))
    await fail(site, run)
    await indexed(site, "status = FAILED", 1)
    tab = await page.context.new_page()
    for each in (tab, page):
        await each.goto(links.to("/bulk", verb="retry", status="FAILED"))

    await button(page, "Retry 1 run").click()
    await fail(site, run)
    await expect(region(page, "Failed again")).to_contain_text("no luck")
    await button(tab, "Retry 1 run").click()

    await expect(state(tab)).to_have_text("Retried 0 runs")
    await expect(refusals(tab)).to_contain_text(["since it was counted"])
    assert await history(run) == {"work": ["FAILED", "FAILED"]}
    await tab.goto(page.url)
    await expect(tab.get_by_role("heading", name="cannot be shown here")).to_be_visible()


async def test_a_run_that_refuses_a_second_retry_gives_its_cause_again(page, site):
    await start_many(site, 1, flow(noop("nothing")))
    await indexed(site, "status = COMPLETED", 1)
    for _ in range(2):
        await page.goto("/bulk")
        await button(page, "Retry 1 run").click()
        await expect(refusals(page)).to_contain_text(["has nothing to retry"])


async def test_it_can_be_stopped_left_and_taken_up_but_not_in_another_namespace(page, site):
    runs = await start_many(site, 51)
    await page.goto(links.to("/bulk", verb="cancel"))
    async with held_back(page, "/bulk/cancel"):
        await button(page, "Cancel 51 runs").click()
        await expect(page.locator("#tally")).to_contain_text("51 runs to go")
        await button(page, "Stop").click()
    await expect(state(page)).to_have_text("Stopped while canceling")

    await page.reload()
    await expect(page.locator("#tally")).to_contain_text("1 run to go")
    await choose_namespace(page, "elsewhere")
    await button(page, "Go on").click()
    await expect(page.get_by_role("alert")).to_contain_text("another tab has since changed")
    await indexed(site, "status = RUNNING", 1)

    await choose_namespace(page, site.namespace)
    await button(page, "Go on").click()
    await expect(state(page)).to_have_text("Canceled 51 runs")
    await expect(page.locator(".standing li:visible")).to_have_text(["51 Terminated"])
    assert set(await statuses(runs)) == {"TERMINATED"}


async def test_a_batch_whose_answer_is_lost_is_sent_again_and_counts_once(page, site):
    run = await site.start(flow(once(simple("work"))))
    await fail(site, run)
    await indexed(site, "status = FAILED", 1)

    async def lose(route):
        await route.fetch()
        await fail(site, run)
        await route.abort()

    await page.route("**/bulk/retry", lose, times=1)
    await page.goto("/bulk")
    await button(page, "Retry 1 run").click()

    await expect(refusals(page)).to_contain_text(["An answer was lost"])
    assert await history(run) == {"work": ["FAILED", "FAILED"]}


async def test_an_upgrade_goes_to_the_version_that_the_question_named(page, site):
    [run] = await start_many(site, 1)
    await site.client.register(flow(noop("new"), typed("WAIT", "wait"), version=2))
    await page.goto(links.to("/bulk", verb="mend"))
    await site.client.register(flow(typed("WAIT", "wait"), noop("newer"), version=3))

    await button(page, "Upgrade and retry 1 run").click()

    await expect(state(page)).to_have_text("Upgraded and retried 1 run")
    assert (await run.info()).version == 2


async def test_a_workflow_that_the_question_called_unregistered_is_not_upgraded(page, site):
    [run] = await start_many(site, 1)
    await site.client.delete_definition("flow", 1)
    await page.goto(links.to("/bulk", verb="upgrade"))
    await expect(region(page, "Counted")).to_contain_text("is not registered")
    await site.client.register(flow(noop("new"), version=2))

    await button(page, "Upgrade 1 run").click()

    await expect(refusals(page)).to_contain_text(["was not registered when it was counted"])
    assert (await run.info()).version == 1


async def test_more_runs_than_one_command_takes_are_refused(page, site, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_SEARCH_WINDOW", 2)
    await start_many(site, 3)
    await page.goto("/bulk")
    await expect(page.locator("#cause")).to_contain_text("finds 3, and one command takes 2")
    await expect(page.locator("main").get_by_role("button")).to_have_count(0)


async def test_ticked_rows_stay_in_place_and_show_their_new_statuses(page, site):
    first, second = await start_many(site, 2)
    await page.goto("/?status=RUNNING")
    await page.get_by_label(f"Select {first.id}").check()
    await site.client.start("flow")
    await second.terminate()
    await indexed(site, "status = TERMINATED", 1)

    await expect(page.locator(f"#run-{second.id}")).to_contain_text("Terminated")
    await expect(page.locator("tbody tr")).to_have_count(2)
    await expect(page.get_by_label(f"Select {first.id}")).to_be_checked()


async def test_an_update_that_was_asked_for_before_the_first_tick_moves_no_row(page, site):
    first, second = await start_many(site, 2)
    await page.goto("/?status=RUNNING")

    asking = page.expect_request(lambda each: each.url.endswith("status=RUNNING"))
    async with asking as update, held_back(page, "status=RUNNING"):
        await update.value
        await page.get_by_label(f"Select {first.id}").check()
        await second.terminate()
        await indexed(site, "status = TERMINATED", 1)

    await expect(page.locator(f"#run-{second.id}")).to_contain_text("Terminated")


async def test_the_bar_is_in_sight_every_refusal_is_named_and_the_notice_can_go(page, site):
    await start_many(site, 30, flow(noop("nothing")))
    await indexed(site, "status = COMPLETED", 30)
    await page.set_viewport_size(PHONE)
    await page.goto("/")
    await page.locator("[name=run]").nth(15).check()
    await expect(button(page, "Pause")).to_be_in_viewport(ratio=1)
    assert (await page.locator("[name=run]").first.bounding_box())["width"] >= 24

    await page.get_by_label("Select all on this page").check()
    await button(page, "Pause").click()

    await expect(page.locator("#notices")).to_contain_text("30 refused")
    assert (await page.locator("#notices").text_content()).count("is COMPLETED") == 30
    await expect(button(page, "Dismiss")).to_be_in_viewport(ratio=1)
    await button(page, "Dismiss").click()
    await expect(page.locator("#notices")).to_be_empty()


async def test_a_last_page_that_is_emptied_gives_way_to_the_one_before(page, site):
    await start_many(site, 51)
    await page.goto("/?status=RUNNING&skip=50")
    await page.get_by_label("Select all on this page").check()
    await button(page, "Terminate").click()
    await confirm(page, "Terminate")
    await expect(page.locator("tbody tr")).to_have_count(50)


async def test_on_a_phone_nothing_that_matters_lies_off_to_the_side(page, site):
    run = await site.start(flow(simple("encode")), {"title": "Metropolis"})
    await indexed(site, "HAS TASK (taskType = encode)", 1)
    await page.set_viewport_size(PHONE)
    for address, texts in (
        ("/", ["Metropolis", run.id[-8:], "Running"]),
        ("/queues", [re.compile("^No worker$"), re.compile(r"^\d+(\.\d)? m?s$")]),
        ("/overview", ["1 task queued"]),
        ("/bulk", [run.id[-8:]]),
    ):
        await page.goto(address)
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        for text in texts:
            box = await page.locator("main section").get_by_text(text).first.bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"], text


async def test_on_a_phone_no_label_breaks_inside_a_word(page, site):
    long = "prepare_the_localized_subtitles_of_every_episode_in_the_season"
    run = await site.start(flow(once(simple(long)), name=long), correlation_id=long * 2)
    delivery = await site.take(long)
    await site.report(delivery, status="FAILED", reason=long * 3)
    await indexed(site, "status = FAILED", 1)
    await page.set_viewport_size(PHONE)
    addresses = ["/", "/overview", "/queues", "/bulk?verb=mend", "/definitions"]
    addresses += [links.run(run.id), links.run(run.id, "tasks"), links.task(delivery.task_id)]
    broken = {}
    for address in [*addresses, links.definition("workflow", long)]:
        await page.goto(address)
        broken[address] = await page.evaluate(BROKEN_WORDS)
    assert not any(broken.values()), broken
