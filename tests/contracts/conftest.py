from types import SimpleNamespace

import pytest

from stretto_model.clock import now_ms
from stretto_model.keys import RunKey, new_id
from stretto_storage.memory import MemoryBus, MemorySignalQueue, MemoryTaskQueues

GRACE_MS = 500


@pytest.fixture
def run(namespace):
    return RunKey(namespace, new_id(now_ms()))


@pytest.fixture
def other_run(namespace):
    return RunKey(namespace, new_id(now_ms()))


@pytest.fixture(params=["memory"])
async def adapters(request):
    """The signal queue, the task queues and the bus of one backend."""
    yield SimpleNamespace(
        signals=MemorySignalQueue(), tasks=MemoryTaskQueues(GRACE_MS), bus=MemoryBus()
    )
