"""One server on a folder of SQLite files, and the faults that it must survive."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from local_cluster import Process, SingleServer
from resilience import faults
from resilience.faults import Blow, Fault
from resilience.rig import streaming_worker
from script import say

_WORKERS = 4


class Solo:
    """To the storm it is a cluster of one control plane."""

    evaluators = ()
    # Only a cluster's configuration can be given to `stretto repair`.
    config = None

    def __init__(self, server: SingleServer) -> None:
        self.servers = self.control_planes = [server]


@dataclass(frozen=True)
class SoloRig:
    folder: Path
    cluster: Solo
    workers: list[Process]


@contextmanager
def started(folder: Path) -> Iterator[SoloRig]:
    options = (str(folder / "data"), "--worker-grace", faults.GRACE_SECONDS)
    server = SingleServer(folder / "server.log", *options)
    workers = [streaming_worker(folder, each + 1, server.address) for each in range(_WORKERS)]
    say("Starting the server and its workers")
    with ExitStack() as stack:
        for process in (server, *workers):
            stack.enter_context(process)
        yield SoloRig(folder, Solo(server), workers)


async def _kill_twice(blow: Blow) -> None:
    """The second kill falls while the server fills its queues again and its workers return."""
    await faults.kill(blow)
    await asyncio.sleep(blow.chance.uniform(0, 0.3))
    await faults.kill(blow)


FAULTS = (
    Fault("kill", "server", faults.kill),
    Fault("kill twice", "server", _kill_twice),
    Fault("terminate", "server", faults.terminate),
    Fault("freeze", "server", faults.freeze_past_grace),
    *(fault for fault in faults.FAULTS if fault.target == "worker"),
)
