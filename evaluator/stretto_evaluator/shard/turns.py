"""Gives runs their turns: feeds a run's messages to the decider, and answers what it needs.

A turn runs straight through while the cache has the answers. Otherwise it is suspended, and the
others go on.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Coroutine, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, Protocol

from msgspec import Struct

from stretto_blueprint.services import Services
from stretto_evaluator.decider import decide_reports
from stretto_evaluator.entities import blueprint_needed, decide
from stretto_evaluator.shard.inboxes import Ack, Inbox
from stretto_evaluator.shard.scheduler import BUDGET, Account, Scheduler
from stretto_evaluator.shard.store import ShardStore
from stretto_model.clock import Clock
from stretto_model.errors import StrettoError, Unavailable
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import Answer, RunMessage
from stretto_model.run.steps import (
    Effects,
    NeedArchivedNote,
    NeedBlobs,
    NeedDecision,
    NeedNotes,
    NeedPage,
    NeedScript,
    NeedTasks,
    NeedThread,
    SlowNeed,
    Step,
)
from stretto_model.run.writes import Head
from stretto_storage.backends import Backends
from stretto_storage.offloading import has_large_values, offload_step, payload_bytes
from stretto_storage.ports.responses import answer

logger = logging.getLogger(__name__)

# Other work on the event loop gets its chance after turns of this much cost, or sooner if they
# were all of one tree. Many small runs gain from a large batch, and one wide run does not.
_COST_BETWEEN_PAUSES = 256
_COST_OF_ONE_ROOT = 32
# A task passes through several coroutines on its way, and each takes one pass of the loop.
_PASSES_IN_A_PAUSE = 6
# Of one workflow in one namespace. More are put back, so that memory stays bounded.
_MOST_SLOW_TURNS = 200
# A script with no more data than this is small. So many of those count as one slow turn.
_SMALL_SCRIPT_BYTES = 16 * 1024
_SMALL_FOR_ONE = 10
# How long a worker's result may wait for small scripts, so that both go into one step.
_HOLDING_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_BROKEN_SECONDS = 5


class Shard(Protocol):
    """What a turn needs of its run's owner."""

    store: ShardStore
    is_serving: bool

    def admits(self, turn: "Turn") -> bool:
        """Whether the shard has room for the turn.

        If not, it schedules the turn again once it has.
        """

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...

    def stage(
        self, step: Step, before: Head | None, messages: Sequence[RunMessage], at: int, size: int
    ) -> None:
        """Adds a step to the next batch. `size` is that of its payloads."""

    def stage_effects(self, run: RunKey, effects: Effects) -> None: ...

    def end_turn(self, inbox: Inbox, acks: Sequence[Ack]) -> None: ...


class _NeedHead(Struct):
    pass


class _NeedCompiled(Struct):
    digest: str


class _NeedOffloading(Struct):
    step: Step


# These needs may take seconds.
_Slow = NeedScript | NeedDecision | NeedThread | NeedBlobs | NeedArchivedNote | _NeedOffloading


def _is_small_script(need: object) -> bool:
    return isinstance(need, NeedScript) and len(need.data) <= _SMALL_SCRIPT_BYTES


class Turn:
    __slots__ = (
        "acks",
        "facts",
        "failure",
        "holds_until",
        "inbox",
        "is_first",
        "messages",
        "reading",
        "shard",
        "workflow",
    )

    def __init__(self, shard: Shard, inbox: Inbox) -> None:
        self.shard = shard
        self.inbox = inbox
        # It goes before the other turns of its root.
        self.is_first = False
        # By the event loop's clock. Set while it holds reports that are not stored yet.
        self.holds_until: float | None = None
        self.messages: list[RunMessage] = []
        self.acks: list[Ack] = []
        self.reading: Generator[Any, Any, int] | None = None
        self.facts: Any = None
        self.failure: Exception | None = None
        self.workflow = ""


