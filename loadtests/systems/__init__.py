"""The systems that can be measured.

To add one, list it here and write its driver module. That module's `started(processes, workload)`
is an async context manager which starts the processes, one of them named `server`, and yields a
`workloads.Driver`. Drivers are named, not imported: each needs an SDK that only its venv has.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache"
PEERS = CACHE / "peers"

WORKER_CONCURRENCY = 200


@dataclass(frozen=True)
class System:
    driver_module: str
    python: Path
    server: Path
    is_peer: bool


SYSTEMS = {
    "stretto": System(
        "systems.stretto_driver",
        python=Path(sys.executable),
        server=Path(sys.executable).with_name("stretto"),
        is_peer=False,
    ),
    "restate": System(
        "systems.restate_driver",
        python=PEERS / "venv/bin/python",
        server=PEERS / "bin/restate-server",
        is_peer=True,
    ),
    "temporal": System(
        "systems.temporal_driver",
        python=PEERS / "venv/bin/python",
        server=PEERS / "bin/temporal",
        is_peer=True,
    ),
}
