"""The evaluator loop: lease, decide, commit, carry out the effects, acknowledge."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from typing import Any, NoReturn

from stretto_evaluator.blueprint import Blueprint
from stretto_evaluator.blueprints import BlueprintCache
from stretto_evaluator.decider import blueprint_needed, decide
from stretto_model.clock import Clock, now_ms
from stretto_model.errors import Unavailable
from stretto_model.keys import TaskAddress
from stretto_model.steps import Need, Reading, Step
from stretto_storage.ports import Backends, Lease
from stretto_storage.ports.facts import answer

logger = logging.getLogger(__name__)

_LANES = 2
_RUNS_PER_BATCH = 200
_SIGNALS_PER_BATCH = 500
# A run that needs more rounds of reads than this goes on alone, so the others do not wait.
_SHARED_ROUNDS = 6
_RETRY_DELAY_MS = 500


class _Evaluation:
    __slots__ = ("lease", "need", "reading", "step")

    def __init__(self, lease: Lease, reading: Reading[Step]) -> None:
        self.lease = lease
        self.reading = reading
        self.need: Need | None = None
        self.step: Step | None = None

    def advance(self, facts: Any) -> None:
        try:
            self.need = self.reading.send(facts)
        except StopIteration as end:
            self.need, self.step = None, end.value


class Evaluator:
    def __init__(
        self, backends: Backends, blueprints: BlueprintCache, clock: Clock = now_ms
    ) -> None:
        self._backends = backends
        self._blueprints = blueprints
        self._clock = clock

    async def run(self) -> None:
        """Until cancelled. Lanes let one batch be decided while another is being stored."""
        async with asyncio.TaskGroup() as self._group:
            for _ in range(_LANES):
                self._group.create_task(self._lane())

    async def _lane(self) -> NoReturn:
        while True:
            leases = await self._backends.signals.lease(_RUNS_PER_BATCH, _SIGNALS_PER_BATCH)
            await self._guarded(leases, self._evaluate(leases))
            # Embedded backends may have answered without suspending.
            await asyncio.sleep(0)

    async def _guarded(self, leases: list[Lease], work: Coroutine[Any, Any, None]) -> None:
        """`work` removes from `leases` those that it finishes or hands on."""
        try:
            await work
        except Unavailable as error:
            logger.warning("Evaluation is delayed: %s", error)
            await self._backends.signals.release(leases, _RETRY_DELAY_MS)
        except Exception:
            if len(leases) == 1:
                logger.exception("The workflow %s could not be evaluated", leases[0].run.id)
                await self._backends.signals.release(leases, 10 * _RETRY_DELAY_MS)
                return
            # Find the run at fault, so that the others go on.
            for lease in leases:
                alone = [lease]
                await self._guarded(alone, self._evaluate(alone))

    async def _evaluate(self, leases: list[Lease]) -> None:
        headers = await self._backends.runs.claim(leases)
        now = self._clock()
        batch = []
        for lease, header in zip(list(leases), headers, strict=True):
            blueprint: Blueprint | None = None
            if digest := blueprint_needed(header, lease.signals):
                blueprint = self._blueprints.cached(lease.run.namespace, digest)
                if blueprint is None:
                    self._hand_on(leases, lease, self._evaluate_alone(lease, header, digest))
                    continue
            evaluation = _Evaluation(
                lease, decide(lease.run, blueprint, header, lease.signals, now)
            )
            evaluation.advance(None)
            batch.append(evaluation)

        for _ in range(_SHARED_ROUNDS):
            await self._feed(batch)
        for evaluation in batch:
            if evaluation.need:
                self._hand_on(leases, evaluation.lease, self._finish_alone(evaluation))
        await self._commit(leases, [each.step for each in batch if each.step])

    def _hand_on(self, leases: list[Lease], lease: Lease, work: Coroutine[Any, Any, None]) -> None:
        leases.remove(lease)
        self._group.create_task(self._guarded([lease], work))

    async def _evaluate_alone(self, lease: Lease, header: bytes | None, digest: str) -> None:
        blueprint = await self._blueprints.get(lease.run.namespace, digest)
        reading = decide(lease.run, blueprint, header, lease.signals, self._clock())
        evaluation = _Evaluation(lease, reading)
        evaluation.advance(None)
        await self._finish_alone(evaluation)

    async def _finish_alone(self, evaluation: _Evaluation) -> None:
        while evaluation.step is None:
            await asyncio.sleep(0)
            await self._feed([evaluation])
        await self._commit([evaluation.lease], [evaluation.step])

    async def _feed(self, batch: Sequence[_Evaluation]) -> None:
        if waiting := [(each, each.need) for each in batch if each.need]:
            answers = await answer(self._backends, [(e.lease.run, need) for e, need in waiting])
            for (evaluation, _), facts in zip(waiting, answers, strict=True):
                evaluation.advance(facts)

    async def _commit(self, leases: list[Lease], steps: list[Step]) -> None:
        await self._backends.runs.commit(steps)
        await self._carry_out(steps)
        # Last: a crash before this line repeats the signals, which does no harm.
        await self._backends.signals.finish(leases)

    async def _carry_out(self, steps: list[Step]) -> None:
        backends = self._backends
        if tasks := [TaskAddress(s.run, key) for s in steps for key in s.effects.withdraw]:
            await backends.tasks.remove(tasks)
        if timers := [(s.run, subject) for s in steps for subject in s.effects.disarm]:
            await backends.signals.disarm(timers)
        if signals := [signal for s in steps for signal in s.effects.signals]:
            await backends.signals.send(signals)
        if queued := [task for s in steps for task in s.effects.enqueue]:
            await backends.tasks.push(queued)
        if notices := [notice for s in steps for notice in s.effects.notices]:
            await backends.bus.publish(notices)
