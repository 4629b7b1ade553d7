import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allocation import compare, make_bursts
from stretto import Client, InvalidArgument, Worker, task
from stretto_control_plane.dispatch.allocation import Allocation
from stretto_proto.v1.tasks_pb2 import Credit
from support.flows import fan_out, flow, join
from support.outcomes import refusal, until_equal
from support.streams import Stream
from support.waiting import eventually


class Floor:
    """Task types whose tasks run until the test lets them go."""

    def __init__(self, stage, *names):
        self.stage = stage
        self.running = {name: [] for name in names}
        self.order = []
        self.tasks = [self._task(name) for name in names]

    def _task(self, name):
        @task(name)
        async def hold():
            self.order.append(name)
            self.running[name].append(done := asyncio.Event())
            await done.wait()

        return hold

    def worker(self, **options):
        return Worker(self.stage.client, self.tasks, drain_seconds=0, **options)

    async def fill(self, **counts):
        for name, count in counts.items():
            definition = flow(fan_out("f", name), join("j"))
            await self.stage.client.start(definition, {"items": [0] * count})

        async def are_queued():
            open_now = {q.task_type: q.ready + q.running for q in await self.stage.client.queues()}
            return all(open_now.get(name) == count for name, count in counts.items())

        await eventually(are_queued)

    def let_go(self):
        for held in self.running.values():
            while held:
                held.pop().set()

    async def until(self, **expected):
        async def counts():
            here = {name: len(held) for name, held in self.running.items() if held}
            there = {q.task_type: q.running for q in await self.stage.client.queues() if q.running}
            return here, there

        await until_equal(counts, (expected, expected))


@pytest.mark.parametrize("config", ["embedded", "cluster"], indirect=True)
async def test_slots_follow_the_depths_of_the_queues_as_they_change(stage):
    floor = Floor(stage, "a", "b", "c")
    await floor.fill(a=300, b=100)
    async with floor.worker(concurrency=14, min_slots=2):
        await floor.until(a=2 + 6, b=2 + 2)
        await floor.fill(c=400)
        await floor.until(a=8, b=4, c=2)
        # Past the age at which a reading of the depths is taken again.
        await asyncio.sleep(0.2)
        floor.let_go()
        await floor.until(a=2 + 3, b=2 + 1, c=2 + 4)


async def test_a_type_starts_at_once_although_another_has_filled_the_worker(stage):
    floor = Floor(stage, "slow", "urgent")
    async with floor.worker(concurrency=8):
        await floor.fill(slow=20)
        await floor.until(slow=7)
        await floor.fill(urgent=3)
        await floor.until(slow=7, urgent=1)


async def test_what_one_type_cannot_use_goes_to_the_others(stage):
    floor = Floor(stage, "capped", "short", "rest")
    await floor.fill(capped=100, short=1, rest=20)
    async with floor.worker(concurrency=12, min_slots=0, max_slots={"capped": 3}):
        await floor.until(capped=3, short=1, rest=8)


async def test_types_take_turns_when_there_are_fewer_slots_than_types(stage):
    floor = Floor(stage, *"abcde")
    await floor.fill(a=100, c=2, e=2)
    async with floor.worker(concurrency=1):
        for _ in range(6):
            await eventually(lambda: any(floor.running.values()))
            floor.let_go()
    assert sorted(floor.order[:3]) == sorted(floor.order[3:6]) == ["a", "c", "e"]


async def test_the_load_test_runs_every_task_of_its_bursts(stage):
    results = await compare(stage.address, make_bursts(2, 30))
    assert [each.tasks for each in results] == [60, 60]


@given(st.data())
def test_no_slot_is_lost_or_given_twice_and_no_minimum_is_taken(data):
    names = "abcde"
    reserved = {name: data.draw(st.integers(0, 3)) for name in names}
    total = sum(reserved.values()) + data.draw(st.integers(0, 300))
    slots = {name: data.draw(st.integers(reserved[name], total)) for name in names}
    allocation, held = Allocation(slots, total, reserved), Counter()
    for _ in range(3):
        depths = data.draw(st.dictionaries(st.sampled_from(names), st.integers(0, 10_000)))
        rivals = allocation.rivals(held, set(names) - depths.keys())
        held.update(allocation.share(rivals, held, depths, 500))
        committed = sum(max(held[name], reserved[name]) for name in names)
        assert committed <= total
        assert committed == total or all(held[name] == slots[name] for name in depths)
        assert all(reserved[name] <= held[name] <= slots[name] for name in depths)
        held.subtract({name: data.draw(st.integers(0, held[name])) for name in names})


@given(st.dictionaries(st.sampled_from("abcde"), st.integers(1, 10_000), min_size=2))
def test_shares_are_in_proportion(depths):
    allocation = Allocation(dict.fromkeys(depths, 400), 400, dict.fromkeys(depths, 1))
    room = allocation.share(list(depths), Counter(), depths, 500)
    for name, depth in depths.items():
        exact = 1 + (400 - len(depths)) * depth / sum(depths.values())
        assert abs(room[name] - exact) <= len(depths) / 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_slots": 3}, "keeps 6 slots in all"),
        ({"min_slots": -1}, "min_slots for 'a'"),
        ({"min_slots": {"z": 1}}, "serves: a, b"),
        ({"min_slots": {"a": 4}}, "no slot for 'b'"),
        ({"max_slots": {"a": 0}}, "max_slots for 'a'"),
        ({"min_slots": 2, "max_slots": {"b": 1}}, "above its max_slots"),
    ],
)
def test_slots_that_cannot_be_kept_are_refused(options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        Worker(Client(), Floor(None, "a", "b").tasks, concurrency=4, **options)


async def test_the_server_refuses_to_reserve_more_than_was_granted(stage):
    for reserved in ({"a": 3}, {"z": 1}, {"a": 2, "b": 2}):
        stream = await Stream.open(stage)
        credit = Credit(slots={"a": 2, "b": 2}, total_slots=3, reserved_slots=reserved)
        await stream.send(credit=credit)
        assert await refusal(stream.end()) == ("INVALID_ARGUMENT", "INVALID_ARGUMENT")
