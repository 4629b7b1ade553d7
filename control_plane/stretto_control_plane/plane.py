"""The use cases, put together, and their background work."""

import asyncio
import logging

from stretto_control_plane.commands import Commands
from stretto_control_plane.definitions import Definitions
from stretto_control_plane.dispatch.dispatcher import Dispatcher
from stretto_control_plane.listeners import Listeners
from stretto_control_plane.queries import Queries, RunInspector
from stretto_control_plane.repair import repair
from stretto_evaluator.blueprints import BlueprintCache
from stretto_storage.ports import Backends

logger = logging.getLogger(__name__)


class ControlPlane:
    def __init__(
        self, backends: Backends, blueprints: BlueprintCache, inspector: RunInspector
    ) -> None:
        listeners = Listeners(backends.bus)
        self._backends = backends
        self.definitions = Definitions(backends.catalog)
        self.queries = Queries(backends, blueprints, listeners, inspector)
        self.commands = Commands(backends.signals, listeners, self.definitions, self.queries)
        self.dispatcher = Dispatcher(backends)

    async def run(self) -> None:
        """Until cancelled. New work is served while repair goes on."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.dispatcher.run())
            if mended := await repair(self._backends):
                logger.info("Restored %d queued tasks and timers from the store", mended)
