"""One evaluator's tenure of one shard: claim, recover, then take, commit and act until it ends.

    take parcels ─▶ runs' turns ─▶ a batch ─▶ append one entry ─▶ effects and answers ─▶ file later

Whatever goes wrong with the lease or the queue, the owner drops all that it holds in memory. The
log has what was committed, and the queue has every message that was not acknowledged.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from msgspec import DecodeError, Struct

from stretto_evaluator.entities import run_in
from stretto_evaluator.shard.batch import Batch
from stretto_evaluator.shard.fences import Fences
from stretto_evaluator.shard.filing import Filer, FilingPace
from stretto_evaluator.shard.imports import Imports
from stretto_evaluator.shard.inboxes import Ack, Inbox, Load
from stretto_evaluator.shard.parking import Parking
from stretto_evaluator.shard.peeks import excerpts
from stretto_evaluator.shard.repair import Repair
from stretto_evaluator.shard.store import ShardStore
from stretto_evaluator.shard.turns import Turn, Turns
from stretto_model.clock import Clock
from stretto_model.errors import Unavailable, WrongState
from stretto_model.limits import MIB
from stretto_model.run.commands import Erased, Start
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import Answer, Import, Patrol, Peek, Refence, RunMessage
from stretto_model.run.steps import Effects, Erasure, Step
from stretto_model.run.writes import Head
from stretto_storage.backends import Backends
from stretto_storage.codec import encode
from stretto_storage.ports.exclusive import Lease, Parcel
from stretto_storage.ports.log import Outbid
from stretto_telemetry import engine_hooks

# Turns wait while the next entry is this large.
_LARGEST_BATCH_BYTES = MIB
_TYPICAL_ROW_BYTES = 300
# A reader who asks for more waits for a filing, and reads the tables.
_LARGEST_EXCERPT_BYTES = 256 * 1024
_ERASURES_AT_ONCE = 16
_LAST_TRIM_SECONDS = 2
_FENCED = Answer(Unavailable.code, "The namespace is moving, or has moved, to another cluster.")

_ShardRequest = Peek | Patrol | Refence | Import


class OwnerSettings(Struct, frozen=True):
    filing: FilingPace = FilingPace()
    # For all of an evaluator's shards together.
    cache_bytes: int = 64 * MIB
    patrol_pause_seconds: float = 30
    # All steps of a batch wait for the whole of it, so one tree may put only so many rows in.
    rows_of_root: int = 1_024


class Owner:
    def __init__(
        self,
        lease: Lease,
        store: ShardStore,
        backends: Backends,
        fences: Fences,
        turns: Turns,
        settings: OwnerSettings,
        clock: Clock,
    ) -> None:
        self.store = store
        self.is_serving = True
        self._lease = lease
        self._backends = backends
        self._turns = turns
        self._parking = parking = Parking(partial(turns.schedule, first=True))
        on_room = partial(parking.release, parking.awaiting_filing)
        self._fences = fences
        self._filer = Filer(
            *(store, settings.filing, backends.publisher),
            *(on_room, backends.holds, fences.is_incomplete),
        )
        self._repair = Repair(store, backends, fences, self._next_batch, clock)
        self._imports = Imports(store, fences, self._filer)
        self._settings = settings
        self._batch = Batch()
        self._has_batch, self._has_room = asyncio.Event(), asyncio.Event()
        self._load = Load(self._take_more)
        self._inboxes: dict[RunKey, Inbox] = {}
        self._erasing: set[RunKey] = set()
        self._erasure_slots = asyncio.Semaphore(_ERASURES_AT_ONCE)
        self._jobs: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._is_committing = asyncio.Lock()

    async def serve(self, handing_over: asyncio.Event) -> None:
        """Returns once the shard can be handed over with an empty tail, or raises why it cannot."""
        try:
            for work in (self._keep_committing(), self._filer.keep_filing(), self._keep_claim()):
                self.spawn(work)
            self.spawn(self._work_until(handing_over))
            await self._failure
        finally:
            self.is_serving = False
            for job in self._jobs:
                job.cancel()
            if self._jobs:
                await asyncio.wait(self._jobs)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._jobs.add(job := asyncio.create_task(work))
        job.add_done_callback(self._job_ended)
        return job

    def admits(self, turn: Turn) -> bool:
        batch, root, parking = self._batch, turn.inbox.root, self._parking
        if turn.inbox.run.namespace in self._fences.standing:
            self._turn_away(turn)
            parking.release_next(root)
        elif self._filer.holds_up(root):
            parking.add(turn, parking.awaiting_filing)
        elif (
            batch.size >= _LARGEST_BATCH_BYTES
            or batch.rows_by_root.get(root, 0) >= self._settings.rows_of_root
        ):
            parking.add(turn, parking.awaiting_batch)
        else:
            parking.release_next(root)
            return True
        return False

    def stage(
        self, step: Step, before: Head | None, messages: Sequence[RunMessage], at: int, size: int
    ) -> None:
        batch = self._next_batch()
        if engine_hooks.observer and messages:
            run = run_in(step.run, step.writes.head.state) if step.writes else None
            batch.decisions.append(engine_hooks.Decision(step, run, messages, at))
        batch.add(step, at)
        if writes := step.writes:
            rows = 1 + len(writes.tasks) + len(writes.seals)
            size += rows * _TYPICAL_ROW_BYTES
            batch.size += size
            root = step.effects.root or step.run.id
            batch.rows_by_root[root] = batch.rows_by_root.get(root, 0) + rows
            self._filer.note_staged(root, size)
            self.store.stage(step.run, writes, before, step.effects.root)

    def stage_effects(self, run: RunKey, effects: Effects) -> None:
        self._next_batch().add(Step(run, None, effects), 0)

    def end_turn(self, inbox: Inbox, acks: Sequence[Ack]) -> None:
        for ack in acks:
            self._acknowledge(ack)
        if inbox.messages:
            self._turns.schedule(Turn(self, inbox))
        else:
            del self._inboxes[inbox.run]

    def _turn_away(self, turn: Turn) -> None:
        """Hints are dropped. Repair makes them again wherever the namespace goes on."""
        inbox = self._inboxes.pop(turn.inbox.run)
        asks = [each.ask for each in (*turn.messages, *inbox.messages) if each.ask]
        self._next_batch().effects.answers += [(ask, _FENCED) for ask in asks]
        for ack in (*turn.acks, *inbox.acks):
            self._acknowledge(ack)

    async def _work_until(self, handing_over: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            jobs = [
                group.create_task(self._keep_taking()),
                group.create_task(self._filer.keep_trimming()),
                group.create_task(
                    self._repair.run(self._lease, self._settings.patrol_pause_seconds)
                ),
            ]
            await handing_over.wait()
            for job in jobs:
                job.cancel()
        self.is_serving = False
        await self._commit()
        await self._filer.until_filed(hurry=True)
        # The next owner publishes what this one could not.
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_LAST_TRIM_SECONDS):
                await self._filer.trim()
        if not self._failure.done():
            self._failure.set_result(None)

    def _job_ended(self, job: asyncio.Task[None]) -> None:
        self._jobs.remove(job)
        if not job.cancelled() and (error := job.exception()) and not self._failure.done():
            self._failure.set_exception(error)

    async def _keep_claim(self) -> NoReturn:
        """Confirms the claim now and then.

        An idle owner that was outbid must find out, and one without a store must give way.
        """
        seconds, loop = self._backends.queue.lease_seconds, asyncio.get_running_loop()
        confirmed_at = loop.time()
        while True:
            await asyncio.sleep(seconds / 3)
            try:
                await self.store.log.confirm()
                confirmed_at = loop.time()
            except Unavailable as error:
                if isinstance(error, Outbid) or loop.time() - confirmed_at > seconds:
                    raise

    async def _keep_taking(self) -> NoReturn:
        while True:
            while self._load.is_full:
                self._has_room.clear()
                await self._has_room.wait()
            for parcel in await self._backends.queue.take(self._lease, self._load.full_lanes):
                self._open(parcel)

    def _take_more(self) -> None:
        self._has_room.set()
        self._backends.queue.nudge(self._lease)

    def _open(self, parcel: Parcel) -> None:
        ack, inboxes = self._load.add(parcel), self._inboxes
        for message in parcel.messages:
            if isinstance(message, Peek):
                self._answer_peek(message, ack)
            elif not isinstance(message, RunMessage):
                self.spawn(self._serve_request(message, ack))
            elif inbox := inboxes.get(message.run):
                inbox.messages.append(message)
                inbox.acks.append(ack)
            else:
                run, cached = message.run, self.store.cache.get(message.run)
                root = (cached and cached.root) or message.root or run.id
                inboxes[run] = inbox = Inbox(run, root, [message], [ack])
                # An operator's command must not wait behind the tree that it is to stop.
                is_steering = message.ask and message.command and type(message.command) is not Start
                self._turns.schedule(Turn(self, inbox), first=bool(is_steering))

    def _answer_peek(self, peek: Peek, ack: Ack) -> None:
        """Answers a reader with unfiled writes.

        The answer leaves with the next batch, whose commit confirms the claim.
        """
        found = excerpts(peek, self.store.overlays(peek))
        if peek.heads_of or not found or len(encode(found)) <= _LARGEST_EXCERPT_BYTES:
            self._reply(peek, Answer(overlays=found), ack)
        else:
            self.spawn(self._answer_when_filed(peek, ack))

    async def _answer_when_filed(self, peek: Peek, ack: Ack) -> None:
        await self._filer.until_filed(hurry=True)
        self._reply(peek, Answer(), ack)

    async def _serve_request(self, request: Patrol | Refence | Import, ack: Ack) -> None:
        try:
            if isinstance(request, Patrol):
                answer = Answer(count=await self._repair.patrol())
            elif isinstance(request, Refence):
                answer = await self._refence(request)
            else:
                answer = await self._imports.take(request)
        except (Unavailable, WrongState) as error:
            answer = Answer(error.code, str(error))
        except DecodeError as error:
            # The request would come again, and stop each next owner too.
            answer = Answer(WrongState.code, f"A run's state cannot be read ({error}).")
        self._reply(request, answer, ack)

    async def _refence(self, request: Refence) -> Answer:
        """Reads the fences again. The answer says whether that lifted one.

        The answer leaves with the next batch, and so follows the namespace's last step.
        """
        namespace, fences = request.namespace, self._fences
        if fences.is_incomplete(namespace):
            # Those who hear of its changes from now on may read only the tables.
            await self._filer.until_filed(hurry=True)
        was_fenced = namespace in fences.standing
        await fences.refresh()
        is_lifted = was_fenced and namespace not in fences.standing
        if request.settles:
            await self._repair.settle(namespace)
        if request.settles or request.files:
            await self._filer.until_filed(hurry=True)
        return Answer(took_effect=is_lifted)

    def _reply(self, request: _ShardRequest, answer: Answer, ack: Ack) -> None:
        if request.ask:
            self._next_batch().effects.answers.append((request.ask, answer))
        self._acknowledge(ack)

    def _acknowledge(self, ack: Ack) -> None:
        ack.left -= 1
        if not ack.left:
            self._next_batch().effects.acknowledge.append(ack.id)
            self._load.remove(ack)

    def _next_batch(self) -> Batch:
        self._has_batch.set()
        return self._batch

    async def _keep_committing(self) -> NoReturn:
        while True:
            await self._has_batch.wait()
            await self._commit()

    async def _commit(self) -> None:
        async with self._is_committing:
            if (holds := self._backends.holds) and (seconds := holds.pause_left()):
                await asyncio.sleep(seconds)
            self._has_batch.clear()
            batch, self._batch = self._batch, Batch()
            self._parking.release(self._parking.awaiting_batch)
            if observer := engine_hooks.observer:
                await observer.commit(batch.decisions, lambda: self.store.commit(batch.close()))
            else:
                await self.store.commit(batch.close())
            missing = await self._backends.queue.finish(self._lease, batch.effects)
            self._filer.note_acted()
        if batch.restored and not batch.restored.done():
            batch.restored.set_result(missing)
        for run, erasure in batch.erasures:
            if run not in self._erasing:
                self._erasing.add(run)
                self.spawn(self._erase(run, erasure))

    async def _erase(self, run: RunKey, erasure: Erasure) -> None:
        """Erases a run's rows.

        If it fails, or a backup holds the store, the run's next reminder asks for it again.
        """
        try:
            # Filing must not bring back what has been erased.
            await self._filer.until_filed(hurry=False)
            async with self._erasure_slots:
                if self._backends.holds and await self._backends.holds.is_held():
                    return
                part = 0
                while not await self.store.rows.erase(run, erasure, part):
                    part += 1
                if self._backends.blobs and not erasure.keeps_blobs:
                    await self._backends.blobs.erase(run)
        except Unavailable:
            return
        finally:
            self._erasing.remove(run)
        done = RunMessage(run, "", command=Erased("", erasure.steps))
        self._next_batch().effects.messages.append(done)
