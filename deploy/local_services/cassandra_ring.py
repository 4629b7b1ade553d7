"""Cassandra nodes that start together and know each other."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from .cassandra import DEFAULT_INTERNODE_PORT, DEFAULT_PORT, CassandraNode
from .errors import ServiceError
from .server import START_TIMEOUT_SECONDS, starting

RING_SIZES = (1, 3)


class CassandraRing:
    """One node, or three on 127.0.0.1-3 that use the same ports."""

    def __init__(
        self,
        folder: Path,
        port: int = DEFAULT_PORT,
        internode_port: int = DEFAULT_INTERNODE_PORT,
        *,
        size: int = 3,
        settings: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
    ) -> None:
        if size not in RING_SIZES:
            raise ServiceError(f"A local ring has 1 or 3 nodes, not {size}.")
        self.nodes = [
            CassandraNode(
                folder / f"node-{number}",
                port,
                internode_port,
                settings=settings,
                jvm_options=jvm_options,
                number=number,
                ring_size=size,
            )
            for number in range(1, size + 1)
        ]

    def start(self, timeout: float = START_TIMEOUT_SECONDS) -> None:
        """Start the nodes that are down and wait until every node reaches all the others."""
        with starting(self.nodes, timeout) as deadline:
            if len(self.nodes) > 1:
                for node in self.nodes:
                    node.wait_until(node.probe_ring, deadline)

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
