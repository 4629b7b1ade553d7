"""The `stretto` command in real processes."""

from local_cluster import STRETTO, Process, worker_process
from local_services import free_port

__all__ = ["STRETTO", "Process", "dev_server", "free_port", "worker_process"]


def dev_server(folder, *options):
    """Its `address` stays the same across restarts."""
    port = free_port()
    server = Process(
        folder / "server.log",
        *("dev", "--data", folder / "data", "--grpc-port", port, "--http-port", 0, *options),
        ready="Stretto is ready",
    )
    server.address = f"127.0.0.1:{port}"
    return server
