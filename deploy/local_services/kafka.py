"""One Kafka node, which is its own controller."""

import struct
import subprocess
from pathlib import Path

from .errors import NotReady, ServiceError, StartFailed
from .java import find_java
from .maven import Artifact
from .network import LOOPBACK, Address, connect
from .server import Server

DEFAULT_PORT = 9092
DEFAULT_CONTROLLER_PORT = 9093
KAFKA = Artifact("org.apache.kafka", "kafka_2.13", "4.1.1")
# Kafka's artifact brings nothing that would print its log.
_LOGGER = Artifact("org.slf4j", "slf4j-simple", "1.7.36")

_CLUSTER_ID = "U3RyZXR0b0xvY2FsS2Fma2"
# ApiVersions, version 0, with no client id.
_PROBE = struct.pack(">ihhih", 10, 18, 0, 1, -1)


def kafka_java() -> Path:
    return find_java((17, 21, 25), needed_by="Kafka 4")


def download() -> list[Path]:
    return [artifact.fetch(kafka_java()) for artifact in (KAFKA, _LOGGER)]


class Kafka(Server):
    def __init__(
        self, folder: Path, port: int = DEFAULT_PORT, controller_port: int = DEFAULT_CONTROLLER_PORT
    ) -> None:
        super().__init__("kafka", folder, Address(LOOPBACK, port))
        if port == controller_port:
            raise ServiceError(f"Kafka's client and controller ports are both {port}. Move one.")
        self._controller = Address(LOOPBACK, controller_port)

    def prepare(self) -> list[str]:
        settings = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a kill, a node may not register again until its old session has ended.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
            # With no replica, a message is safe only on disk.
            "log.flush.interval.messages": 1,
        }
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "server.properties").write_text(lines)
        java = [str(kafka_java()), "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        java += ["-cp", ":".join(f"{jars}/*" for jars in download())]
        if not (self.folder / "data/meta.properties").exists():
            format = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID]
            done = subprocess.run(
                [*java, *format, "-c", "server.properties"], cwd=self.folder, capture_output=True
            )
            if done.returncode:
                said = (done.stdout + done.stderr).decode(errors="replace")
                raise StartFailed(f"Kafka could not format {self.folder}/data:\n{said[-2000:]}")
        return [*java, "kafka.Kafka", "server.properties"]

    def probe(self) -> None:
        # A broker answers only once its controller has admitted it.
        with connect(self.address, None) as connection:
            connection.sendall(_PROBE)
            if not connection.recv(4):
                raise NotReady("The connection was closed")

    def _listeners(self) -> list[Address]:
        return [self.address, self._controller]
