"""An upgrade that comes between two steps of the work that one message has caused."""

import pytest

from support.decider_rig import Rig
from support.flows import simple


def flow(*first):
    branches = [[simple(ref) | {"retryCount": 0}] for ref in "abc"]
    body = [
        *map(simple, first),
        {"name": "f", "taskReferenceName": "f", "type": "FORK_JOIN", "forkTasks": branches},
        {"name": "j", "taskReferenceName": "j", "type": "JOIN", "joinOn": [*"abc"]},
    ]
    each = {"name": "e", "taskReferenceName": "e", "type": "FOR_EACH", "loopOver": body}
    each |= {"items": [1, 2, 3], "toleratedFailures": 3}
    return {"name": "flow", "version": 1 + len(first), "tasks": [each, simple("last")]}


@pytest.mark.parametrize("steps", range(1, 7))
async def test_a_failed_item_takes_no_added_task_however_far_it_has_unwound(steps):
    rig, items = Rig(budget=1), ("a__1", "a__2", "a__3")
    await rig.start(flow())
    before = await rig.report(dict.fromkeys(items, ("FAILED", {}, "it broke")), steps)
    after = await rig.upgrade(flow("charge"))
    for ref in items:
        if before.rows.get(ref) == "FAILED":
            assert ref.replace("a", "charge") not in after.queued
    assert not after.refusal or "it is being canceled" in after.refusal
