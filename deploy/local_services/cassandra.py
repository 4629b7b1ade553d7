"""One Cassandra node."""

import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import cassandra_config, cql
from .errors import NotReady, ServiceError
from .folders import download_cache, write_private
from .java import find_java
from .maven import Artifact
from .network import Address, Tls, connect
from .server import Server

DEFAULT_PORT = 9042
DEFAULT_INTERNODE_PORT = 7000
CASSANDRA = Artifact("org.apache.cassandra", "cassandra-all", "5.0.9")
_BUILT_IN_LOGIN = ("cassandra", "cassandra")


def cassandra_java() -> Path:
    return find_java((17, 11), needed_by="Cassandra 5.0")


def download() -> None:
    CASSANDRA.fetch(cassandra_java())


def portable_environment() -> dict[str, str]:
    """Downloads Cassandra now, and gives what a process with another home needs to run it."""
    download()
    java_home = cassandra_java().parents[1]
    return {"JAVA_HOME": str(java_home), "XDG_CACHE_HOME": str(download_cache().parent)}


class CassandraNode(Server):
    """A node on 127.0.0.`number`, alone unless `CassandraRing` made it.

    With `password`, clients must log in, and `user` is a superuser with that password.
    With `tls`, clients must use TLS. `settings` and `jvm_options` override the defaults.
    """

    datacenter = "datacenter1"
    user = "stretto"

    def __init__(
        self,
        folder: Path,
        port: int = DEFAULT_PORT,
        internode_port: int = DEFAULT_INTERNODE_PORT,
        *,
        password: str | None = None,
        tls: Tls | None = None,
        settings: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
        number: int = 1,
        ring_size: int = 1,
    ) -> None:
        super().__init__(f"cassandra-{number}", folder, Address(_host(number), port))
        if port == internode_port:
            raise ServiceError(f"Cassandra's client and internode ports are both {port}. Move one.")
        self.internode_address = Address(self.address.host, internode_port)
        self.password = password
        self.tls = tls
        self._overrides = dict(settings or {})
        self._jvm_options = tuple(jvm_options)
        self._number = number
        self._ring_size = ring_size

    def probe_ring(self) -> None:
        """Raise unless this node gets an answer from all three nodes of its ring."""
        with self._logged_in(self.user, self.password or "") as connection:
            # This built-in keyspace has three replicas.
            cql.execute(
                connection,
                "SELECT * FROM system_distributed.view_build_status "
                "WHERE keyspace_name = 'none' AND view_name = 'none'",
                cql.Consistency.ALL,
            )

    def _listeners(self) -> list[Address]:
        return [self.address, self.internode_address]

    def prepare(self) -> list[str]:
        java = cassandra_java()
        jars = CASSANDRA.fetch(java)
        config, logback = self.folder / "cassandra.yaml", self.folder / "logback.xml"
        # A JSON value is also a YAML value.
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in self._settings().items()]
        write_private(config, "".join(lines))
        logback.write_text(cassandra_config.LOGBACK)
        triggers = self.folder / "triggers"
        triggers.mkdir(exist_ok=True)
        return [
            str(java),
            *cassandra_config.JVM_OPTIONS,
            *self._jvm_options,
            f"-javaagent:{next(jars.glob('jamm-*.jar'))}",
            f"-Dcassandra.config={config.as_uri()}",
            f"-Dcassandra.storagedir={self.folder / 'data'}",
            f"-Dcassandra.logdir={self.folder}",
            f"-Dcassandra.triggers_dir={triggers}",
            f"-Dlogback.configurationFile={logback}",
            f"--class-path={jars / '*'}",
            "org.apache.cassandra.service.CassandraDaemon",
        ]

    def _settings(self) -> dict[str, object]:
        internode_port = self.internode_address.port
        seeds = ",".join(f"{_host(n + 1)}:{internode_port}" for n in range(self._ring_size))
        settings = {
            **cassandra_config.SETTINGS,
            "listen_address": self.address.host,
            "rpc_address": self.address.host,
            "native_transport_port": self.address.port,
            "storage_port": internode_port,
            "initial_token": str(2**64 * self._number // self._ring_size - 2**63 - 1),
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": [{"seeds": seeds}],
                }
            ],
        }
        if self.password is not None:
            settings["authenticator"] = "PasswordAuthenticator"
        if self.tls:
            settings["client_encryption_options"] = self._encryption(self.tls)
        return settings | self._overrides

    def _encryption(self, tls: Tls) -> dict[str, object]:
        tls.probe_context()
        key = tls.key.read_text()
        if "BEGIN PRIVATE KEY" not in key:
            raise ServiceError(
                f"Cassandra reads only PKCS#8 keys, and {tls.key} is not one. "
                "Convert it with: openssl pkcs8 -topk8 -nocrypt"
            )
        # Cassandra wants the key and its certificate in one file.
        keystore = self.folder / "keystore.pem"
        write_private(keystore, f"{key}\n{tls.certificate.read_text()}")
        return {
            "enabled": True,
            "optional": False,
            "ssl_context_factory": {
                "class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"
            },
            "keystore": str(keystore),
            "truststore": str((tls.client_ca or tls.certificate).resolve()),
            "require_client_auth": tls.client_ca is not None,
        }

    def probe(self) -> None:
        with self._logged_in(self.user, self.password or "") as connection:
            cql.execute(connection, "SELECT release_version FROM system.local")

    def _settle(self) -> None:
        try:
            self.probe()
        except NotReady:
            if self.password is None:
                raise
            self._set_password(self.password)
            self.probe()

    def _set_password(self, password: str) -> None:
        quoted = password.replace("'", "''")
        role = f"{self.user} WITH LOGIN = true AND SUPERUSER = true"
        with self._logged_in(*_BUILT_IN_LOGIN) as connection:
            cql.execute(connection, f"CREATE ROLE IF NOT EXISTS {role}")
            cql.execute(connection, f"ALTER ROLE {self.user} WITH PASSWORD = '{quoted}'")

    @contextmanager
    def _logged_in(self, user: str, password: str) -> Iterator[socket.socket]:
        with connect(self.address, self.tls) as connection:
            cql.log_in(connection, user, password)
            yield connection


def _host(number: int) -> str:
    return f"127.0.0.{number}"
