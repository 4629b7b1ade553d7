"""What the browser makes of other people's definitions, and of text that looks like markup."""

import json
from itertools import combinations

from playwright.async_api import expect

from rest.cases import corpus_folder
from stretto import Schedule, Worker, current_task, task
from stretto_model.definition.fields import Findings
from stretto_model.definition.outline import outline
from stretto_ui import links
from support.browsers import IN_BROWSER, button, link, region, shows_status
from support.flows import flow, once, simple, switch
from support.waiting import once_indexed

pytestmark = IN_BROWSER

MARKUP = "\"'><img src=x><script>alert(1)</script>{{7*7}}&amp;"

# Laying out each drawing in one open page is far quicker than visiting each.
BOXES = """async (address) => {
    const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
    const drawing = page.querySelector(".drawing");
    document.querySelector("main").replaceChildren(drawing);
    const box = (element) => element.getBoundingClientRect().toJSON();
    return {
        whole: box(drawing),
        nodes: [...drawing.querySelectorAll(".node .box")].map(box),
        labels: [...drawing.querySelectorAll(".case .box")].map(box),
    };
}"""


def overlap(one, other):
    return all(
        one[low] < other[high] and other[low] < one[high]
        for low, high in (("left", "right"), ("top", "bottom"))
    )


async def test_every_definition_of_the_corpus_is_drawn_whole_with_nothing_overlapping(page, site):
    files = sorted(corpus_folder().glob("*.json"))
    assert len(files) >= 70
    await page.goto("/definitions")
    for file in files:
        definition = json.loads(file.read_bytes())
        await site.client.register(definition)
        drawn = await page.evaluate(BOXES, links.definition("workflow", definition["name"]))

        assert len(drawn["nodes"]) == len(outline(definition["tasks"], Findings())), file.name
        boxes, whole = drawn["nodes"] + drawn["labels"], drawn["whole"]
        assert not any(overlap(*pair) for pair in combinations(boxes, 2)), file.name
        for box in boxes:
            assert whole["left"] <= box["left"] < box["right"] <= whole["right"], file.name
            assert whole["top"] <= box["top"] < box["bottom"] <= whole["bottom"], file.name


async def test_markup_is_shown_as_text_on_every_page(page, site):
    @task(MARKUP)
    async def work(**inputs):
        current_task().log(MARKUP)
        raise ValueError(MARKUP)

    async def is_indexed():
        return (await site.client.search("status = FAILED", size=0)).total

    failing = once(simple(MARKUP, {MARKUP: MARKUP}))
    definition = flow(switch("pick", MARKUP, **{MARKUP: [failing]}), name=MARKUP)
    fields = {MARKUP: {"description": MARKUP, "enum": [MARKUP], "default": MARKUP}}
    more = {"inputSchema": {"type": "JSON", "data": {"properties": fields}}}
    more |= {"inputTemplate": {"key": "${workflow.secrets.KEY}"}}
    await site.client.register(definition | more | {"version": 2, "description": MARKUP})
    schedule = Schedule(MARKUP, cron="@yearly", description=MARKUP)
    await site.client.create_schedule(schedule, MARKUP, {MARKUP: MARKUP}, correlation_id=MARKUP)
    async with Worker(site.client, [work], worker_id=MARKUP):
        run = await site.start(definition, {MARKUP: MARKUP}, correlation_id=MARKUP, version=1)
        await page.goto(f"/runs/{run.id}")
        await shows_status(page, "Failed")
        # The overview and a question show only what the index has.
        await once_indexed(is_indexed)
        task_id = [each.task_id async for each in run.tasks()][-1]
        for address in (
            links.to("/", name=MARKUP),
            links.to("/", q=f"{MARKUP} ="),
            *(links.run(run.id, tab) for tab in ("", "tasks", "data", "definition", "upgrade")),
            links.to("/overview", name=MARKUP),
            links.to("/bulk", verb="mend", name=MARKUP),
            *("/queues", "/secrets", "/schedules", links.schedule(MARKUP)),
            links.to("/schedule/edit", name=MARKUP),
            "/definitions",
            links.definition("workflow", MARKUP) + "&against=1",
            links.definition("workflow", MARKUP, page="edit"),
            links.definition("task", MARKUP),
            links.task(task_id),
        ):
            response = await page.goto(address)
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert "unsafe" not in response.headers["content-security-policy"]
            await expect(page.locator("main")).to_contain_text("<img src=x><script>")
            assert not await page.locator("img[src=x], script:not([src])").count(), address

    await expect(region(page, "Log").locator("li span").first).to_have_text(MARKUP)
    await expect(region(page, "Input")).to_contain_text(json.dumps(MARKUP))
    await button(page, "Rerun from here").click()
    await expect(page.get_by_role("dialog")).to_contain_text(MARKUP)

    await page.goto(links.definition("workflow", MARKUP))
    await button(page, "Start a run").click()
    await expect(page.get_by_label(MARKUP, exact=True)).to_have_value(json.dumps(MARKUP))
    await page.keyboard.press("Escape")
    await button(page, "Delete").click()
    await expect(link(page.get_by_role("dialog"), MARKUP).first).to_be_visible()
