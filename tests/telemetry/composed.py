"""The services of deploy/compose as plain processes.

Their commands, variables and files are the real ones, with the containers' paths and addresses
replaced by folders and loopback ports.
"""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from support.commands import ROOT, environment
from support.processes import STRETTO, Process, free_port
from support.tools import tool

DEPLOY = ROOT / "deploy"
SERVERS = ("evaluator", "control-plane", "router")


def make_credentials(folder, *hosts):
    path = f"{Path(STRETTO).parent}:{environment()['PATH']}"
    subprocess.run(
        [DEPLOY / "make-credentials", folder, *hosts], env=environment(PATH=path), check=True
    )
    return folder


class Composed(ExitStack):
    def __init__(self, folder, overrides):
        """`overrides` are variables for every server."""
        super().__init__()
        self._folder, self._overrides = folder, overrides
        self._services = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
        self._ports = {}
        self.credentials = make_credentials(folder / "credentials")
        self.servers = {name: self._server(name) for name in SERVERS}
        self._embedded = self._embedded_server()

    def port(self, service, port):
        return self._ports.setdefault((service, int(port)), free_port())

    def start(self):
        servers = [*self.servers.values(), self._embedded]
        for server in servers:
            self.callback(server.kill)
            server.launch()
        for server in servers:
            server.wait_until_ready()
        self._start_prometheus()

    def client_environment(self, token):
        return {
            "STRETTO_SERVER": f"127.0.0.1:{self.port('router', 7400)}",
            "STRETTO_TLS_CA": str(self.credentials / "clients/ca.crt"),
            # As Kubernetes would give it, with its line break.
            "STRETTO_TOKEN": (self.credentials / f"clients/{token}.token").read_text(),
        }

    def prometheus(self, path, **parameters):
        url = f"http://127.0.0.1:{self.port('prometheus', 9090)}/api/v1/{path}"
        try:
            response = httpx.get(url, params=parameters, trust_env=False, verify=False, timeout=60)
        except httpx.TransportError as error:
            raise AssertionError((self._folder / "prometheus.log").read_text()) from error
        assert response.is_success, response.text
        return response.json()["data"]

    def _server(self, name):
        service, localize = self._services[name], self._mount(name)
        env = {key: localize(value) for key, value in service["environment"].items()}
        ports = {
            "STRETTO_METRICS_PORT": self.port(name, env["STRETTO_METRICS_PORT"]),
            "STRETTO_CONTROL_PLANE__GRPC_PORT": self.port("control-plane", 7400),
            "STRETTO_CONTROL_PLANE__HTTP_PORT": self.port("control-plane", 8080),
            "STRETTO_EVALUATOR__GRPC_PORT": self.port("evaluator", 7401),
        }
        env |= {key: str(port) for key, port in ports.items()} | self._overrides
        command = map(localize, service["command"])
        return Process(self._folder / f"{name}.log", *command, ready="is ready", env=env)

    def _embedded_server(self):
        """It has an indexer, which in a cluster would need Kafka and OpenSearch."""
        options = ("--data", self._folder / "data", "--grpc-port", 0, "--http-port", 0)
        env = {"STRETTO_METRICS_PORT": str(self.port("dev", 9464))}
        return Process(self._folder / "dev.log", "dev", *options, ready="is ready", env=env)

    def _start_prometheus(self):
        localize = self._mount("prometheus")
        file = Path(localize("/config/prometheus.yml"))
        config = yaml.safe_load(file.read_text())
        only_lag = {"source_labels": ["__name__"], "regex": "stretto_indexer_.*", "action": "keep"}
        config["scrape_configs"].append(
            {
                "job_name": "embedded",
                "static_configs": [{"targets": [f"127.0.0.1:{self.port('dev', 9464)}"]}],
                "metric_relabel_configs": [only_lag],
            }
        )
        file.write_text(yaml.safe_dump(config))
        command = [tool("prometheus"), *map(localize, self._services["prometheus"]["command"])]
        command.append(f"--web.listen-address=127.0.0.1:{self.port('prometheus', 9090)}")
        with (self._folder / "prometheus.log").open("w") as log:
            process = self.enter_context(subprocess.Popen(command, stderr=log))
        self.callback(process.kill)

    def _mount(self, name):
        """Writes the service's files, and gives what turns its texts into ours."""
        root = self._folder / name
        mounts = [volume.split(":")[:2] for volume in self._services[name]["volumes"]]
        folders = {top: root / top for top in ("config", "state", "tmp")}
        for folder in folders.values():
            folder.mkdir(parents=True)
        [holder] = [source for source, target in mounts if target == "/credentials"]
        folders["credentials"] = self.credentials / holder.removesuffix("-credentials")

        def localize(text):
            text = re.sub(rf"/({'|'.join(folders)})/", lambda m: f"{folders[m[1]]}/", text)
            text = re.sub(
                r'"([a-z-]+):(\d+)"', lambda m: f'"127.0.0.1:{self.port(*m.groups())}"', text
            )
            text = re.sub(r"(?<=_port = )\d+", lambda m: str(self.port(name, m[0])), text)
            return text.replace("0.0.0.0", "127.0.0.1").replace("interval: 15s", "interval: 500ms")

        for source, target in mounts:
            if source.startswith("."):
                text = (DEPLOY / "compose" / source).read_text()
                Path(localize(target)).write_text(localize(text))
        return localize