class Turns:
    def __init__(self, backends: Backends, services: Services, clock: Clock) -> None:
        self.evaluations = 0
        self._backends = backends
        self._services = services
        self._clock = clock
        self._scheduler = Scheduler[Turn]()
        self._has_turns = asyncio.Event()
        self._slow = Counter[tuple[str, str]]()

    def schedule(self, turn: Turn, *, first: bool = False) -> None:
        turn.is_first = first
        self._scheduler.add(turn.inbox.run.namespace, turn.inbox.root, turn, first=first)
        self._has_turns.set()

    async def run(self) -> NoReturn:
        while True:
            await self._has_turns.wait()
            if self._take_some():
                for _ in range(_PASSES_IN_A_PAUSE):
                    await asyncio.sleep(0)
            else:
                self._has_turns.clear()

    def _take_some(self) -> bool:
        """Runs turns until it is time to let other work in. Gives False if no turn is left."""
        spent, in_a_row, previous = 0, 0, None
        while spent < _COST_BETWEEN_PAUSES and in_a_row < _COST_OF_ONE_ROOT:
            if not (chosen := self._scheduler.next()):
                return False
            turn, account = chosen
            cost = self._advance(turn, account)
            self._scheduler.charge(account, cost)
            spent += cost
            in_a_row = cost + (in_a_row if account is previous else 0)
            previous = account
        return True

    def _advance(self, turn: Turn, account: Account[Turn]) -> int:
        """Gives the cost."""
        shard, inbox = turn.shard, turn.inbox
        if not (shard.is_serving and shard.admits(turn)):
            return 1
        if turn.reading is None:
            self.evaluations += 1
            turn.messages, turn.acks = inbox.take(BUDGET)
            turn.reading = self._evaluate(turn, reports_first=False)
        facts, turn.facts = turn.facts, None
        try:
            if turn.failure:
                raise turn.failure
            while True:
                need = turn.reading.send(facts)
                if (facts := shard.store.recall(inbox.run, need)) is not None:
                    continue
                if isinstance(need, _Slow | _NeedCompiled) and any(
                    m.report or m.pickup for m in turn.messages
                ):
                    if not _is_small_script(need):
                        self._store_reports_first(turn)
                        continue
                    if turn.holds_until is None:
                        turn.holds_until = asyncio.get_running_loop().time() + _HOLDING_SECONDS
                self._suspend(turn, account, need)
                return 1
        except StopIteration as end:
            shard.end_turn(inbox, turn.acks)
            return int(end.value)
        except Exception as error:
            self._fail(turn, error)
            return 1

    def _store_reports_first(self, turn: Turn) -> None:
        turn.reading, turn.holds_until = self._evaluate(turn, reports_first=True), None

    def _evaluate(self, turn: Turn, *, reports_first: bool) -> Generator[Any, Any, int]:
        """Yields needs, stages the step, and gives its cost."""
        shard, run, blueprints = (turn.shard, turn.inbox.run, self._services.blueprints)
        cached = shard.store.cache.get(run)
        head: Head | None = cached.head if cached else (yield _NeedHead())
        if reports_first:
            # A worker must not wait for a script or a blob to learn that its result is stored.
            now = self._clock()
            step = yield from decide_reports(run, head, turn.messages, now)
            shard.stage(step, head, (), now, payload_bytes(step))
            head = step.writes.head if step.writes else head
            turn.messages = [
                RunMessage(run, each.subject) if each.report or each.pickup else each
                for each in turn.messages
            ]
        state, blueprint = head.state if head else None, None
        if digest := blueprint_needed(run, state, turn.messages):
            blueprint = blueprints.cached(run.namespace, digest) or (yield _NeedCompiled(digest))
            turn.workflow = blueprint.definition.name
        now = self._clock()
        step = yield from decide(run, blueprint, state, turn.messages, now, BUDGET)
        size, blobs = payload_bytes(step), self._backends.blobs
        if blobs and size > blobs.threshold and has_large_values(step, blobs.threshold):
            yield _NeedOffloading(step)
            size = payload_bytes(step)
        written = len(step.writes.tasks) + len(step.effects.messages) if step.writes else 0
        shard.stage(step, head, turn.messages, now, size)
        return len(turn.messages) + written

    def _suspend(self, turn: Turn, account: Account[Turn], need: Any) -> None:
        """Callbacks keep the counts, since a job that is cancelled early runs none of its code."""
        crowd, spawn = (turn.inbox.run.namespace, turn.workflow), turn.shard.spawn
        if not isinstance(need, _Slow):
            self._scheduler.suspend(account)
            spawn(self._fetch(turn, need)).add_done_callback(partial(self._resume, turn, account))
        elif self._slow[crowd] < _MOST_SLOW_TURNS * _SMALL_FOR_ONE:
            self._slow[crowd] += (weight := 1 if _is_small_script(need) else _SMALL_FOR_ONE)
            rejoin = partial(self._rejoin, turn, crowd, weight)
            spawn(self._fetch(turn, need)).add_done_callback(rejoin)
        elif turn.holds_until is not None:
            self._store_reports_first(turn)
            self.schedule(turn, first=True)
        else:
            spawn(self._put_back(turn, turn.messages, _RETRY_SECONDS))

    def _resume(self, turn: Turn, account: Account[Turn], _: object) -> None:
        self._scheduler.resume(account, turn)
        self._has_turns.set()

    def _rejoin(self, turn: Turn, crowd: tuple[str, str], weight: int, _: object) -> None:
        self._slow[crowd] -= weight
        if not self._slow[crowd]:
            del self._slow[crowd]
        self.schedule(turn, first=True)

    async def _fetch(self, turn: Turn, need: Any) -> None:
        try:
            if turn.holds_until is None or not isinstance(need, NeedScript):
                turn.facts = await self._answer(turn, turn.inbox.run, need)
                return
            with suppress(TimeoutError):
                async with asyncio.timeout_at(turn.holds_until):
                    turn.facts = await self._answer(turn, turn.inbox.run, need)
                    return
            self._store_reports_first(turn)
        except Exception as error:
            turn.failure = error

    async def _answer(self, turn: Turn, run: RunKey, need: Any) -> Any:
        if isinstance(need, _NeedHead):
            return await turn.shard.store.load_head(run)
        if isinstance(need, NeedTasks | NeedNotes | NeedPage):
            return await turn.shard.store.load(run, need)
        if isinstance(need, _NeedCompiled):
            return await self._services.blueprints.get(run.namespace, need.digest)
        if isinstance(need, _NeedOffloading):
            assert self._backends.blobs is not None
            return await offload_step(self._backends.blobs, need.step)
        if isinstance(need, SlowNeed):
            return await self._services.external.answer(run, need, turn.workflow)
        return await answer(self._backends, run, need)

    def _fail(self, turn: Turn, error: Exception) -> None:
        """Senders who wait hear of the failure, and ask again themselves."""
        run, seconds = turn.inbox.run, _RETRY_SECONDS
        if isinstance(error, Unavailable):
            logger.warning("The workflow %s is delayed: %s", run.id, error)
        else:
            logger.error("The workflow %s could not be evaluated", run.id, exc_info=error)
            seconds = _BROKEN_SECONDS
        cause = str(error) if isinstance(error, StrettoError) else "The workflow's step failed."
        refusals = [
            (each.ask, Answer(Unavailable.code, cause)) for each in turn.messages if each.ask
        ]
        turn.shard.stage_effects(run, Effects(answers=refusals))
        # A report may have been stored by an earlier delivery, whose step this was to repeat.
        again = [RunMessage(run, each.subject) if each.ask else each for each in turn.messages]
        turn.shard.spawn(self._put_back(turn, [each for each in again if each.subject], seconds))

    async def _put_back(self, turn: Turn, messages: list[RunMessage], seconds: float) -> None:
        turn.reading = None
        await asyncio.sleep(seconds)
        for message in messages:
            message.due = 0
        turn.shard.stage_effects(turn.inbox.run, Effects(messages=messages))
        turn.shard.end_turn(turn.inbox, turn.acks)
