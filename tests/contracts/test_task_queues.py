import asyncio

import pytest

from stretto_model.clock import now_ms
from stretto_model.keys import RunKey, TaskAddress
from stretto_model.messages import POLLED, QueuedTask
from stretto_model.remaining import Queue
from stretto_storage.ports import Presence
from support.waiting import eventually

HOUR = 3_600_000


@pytest.fixture
def queues(backends):
    return backends.tasks


@pytest.fixture
def entry(run):
    def make(key, task_type="a", priority=0, due=0, **fields):
        return QueuedTask(TaskAddress(run, key), task_type, priority, due, **fields)

    return make


@pytest.fixture
def lease(queues, namespace):
    async def keys(wanted=None, total=100, holder="holder"):
        taken = await queues.lease(namespace, holder, wanted or {"a": 100}, total)
        return [address.key for addresses in taken.values() for address in addresses]

    return keys


async def test_higher_priority_goes_first_then_the_oldest(queues, entry, lease):
    await queues.push([entry("z"), entry("y"), entry("urgent", priority=99)])
    await queues.push([entry("x"), entry("soon", priority=1)])
    assert await lease() == ["urgent", "soon", "z", "y", "x"]


async def test_there_is_one_entry_per_task_even_while_it_is_held(queues, entry, lease):
    assert await queues.push([entry("1"), entry("1")]) == 1
    assert await lease() == ["1"]
    assert await queues.push([entry("1")]) == 0
    assert await lease() == []


async def test_a_lease_keeps_to_its_limits_and_shares_among_types(queues, namespace, entry):
    await queues.push([entry(f"{name}{n}", name) for name in "abc" for n in range(10)])
    taken = await queues.lease(namespace, "holder", {"a": 10, "b": 10, "c": 1, "d": 5}, 7)
    assert {name: len(tasks) for name, tasks in taken.items()} == {"a": 3, "b": 3, "c": 1}


async def test_listeners_hear_of_new_and_of_newly_due_tasks(queues, namespace, entry, lease):
    heard = []
    queues.on_ready(lambda *queue: heard.append(queue))
    due = now_ms() + 400
    await queues.push([entry("later", due=due), entry("now", "b")])
    await eventually(lambda: (namespace, "b") in heard)
    assert await lease() == []
    heard.clear()

    async def taken_once_heard():
        return (namespace, "a") in heard and await lease()

    assert await eventually(taken_once_heard) == ["later"]
    assert now_ms() >= due


async def test_only_the_holder_moves_an_entry(queues, namespace, entry, lease):
    await queues.push([entry("1")])
    await lease()
    await queues.move([entry("1"), entry("absent")], held_by="another")
    assert await lease() == []
    await queues.move([entry("1", holder="heir")], held_by="holder")
    held = await queues.held([(namespace, "holder"), (namespace, "heir")])
    assert held == [[], [entry("1").address]]
    await queues.move([entry("1")], held_by="heir")
    assert await lease() == ["1"]


async def test_depths_follow_every_change(queues, namespace, run, entry, lease):
    entries = [entry(key, group="fan") for key in "123"]
    entries += [entry("4", due=now_ms() + HOUR, group="fan"), entry("5", "b")]
    await queues.push(entries)
    await queues.attend([Presence(namespace, "holder", ["a", "c"])])
    await lease({"a": 1})
    assert await queues.depths(namespace) == [
        Queue("a", ready=2, delayed=1, running=1, workers=1),
        Queue("b", ready=1),
        Queue("c", workers=1),
    ]
    assert await queues.group_depths(run, ["fan", "other"]) == [Queue("", 2, 1, 1), Queue("")]
    await queues.remove([each.address for each in entries] * 2)
    await queues.attend([Presence(namespace, "holder", [])])
    assert await queues.depths(namespace) == []
    assert await queues.group_depths(run, ["fan"]) == [Queue("")]
    assert await queues.held([(namespace, "holder")]) == [[]]


async def test_a_holder_expires_unless_it_attends(queues, namespace, entry):
    holders = {"1": "absent", "2": "present", "3": POLLED}
    await queues.push([entry(key, holder=holder) for key, holder in holders.items()])
    await queues.attend([Presence(namespace, "idle", ["a"])])
    assert await queues.expired() == []

    async def expired():
        await queues.attend([Presence(namespace, "present", [])])
        await asyncio.sleep(0.1)
        return await queues.expired()

    assert await eventually(expired) == [(namespace, "absent")]
    assert await expired() == [(namespace, "absent")]
    assert await queues.depths(namespace) == [Queue("a", running=3)]
    await queues.remove([entry("1").address])
    assert await expired() == []


async def test_namespaces_never_meet(queues, namespace, run, entry, lease):
    twin = RunKey(f"{namespace}-other", run.id)
    await queues.push([QueuedTask(TaskAddress(twin, "1"), "a", 0, 0, "fan")])
    await queues.attend([Presence(twin.namespace, "holder", ["a"])])
    assert await lease() == []
    assert await queues.depths(namespace) == []
    assert await queues.group_depths(run, ["fan"]) == [Queue("")]
    assert await queues.push([entry("1")]) == 1
