from dataclasses import dataclass
from datetime import timedelta

import pytest

from stretto import (
    CallBackLater,
    InvalidArgument,
    WorkflowFailed,
    current_task,
    parallel_map,
    sleep,
    task,
    task_stub,
    wait_for_signal,
    workflow,
)
from stretto.testing import Rehearsal
from typed.stock import child

DAY = 86_400


@dataclass
class Vote:
    approved: bool


@task_stub("billing.charge")
def charge(cents: int, currency: str = "EUR") -> str: ...


@workflow
def buy(cents: int) -> str:
    sleep(timedelta(days=30))
    return charge(child(cents))


@workflow
def review() -> int:
    rounds = 0
    while vote := wait_for_signal("vote", Vote, timeout=DAY):
        rounds += 1
        if vote.approved:
            wait_for_signal("release")
            return rounds
    return -rounds


def test_tasks_and_sub_workflows_are_replaced_and_time_is_skipped():
    rehearsal = Rehearsal({charge: lambda c, currency: f"{c} {currency}", child: lambda n: n * 2})
    assert rehearsal.run(buy, 21) == "42 EUR"
    charged = ("billing.charge", {"cents": 42, "currency": "EUR"})
    assert rehearsal.calls == [("child", {"n": 21}), charged]
    assert rehearsal.elapsed_seconds == 30 * DAY


def test_retries_and_callbacks_take_their_time():
    calls = []

    async def flaky(cents, currency):
        calls.append(current_task().attempt)
        if len(calls) == 1:
            raise CallBackLater(5)
        if len(calls) == 2:
            raise ConnectionError
        return "paid"

    retries = {"name": "billing.charge", "retryDelaySeconds": 7}
    rehearsal = Rehearsal({charge: flaky}, task_definitions=[retries])
    assert rehearsal.run(buy, 3) == "paid"
    assert (calls, rehearsal.elapsed_seconds) == ([1, 1, 2], 30 * DAY + 12)


def test_a_replacement_is_held_to_the_types_of_the_original():
    with pytest.raises(WorkflowFailed, match=r"result of 'billing\.charge' is not str"):
        Rehearsal({charge: lambda cents, currency: 7}).run(buy, 3)


def test_each_wait_takes_the_next_signal_or_times_out():
    signals = {"vote": [Vote(False), Vote(True)], "release": [None]}
    assert Rehearsal(signals=signals).run(review) == 2
    rehearsal = Rehearsal(signals={"vote": [Vote(False)]})
    assert (rehearsal.run(review), rehearsal.elapsed_seconds) == (-1, DAY)


def test_what_a_rehearsal_lacks_is_named():
    with pytest.raises(InvalidArgument, match=r"'billing\.charge' is only a stub"):
        Rehearsal().run(buy, 3)
    with pytest.raises(InvalidArgument, match="waits for the signal 'release'"):
        Rehearsal(signals={"vote": [Vote(True)]}).run(review)
    with pytest.raises(InvalidArgument, match="Name a task, stub or workflow"):
        Rehearsal({"charge": print})


@task("price")
def net_price() -> int:
    return 100


@task("price")
def gross_price() -> int:
    return 120


@workflow
def tax() -> int:
    return gross_price() - net_price()


def test_two_of_one_name_are_refused():
    with pytest.raises(InvalidArgument, match="Two functions are named 'price'"):
        Rehearsal().run(tax)
    with pytest.raises(InvalidArgument, match="Two functions are named 'price'"):
        Rehearsal({net_price: lambda: 1, gross_price: lambda: 2})
    with pytest.raises(InvalidArgument, match="Two task definitions are named 'price'"):
        Rehearsal(task_definitions=[{"name": "price"}, {"name": "price", "retryCount": 0}])


@workflow("rate", version=1)
def old_rate(n: int) -> int:
    return 1


@workflow("rate", version=2)
def new_rate(n: int) -> int:
    return 2


@workflow
def rates() -> list[int]:
    return [old_rate(0), new_rate(0), *parallel_map(old_rate, [0]), *parallel_map(new_rate, [0])]


def test_replacing_one_version_of_a_workflow_leaves_the_other():
    assert Rehearsal({new_rate: lambda n: 20}).run(rates) == [1, 20, 1, 20]
