"""The systems that can be measured.

To add one, list it here and write its driver module. That module's `started(processes, workload)`
is an async context manager which starts the processes and yields a `workloads.Driver`. Drivers are
named, not imported: each needs an SDK that only its venv has.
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
    # The process whose peak memory is judged.
    judged_process: str = "server"
    # Seconds of the chain workload before the clock starts.
    warm_up_seconds: int = 0
    needs_services: bool = False


SYSTEMS = {
    "stretto": System(
        "systems.stretto_driver",
        python=Path(sys.executable),
        server=Path(sys.executable).with_name("stretto"),
        is_peer=False,
    ),
    "stretto-unindexed": System(
        "systems.stretto_unindexed_driver",
        python=Path(sys.executable),
        server=Path(sys.executable).with_name("stretto"),
        is_peer=False,
    ),
    "stretto-routed": System(
        "systems.stretto_routed_driver",
        python=Path(sys.executable),
        server=Path(sys.executable).with_name("stretto"),
        is_peer=False,
    ),
    "stretto-cluster": System(
        "systems.stretto_cluster_driver",
        python=Path(sys.executable),
        server=Path(sys.executable).with_name("stretto"),
        is_peer=False,
        judged_process="evaluator",
        # Only Cassandra compiles as it runs.
        warm_up_seconds=15,
        needs_services=True,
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
