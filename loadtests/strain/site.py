"""What a load test runs against: servers with their default settings, and no-op workers."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from local_cluster import LocalCluster, Process, Settings, backend_settings, migrate, worker_process
from local_services import CassandraNode, Postgres, Redis, free_port
from local_services.folders import write_private
from processes import LOOPBACK, ROOT
from strain.tenants import FLOODING, FLOODING_STARTS_PER_SECOND
from stretto import BlockingClient
from systems import WORKER_CONCURRENCY
from systems.stretto_driver import FAN_OUT_DEFINITION, WORKER_FILE, sequence_definition
from workloads import CHAIN_LENGTH

SET_UPS = ("embedded", "postgres", "cluster")

_TABLE = """
router = {{ grpc_port = {port}, http_port = 0 }}
clusters.only.control_planes = [{{ grpc = "{grpc}", http = "{http}" }}]
namespaces.default.cluster = "only"
namespaces.{flooding} = {{ cluster = "only", starts_per_second = {quota} }}
"""
_MIB = 1024 * 1024


class Site:
    """Clients call `address`. Leaving `stack` ends every process."""

    def __init__(self, folder: Path, stack: ExitStack, store: Settings | Postgres | None) -> None:
        """`store` is a cluster's backends or a database, already running. None is `stretto dev`."""
        self.folder = folder
        self._postgres = store if isinstance(store, Postgres) else None
        cluster = None if self._postgres else store
        self.redis: Redis | None = None
        self.cassandra: CassandraNode | None = None
        # A cluster's configuration file.
        self.config: Path | None = None
        self._stack = stack
        self._router: Process | None = None
        self._workers: dict[str, Process] = {}
        if cluster:
            local = LocalCluster(folder, cluster)
            migrate(local.config)
            self.config = local.config
            self._engine, plane = local.servers, local.control_planes[0]
            self.address, self._http_address = plane.address, plane.http_address
        else:
            grpc, http = free_port(), free_port()
            command = (
                ("server", "--store", store.url()) if store else ("dev", "--data", folder / "data")
            )
            ports = ("--grpc-port", grpc, "--http-port", http)
            self._engine = [Process(folder / "server.log", *command, *ports, ready="is ready")]
            self.address, self._http_address = f"{LOOPBACK}:{grpc}", f"{LOOPBACK}:{http}"
        for server in self._engine:
            stack.callback(server.kill)
        self.start_engine()
        if cluster:
            self.route()

    def route(self) -> None:
        """Puts a router before the engine, with a second namespace that has a quota."""
        if self._router:
            return
        port, table = free_port(), self.folder / "router.toml"
        self._table_with = partial(
            _TABLE.format, port=port, grpc=self.address, http=self._http_address, flooding=FLOODING
        )
        self.set_quota(FLOODING_STARTS_PER_SECOND)
        router = Process(self.folder / "router.log", "router", "--config", table, ready="is ready")
        self._router = self._stack.enter_context(router)
        self.address = f"{LOOPBACK}:{port}"

    def set_quota(self, starts_per_second: int) -> None:
        """The router takes it up within a second."""
        write_private(self.folder / "router.toml", self._table_with(quota=starts_per_second))

    def serve(self, namespace: str = "default") -> None:
        """Gives the namespace the benchmark's workflows, and a worker for them."""
        if namespace in self._workers:
            return
        with BlockingClient(self.address, namespace=namespace) as client:
            for definition in (sequence_definition(CHAIN_LENGTH), FAN_OUT_DEFINITION):
                client.register(definition, overwrite=True)
        worker = worker_process(
            self.folder / f"worker-{namespace}.log",
            WORKER_FILE,
            self.address,
            *("--namespace", namespace, "--concurrency", WORKER_CONCURRENCY),
            env={"PYTHONPATH": str(ROOT / "loadtests")},
        )
        self._workers[namespace] = self._stack.enter_context(worker)

    def kill_engine(self) -> None:
        """With SIGKILL. Like the embedded server's, a cluster's queues are lost."""
        for server in self._engine:
            server.kill()
        if self.redis:
            self.redis.kill()
            self.redis.start()

    def start_engine(self) -> None:
        for server in self._engine:
            server.launch()
        for server in self._engine:
            server.wait_until_ready()

    def stopped(self) -> list[str]:
        """A complaint about each process that has exited."""
        return [
            f"The {each.name} has stopped. It said: {each.output()[-2000:]}"
            for each in (*self._servers(), *self._workers.values())
            if not each.running
        ]

    def memory_mib(self) -> dict[str, int]:
        return self._read(lambda process: process.memory_info().rss // _MIB)

    def cpu_seconds(self) -> dict[str, float]:
        return self._read(lambda process: sum(process.cpu_times()[:2]))

    def idle_cpu_percent(self, seconds: float) -> dict[str, float]:
        """Of one core."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return {
            name: round(100 * (used - before.get(name, 0)) / seconds, 1)
            for name, used in self.cpu_seconds().items()
        }

    def _servers(self) -> list[Process]:
        return [*self._engine, *filter(None, [self._router])]

    def _read(self, measure):
        pids = {each.name: each.popen.pid for each in self._servers() if each.running}
        backends = {"cassandra": self.cassandra, "redis": self.redis, "postgres": self._postgres}
        for name, backend in backends.items():
            if backend:
                pids[name] = backend.pid
        figures = {}
        for name, pid in pids.items():
            process = psutil.Process(pid)
            figures[name] = measure(process)
            for child in process.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    part = "indexer" if "indexer" in " ".join(child.cmdline()) else name
                    figures[part] = figures.get(part, 0) + measure(child)
        return figures


@contextmanager
def started(folder: Path, on: str = "embedded") -> Iterator[Site]:
    """`on` is one of SET_UPS."""
    with ExitStack() as stack:
        if on == "embedded":
            yield Site(folder, stack, None)
            return
        if on == "postgres":
            postgres = Postgres(folder / "postgres", free_port())
            stack.callback(postgres.erase)
            postgres.start()
            yield Site(folder, stack, postgres)
            return
        cassandra = CassandraNode(folder / "cassandra", free_port(), free_port())
        redis = Redis(folder / "redis", free_port())
        for backend in (cassandra, redis):
            stack.callback(backend.kill)
            backend.start()
        site = Site(folder, stack, backend_settings([cassandra], redis))
        site.cassandra, site.redis = cassandra, redis
        yield site
