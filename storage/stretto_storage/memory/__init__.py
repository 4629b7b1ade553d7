"""The embedded queues and bus, which live in the server's process."""

from stretto_storage.memory.bus import MemoryBus
from stretto_storage.memory.signals import MemorySignalQueue
from stretto_storage.memory.tasks import MemoryTaskQueues

__all__ = ["MemoryBus", "MemorySignalQueue", "MemoryTaskQueues"]
