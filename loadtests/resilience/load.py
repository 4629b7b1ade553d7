"""The callers: they start workflows, wait for them, and remember what they were told."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from resilience import shapes
from resilience.ledger import Json
from stretto import Client, StrettoError, WorkflowFailed, WrongState

IN_FLIGHT = 200
# Starts trickle in, so that a fault meets runs at every stage.
_SECONDS_BETWEEN_STARTS = 0.02
# Many of them come faster, so that a long run stays short.
_MOST_SECONDS_OF_PAUSES = 2
# About as long as a saga takes to come to its wait.
_MOST_SECONDS_BEFORE_A_CANCEL = 0.3


@dataclass
class Order:
    shape: shapes.Shape
    input: Json
    client: Client
    # Once its start was acknowledged.
    workflow_id: str = ""
    answer: Json | None = None
    error: str = ""


class Load:
    def __init__(
        self,
        clients: Sequence[Client],
        chance: random.Random,
        workflows: int,
        at_once: int = IN_FLIGHT,
    ) -> None:
        self.orders = [
            Order(*shapes.draw(chance, number), chance.choice(clients))
            for number in range(workflows)
        ]
        self.begun = 0
        # Started and not finished, parked ones aside.
        self.in_flight = 0
        self._room = asyncio.Semaphore(at_once)
        self._last_news = 0.0
        self._chance = random.Random(chance.random())

    async def run(self, orders: Sequence[Order], stall_seconds: float) -> bool:
        """Whether they all ended, parked ones aside, with no longer silence than that."""
        return await self._unless_stalled(asyncio.ensure_future(self._run(orders)), stall_seconds)

    async def await_parked(self, stall_seconds: float) -> bool:
        parked = [each for each in self.orders if each.shape is shapes.PARKING and each.workflow_id]
        return await self._unless_stalled(asyncio.gather(*map(self._wait, parked)), stall_seconds)

    async def _unless_stalled(self, job: asyncio.Future[object], seconds: float) -> bool:
        loop = asyncio.get_running_loop()
        self._last_news = loop.time()
        try:
            while not job.done() and (left := self._last_news + seconds - loop.time()) > 0:
                await asyncio.wait([job], timeout=left)
            if job.done():
                job.result()
            return job.done()
        finally:
            job.cancel()

    async def _run(self, orders: Sequence[Order]) -> None:
        pause = min(_SECONDS_BETWEEN_STARTS, _MOST_SECONDS_OF_PAUSES / max(len(orders), 1))
        async with asyncio.TaskGroup() as group:
            for order in orders:
                await self._room.acquire()
                self.begun += 1
                group.create_task(self._place(order)).add_done_callback(self._make_room)
                await asyncio.sleep(pause)

    def _make_room(self, _: object) -> None:
        self._room.release()

    async def _place(self, order: Order) -> None:
        try:
            order.workflow_id = (await order.client.start(order.shape.name, order.input)).id
        except StrettoError as error:
            order.error = str(error)
            return
        if order.shape is not shapes.PARKING:
            self.in_flight += 1
            await self._wait(order)
            self.in_flight -= 1

    async def _wait(self, order: Order) -> None:
        run = order.client.run(order.workflow_id)
        try:
            # The second must not interrupt the clean-up that the first began.
            for _ in range(2 if order.shape is shapes.CANCELED_SAGA else 0):
                await asyncio.sleep(self._chance.uniform(0, _MOST_SECONDS_BEFORE_A_CANCEL))
                with suppress(WrongState):
                    await run.cancel()
            order.answer = await run.result()
        except WorkflowFailed as failure:
            order.answer = {"status": failure.workflow.status}
        except StrettoError as error:
            order.error = str(error)
        self._last_news = asyncio.get_running_loop().time()
