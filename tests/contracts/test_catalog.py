import asyncio

import pytest


@pytest.fixture
def catalog(backends):
    return backends.catalog


async def test_a_version_is_replaced_only_on_request(catalog, namespace):
    assert await catalog.put_workflow(namespace, "flow", 1, b"first", overwrite=False)
    assert not await catalog.put_workflow(namespace, "flow", 1, b"second", overwrite=False)
    assert await catalog.get_workflow(namespace, "flow", 1) == b"first"
    assert await catalog.put_workflow(namespace, "flow", 1, b"third", overwrite=True)
    assert await catalog.get_workflow(namespace, "flow", 1) == b"third"


async def test_one_of_racing_registrations_wins(catalog, namespace):
    sources = [b"%d" % number for number in range(5)]
    won = await asyncio.gather(
        *(catalog.put_workflow(namespace, "flow", 1, each, overwrite=False) for each in sources)
    )
    assert sum(won) == 1
    assert await catalog.get_workflow(namespace, "flow", 1) == sources[won.index(True)]


async def test_no_version_means_the_highest_that_still_exists(catalog, namespace):
    for version in (2, 10, 0):
        await catalog.put_workflow(namespace, "flow", version, b"%d" % version, overwrite=False)
    assert await catalog.get_workflow(namespace, "flow", None) == b"10"
    assert await catalog.get_workflow(namespace, "flow", 0) == b"0"
    assert await catalog.delete_workflow(namespace, "flow", 10)
    assert not await catalog.delete_workflow(namespace, "flow", 10)
    assert await catalog.get_workflow(namespace, "flow", None) == b"2"


async def test_listings_page_in_order(catalog, namespace):
    workflows = [("a", 1), ("a", 2), ("a", 10), ("b", 0), ("é", 1)]
    for name, version in reversed(workflows):
        await catalog.put_workflow(namespace, name, version, b"{}", overwrite=False)
        await catalog.put_task_definition(namespace, name, b"{}")
    assert await catalog.list_workflows(namespace, ("", 0), 2) == workflows[:2]
    assert await catalog.list_workflows(namespace, workflows[1], 10) == workflows[2:]
    assert await catalog.list_task_definitions(namespace, "", 2) == ["a", "b"]
    assert await catalog.list_task_definitions(namespace, "b", 2) == ["é"]


async def test_task_definitions_are_replaced_and_deleted(catalog, namespace):
    await catalog.put_task_definition(namespace, "a", b"old")
    await catalog.put_task_definition(namespace, "a", b"new")
    assert await catalog.get_task_definitions(namespace, ["a", "absent"]) == {"a": b"new"}
    assert await catalog.delete_task_definition(namespace, "a")
    assert not await catalog.delete_task_definition(namespace, "a")
    assert await catalog.get_task_definitions(namespace, ["a"]) == {}


async def test_every_change_gives_a_new_revision(catalog, namespace):
    revisions = [await catalog.revision(namespace)]
    for change in (
        catalog.put_workflow(namespace, "flow", 1, b"{}", overwrite=False),
        catalog.put_workflow(namespace, "flow", 1, b"{ }", overwrite=True),
        catalog.put_task_definition(namespace, "a", b"{}"),
        catalog.delete_task_definition(namespace, "a"),
        catalog.delete_workflow(namespace, "flow", 1),
    ):
        await change
        revisions.append(await catalog.revision(namespace))
    assert len(set(revisions)) == 6


async def test_the_largest_definition_and_its_blueprint_come_back_whole(catalog, namespace):
    source = bytes(range(256)) * (16 * 4096)
    await catalog.put_workflow(namespace, "flow", 1, source, overwrite=False)
    await catalog.put_blueprint(namespace, "digest", source)
    assert await catalog.get_workflow(namespace, "flow", None) == source
    assert await catalog.get_blueprint(namespace, "digest") == source


async def test_namespaces_never_meet(catalog, namespace):
    other = f"{namespace}-other"
    await catalog.put_workflow(namespace, "flow", 1, b"{}", overwrite=False)
    await catalog.put_task_definition(namespace, "a", b"{}")
    await catalog.put_blueprint(namespace, "digest", b"{}")
    assert await catalog.get_workflow(other, "flow", None) is None
    assert await catalog.get_task_definitions(other, ["a"]) == {}
    assert await catalog.get_blueprint(other, "digest") is None
    assert await catalog.list_workflows(other, ("", 0), 10) == []
    assert await catalog.list_task_definitions(other, "", 10) == []
    assert not await catalog.delete_workflow(other, "flow", 1)
