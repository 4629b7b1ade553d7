"""The use cases, put together, and their background work."""

import asyncio

from stretto_control_plane.commands import Commands
from stretto_control_plane.definitions import Definitions
from stretto_control_plane.dispatch.dispatcher import Dispatcher
from stretto_control_plane.evaluators import Evaluators
from stretto_control_plane.listeners import Listeners
from stretto_control_plane.queries import Queries
from stretto_control_plane.repair import Repair
from stretto_evaluator.blueprints import BlueprintCache
from stretto_storage.ports import Backends


class ControlPlane:
    def __init__(
        self, backends: Backends, blueprints: BlueprintCache, evaluators: Evaluators, repair: Repair
    ) -> None:
        self._listeners = listeners = Listeners(backends.bus, backends.problem)
        self.problem = backends.problem
        self.repair = repair
        self.definitions = Definitions(backends.catalog)
        self.queries = Queries(backends, blueprints, listeners, evaluators)
        self.commands = Commands(backends.signals, listeners, self.definitions, self.queries)
        self.dispatcher = Dispatcher(backends)

    async def run(self) -> None:
        """Until cancelled. New work is served while repair goes on."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.dispatcher.run())
            group.create_task(self._listeners.run())
            group.create_task(self.repair.run())
