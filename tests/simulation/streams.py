"""A worker on a stream, with both of its ends as the SDK and the gRPC service run them."""

import asyncio
from functools import partial

from simulation.loop import current_process
from simulation.workers import Job, Worker
from stretto_model.errors import Unavailable

_SLOTS = 300


class _Stream:
    """Messages keep their order. Those on their way when it breaks may still reach the server."""

    def __init__(self, world, hear):
        self.requests = asyncio.Queue()
        self.broken = False
        self._world = world
        self._worker = current_process()
        self._hear = hear
        self._up_until = self._down_until = 0

    def request(self, results=(), heartbeats=(), released=()):
        loop = self._world.loop
        self._up_until = max(self._up_until, loop.now + self._world.latency()) + 1e-7
        message = (results, heartbeats, released)
        loop.after(self._up_until - loop.now, self.requests.put_nowait, message)

    def respond(self, *message):
        self._down_until = max(self._down_until, self._world.loop.now + self._world.latency())
        self._worker.call_at(self._down_until, lambda: self.broken or self._hear(*message))


class StreamingWorker(Worker):
    def __init__(self, *args):
        super().__init__(*args)
        self._session_id = self._world.random.randbytes(4).hex()
        self._unacknowledged = {}
        self._stream = None

    async def run(self):
        while True:
            self._stream = stream = _Stream(self._world, self._hear)
            owed = [result for result, _ in self._unacknowledged.values()]
            held = dict.fromkeys([*self._running, *(r.task_id for r in owed)], self._task_type)
            stream.request(owed)
            try:
                _, ended = await self._cluster.open_call(partial(self._serve, stream, held))
                await ended
            except Unavailable:
                pass
            stream.broken = True
            await asyncio.sleep(self._world.random.uniform(0.05, 0.5))

    async def _report(self, result):
        verdict = self._world.loop.create_future()
        self._unacknowledged[result.task_id, result.token] = (result, verdict)
        self._stream.request([result])
        return await verdict

    async def _beat(self, heartbeat):
        self._stream.request(heartbeats=[heartbeat])

    def _hear(self, jobs, acknowledgements, canceled):
        for each in acknowledgements:
            if owed := self._unacknowledged.pop((each.task_id, each.token), None):
                owed[1].set_result(each.verdict)
        for job in jobs:
            self._begin(job)
        if released := [task_id for task_id in sorted(canceled) if self._stop(task_id)]:
            self._stream.request(released=released)

    async def _serve(self, stream, held, plane):
        world = self._world
        opening = plane.dispatcher.session(self._namespace, self._session_id, "w", held)
        try:
            async with opening as session, asyncio.TaskGroup() as group:
                session.grant({self._task_type: _SLOTS}, _SLOTS)
                group.create_task(_receive(stream, session))
                group.create_task(session.run())
                while outgoing := await session.next_outgoing():
                    if world.chance(world.weather.lost_replies):
                        raise Unavailable("The stream broke.")
                    jobs = [Job.of(each) for each in outgoing.deliveries]
                    stream.respond(jobs, outgoing.acknowledgements, outgoing.canceled)
        except* Unavailable as errors:
            world.note("the stream ended:", errors.exceptions[0])


async def _receive(stream, session):
    while True:
        results, heartbeats, released = await stream.requests.get()
        session.release(released)
        await session.report(results, heartbeats)
