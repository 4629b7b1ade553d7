"""Catching, cleaning up, racing, mapping and waiting, on a server and as plain Python."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from stretto import (
    TaskError,
    TerminalError,
    TooManyFailures,
    Worker,
    WorkflowFailed,
    all_of,
    continue_as_new,
    first_of,
    fork,
    now,
    parallel_map,
    sleep,
    sleep_until,
    task,
    wait_for_signal,
    workflow,
)
from stretto.testing import Rehearsal
from support.waiting import eventually

DAY = 86_400
NOTED = []


class Declined(TerminalError):
    pass


@dataclass
class Vote:
    by: str
    weight: int = 1


@task
def note(text: str) -> None:
    NOTED.append(text)


@task
def charge(n: int) -> Decimal:
    if n < 0:
        raise Declined(f"{n} is negative", details={"n": n})
    return Decimal(n) / 4


@pytest.fixture(autouse=True)
def _nothing_noted():
    NOTED.clear()


@workflow
def order(n: int) -> str:
    holds = []
    try:
        for name in ("a", "b"):
            note(f"reserve {name}")
            holds.append(name)
        answer = first_of(
            fork(lambda: wait_for_signal("approve", str)),
            fork(lambda: wait_for_signal("refuse", Vote).by),
        )
        return f"{answer} {charge(n)}"
    except TaskError as error:
        return f"{error} {error.details}"
    finally:
        for name in reversed(holds):
            note(f"release {name}")


async def test_a_saga_cleans_up_however_it_ends(stage):
    cleaned = ["reserve a", "reserve b", "release b", "release a"]
    await stage.client.register(order)
    async with Worker(stage.client, [note, charge]):
        run = await stage.client.start(order, 1)
        await run.signal("yes", ref="approve")
        assert await run.result() == "yes 0.25"
        run = await stage.client.start(order, -1)
        await run.signal({"by": "ada"}, ref="refuse")
        assert await run.result() == "-1 is negative {'n': -1}"
        run = await stage.client.start(order, 1)

        async def has_both():
            return (await run.info(variables=True)).variables == {"holds": ["a", "b"]}

        await eventually(has_both)
        await run.cancel()
        with pytest.raises(WorkflowFailed):
            await run.result()
    assert cleaned * 3 == NOTED


async def test_masks_follow_a_name_into_variables_scripts_and_helpers(stage):
    def call(api_key):
        if api_key == "test":
            return
        for key in [api_key]:
            note(text=f"Bearer {key}")

    @workflow(settings={"maskedFields": ["api_key", "text"]})
    def flow(api_key: str) -> int:
        n = 0
        for _ in range(2):
            if charge(n) > 0:
                api_key = api_key + "2"
            call(api_key)
            n += 1
        return n

    await stage.client.register(flow)
    async with Worker(stage.client, [note, charge]):
        run = await stage.client.start(flow, "s3cret")
        assert await run.result() == 2
    assert NOTED == ["Bearer s3cret", "Bearer s3cret2"]
    assert (await run.info(payloads=True)).variables == {"api_key": "***", "n": 2}
    assert [each async for each in run.tasks(payloads=True) if "s3cret" in repr(each)] == []


def test_the_first_branch_to_end_decides():
    @workflow
    def flow(seconds: float) -> Vote | None:
        return first_of(fork(lambda: wait_for_signal("vote", Vote)), fork(lambda: sleep(seconds)))

    assert Rehearsal(signals={"vote": [Vote("ada")]}).run(flow, DAY) == Vote("ada")
    rehearsal = Rehearsal()
    assert (rehearsal.run(flow, DAY), rehearsal.elapsed_seconds) == (None, DAY)
    assert flow(0.01) is None


def test_a_map_has_a_window_and_a_tolerance():
    def pay(n):
        total = Decimal(0)
        while total < 1:
            total += charge(n)
        return total, n

    @workflow
    def flow(ns: list[int], share: float) -> list[tuple[Decimal, int] | None] | str:
        try:
            return parallel_map(pay, ns, concurrency=2, tolerate=share)
        except TooManyFailures:
            return "too many"

    for ns, result in [
        ([2, -1, 3, 4], [(1, 2), None, (1.5, 3), (1, 4)]),
        ([2, -1, -2, 4], "too many"),
    ]:
        assert Rehearsal().run(flow, ns, 0.25) == flow(ns, 0.25) == result

    @workflow
    def slow(count: int) -> None:
        parallel_map(lambda _: sleep(10), range(count), concurrency=3)

    rehearsal = Rehearsal()
    rehearsal.run(slow, 7)
    assert rehearsal.elapsed_seconds == 30


def test_a_failure_that_is_caught_waits_for_the_other_branches():
    def late():
        sleep(5)
        note("late")

    @workflow
    def flow(catches: bool) -> None:
        if catches:
            try:
                all_of(fork(lambda: charge(-1)), fork(late))
            except Declined:
                note("caught")
        else:
            all_of(fork(lambda: charge(-1)), fork(late))

    Rehearsal().run(flow, True)
    with pytest.raises(WorkflowFailed, match="-1 is negative"):
        Rehearsal().run(flow, False)
    assert NOTED == ["late", "caught"]


def test_time_is_read_from_the_run_and_what_is_overdue_is_due_at_once():
    @workflow
    def flow(days: int) -> timedelta:
        began = now()
        sleep_until(began + timedelta(days=days))
        wait_for_signal("late", timeout=days - 9)
        sleep(timedelta(seconds=1) * 1.5)
        return now() - began

    assert Rehearsal().run(flow, 2) == timedelta(days=2, seconds=2)
    assert Rehearsal().run(flow, -2) == timedelta(seconds=2)


def test_a_signal_may_leave_out_a_field_that_has_a_default():
    @workflow
    def flow() -> int:
        return wait_for_signal("vote", Vote).weight

    assert Rehearsal(signals={"vote": [{"by": "ada"}]}).run(flow) == 1


def test_one_signal_is_awaited_in_several_places():
    @workflow
    def flow() -> list[str]:
        first = wait_for_signal("vote", Vote)
        later = [wait_for_signal("vote", Vote, timeout=DAY) for _ in range(2)]
        return [first.by, *(each.by if each else "nobody" for each in later)]

    assert Rehearsal(signals={"vote": [Vote("a"), Vote("b")]}).run(flow) == ["a", "b", "nobody"]


async def test_a_workflow_continues_as_new(stage):
    @workflow
    def count(n: int, total: Decimal = Decimal(0)) -> Decimal:
        try:
            if n:
                continue_as_new(n - 1, total=total + charge(n))
        finally:
            note(f"left {n}")
        return total

    await stage.client.register(count)
    async with Worker(stage.client, [note, charge]):
        assert await stage.client.execute(count, 2) == count(2) == Decimal("0.75")
    assert NOTED == ["left 2", "left 1", "left 0"] * 2


async def test_asyncio_gives_timeouts_and_errors_as_results():
    @task
    async def share(n: int) -> int:
        return 6 // n

    @workflow
    async def flow(seconds: int) -> list[str]:
        calls = [share.with_options(retries=0)(n) for n in (2, 0)]
        results = await asyncio.gather(*calls, return_exceptions=True)
        seen = [type(it).__name__ if isinstance(it, Exception) else str(it) for it in results]
        try:
            async with asyncio.timeout(seconds):
                await asyncio.sleep(DAY)
        except TimeoutError:
            seen.append("late")
        return seen

    assert await Rehearsal().run_async(flow, 1) == ["3", "ZeroDivisionError", "late"]


def test_a_raise_gives_the_run_its_reason_and_a_parent_its_class():
    @workflow
    def inner(n: int) -> None:
        raise ValueError(f"no {n}")

    @workflow
    def outer() -> str:
        try:
            inner(1)
        except ValueError as error:
            return str(error)
        return ""

    assert Rehearsal().run(outer) == "no 1"
    with pytest.raises(WorkflowFailed) as failure:
        Rehearsal().run(inner, 2)
    assert failure.value.workflow.reason == "ValueError: no 2"


async def test_a_mistake_in_a_round_is_mended_without_repeating_its_tasks(stage):
    @workflow("shares")
    def mistaken(ns: list[int]) -> int:
        total = 0
        for n in ns:
            note(str(n))
            total += 12 // n
        return total

    @workflow("shares", version=2)
    def mended(ns: list[int]) -> int:
        total = 0
        for n in ns:
            note(str(n))
            total += 12 // n if n else 100
        note("done")
        return total

    await stage.client.register(mistaken)
    async with Worker(stage.client, [note]):
        run = await stage.client.start(mistaken, [4, 0, 6])
        with pytest.raises(WorkflowFailed) as failure:
            await run.result()
        assert failure.value.error_name == "ZeroDivisionError"
        await stage.client.register(mended)
        await run.upgrade()
        await run.retry()
        assert await run.result() == 105
    assert NOTED == ["4", "0", "6", "done"]


async def test_clean_up_keeps_its_locals_if_a_cancel_overtakes_an_edit_that_renames_them(stage):
    @workflow("holds")
    def first(x: str) -> None:
        code = x.upper()
        held = False
        try:
            held = True
            note(code)
            wait_for_signal("shipped", str)
        finally:
            if held:
                note("release " + code)

    @workflow("holds", version=2)
    def second(x: str) -> None:
        wait_for_signal("audit", str)
        area = x.title()
        code = x.upper() + "2"
        audited, held = False, False
        try:
            audited, held = True, True
            note(code)
            wait_for_signal("shipped", str)
        finally:
            if held:
                note("release " + code)
            if audited:
                sleep(len(area) / 1000)

    await stage.client.register(first)
    async with Worker(stage.client, [note]):
        run = await stage.client.start(first, "tea")
        await eventually(lambda: NOTED == ["TEA"])
        await stage.client.register(second)
        await run.upgrade()
        await run.cancel()
        with pytest.raises(WorkflowFailed):
            await run.result()
    assert NOTED == ["TEA", "release TEA"]
