"""The simulated machines: backends, the processes around them, and calls to a control plane."""

import asyncio
from collections import defaultdict
from itertools import count

from simulation import engine
from simulation.catalog import SimulatedCatalog
from simulation.cells import SimulatedCells
from simulation.changes import SimulatedPublisher
from simulation.ledger import Ledger
from simulation.loop import current_process
from simulation.people import People
from simulation.plans import Playbook
from simulation.redis_link import Link
from simulation.redis_server import SimulatedRedis
from simulation.scripts import SimulatedSandbox
from simulation.sizes import USUAL_SETTINGS
from stretto_model import payloads
from stretto_model.errors import Unavailable
from stretto_storage.cassandra.shard_map import ShardMap
from stretto_storage.ports import DefinitionKind

_CALL_SECONDS = 3


class Role:
    """A job that one process after another does. `build` gives something that can `run()`."""

    def __init__(self, world, name, build):
        self.name = name
        self.process = None
        self.program = None
        self.programs = []
        self._world = world
        self._build = build
        self._lives = count(1)
        self.start()

    def start(self):
        if self.process is None or self.process.dead:
            self.program = None
            self.process = self._world.loop.process(f"{self.name}.{next(self._lives)}")
            self.process.spawn(self._world.guard(self._run))

    async def _run(self):
        self.program = self._build()
        self.programs.append(self.program)
        await self.program.run()
        self.process.kill()
        self._world.loop.after(self._world.random.uniform(0.05, 2), self.start)


class Cluster:
    def __init__(self, world, settings=USUAL_SETTINGS, *, twins=False):
        """`twins` are two processes that each have an evaluator and a control plane."""
        random = world.random
        self.world, self.settings = world, settings
        self.shard_map = ShardMap(0, random.choice([1, 1, 2, 3, 4]))
        self.cells = SimulatedCells(world)
        self.redis = SimulatedRedis(world, self.shard_map.shards)
        self.catalog = SimulatedCatalog(world)
        self.sandbox = SimulatedSandbox(world)
        self.ledger = Ledger(world, self.cells, self.shard_map)
        self.ledger.on_step.append(People(self).on_step)
        self.redis.on_finished.append(self.ledger.on_finished)
        engine.witness_steps(world, self.ledger)
        self.publisher = SimulatedPublisher(world, self.ledger.history)
        self.playbooks = defaultdict(Playbook)
        # Runs that others started and did not wait for.
        self.errands = {}
        # A control plane in an evaluator's process reads that one's shards directly.
        together = twins or world.chance(0.3)
        evaluators = 2 if twins else random.randint(1, 3)
        self.evaluators = self._roles("evaluator", evaluators, evaluates=True, serves=together)
        self.planes = self.evaluators
        if not together:
            self.planes = self._roles("plane", random.randint(1, 2), evaluates=False, serves=True)
        self.workers = []

    @property
    def roles(self):
        return [*dict.fromkeys([*self.evaluators, *self.planes, *self.workers])]

    def total(self, count):
        """Over all evaluators that have ever run."""
        return sum(count(each.evaluator) for role in self.evaluators for each in role.programs)

    async def until_all_are_up(self):
        while any(role.process.stopped for role in self.roles):  # noqa: ASYNC110 (virtual time)
            await asyncio.sleep(1)

    async def open_call(self, handler):
        """Starts `handler(plane)` in a control plane. Gives its task, and a future for its end."""
        world = self.world
        await asyncio.sleep(world.latency())
        role = world.random.choice(self.planes)
        server, program, caller = role.process, role.program, current_process()
        if server.dead or program is None:
            raise Unavailable("The connection was refused.")

        async def handle():
            return await handler(program.plane)

        job, ended = server.spawn(handle()), world.loop.create_future()

        def end(_=None):
            job.cancel()
            if not ended.done():
                ended.set_result(None)

        job.add_done_callback(end)
        for process in filter(None, (server, caller)):
            process.on_death.append(end)
        return job, ended

    async def call(self, handler, seconds=_CALL_SECONDS):
        """Repeats the request until an answer comes back, as the SDK does."""
        world = self.world
        while True:
            try:
                job, ended = await self.open_call(handler)
                await asyncio.wait([ended], timeout=seconds)
                if job.done() and not world.chance(world.weather.lost_replies):
                    await asyncio.sleep(world.latency())
                    return job.result()
                # Reading a large run's outputs may need longer.
                seconds *= 1 if job.done() else 1.5
                job.cancel()
            except Unavailable as error:
                world.note("unavailable:", error)
            await asyncio.sleep(world.random.uniform(0.05, 0.5))

    async def register(self, namespace, definition, kind=DefinitionKind.WORKFLOWS):
        arguments = (namespace, kind, payloads.encode(definition))
        await self.call(lambda plane: plane.definitions.register(*arguments, overwrite=False))

    def _roles(self, name, how_many, **parts):
        def build():
            return engine.Server(self, Link(self.world, self.redis, current_process()), **parts)

        return [Role(self.world, f"{name}{number}", build) for number in range(how_many)]
