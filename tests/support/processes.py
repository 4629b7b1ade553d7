"""The `stretto` command in real processes."""

import socket
import subprocess
import sys
import time
from pathlib import Path

STRETTO = str(Path(sys.executable).with_name("stretto"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    """A long-lived command. It can be killed and started again, and logs to one file."""

    def __init__(self, log, *arguments, ready, env=None):
        self.log = Path(log)
        self._command = [STRETTO, *map(str, arguments)]
        self._ready = ready
        self._env = env
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            offset = log.tell()
            self.popen = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env
            )
        deadline = time.monotonic() + 60
        while self._ready.encode() not in self.log.read_bytes()[offset:]:
            assert self.popen.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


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


def worker_process(log, file, address, *options):
    return Process(log, "worker", file, "--server", address, *options, ready="Serving")
