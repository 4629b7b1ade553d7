"""The `stretto` command in real processes."""

from contextlib import suppress

import psutil

from local_cluster import STRETTO, Process, worker_process
from local_services import free_port

__all__ = ["STRETTO", "Process", "dev_server", "free_port", "have_ended", "worker_process"]


def dev_server(folder, *options):
    """Its `address` stays the same across restarts."""
    port = free_port()
    http = () if "--http-port" in options else ("--http-port", 0)
    server = Process(
        folder / "server.log",
        *("dev", "--data", folder / "data", "--grpc-port", port, *http, *options),
        ready="Stretto is ready",
    )
    server.address = f"127.0.0.1:{port}"
    return server


def have_ended(pids):
    """An orphan may stay a zombie, where the first process reaps nothing."""
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return False
    return True
