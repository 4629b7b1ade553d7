"""What the settings of network backends share."""

import ssl
from typing import Annotated

from msgspec import Meta, Struct

from stretto_model.errors import InvalidArgument

# HOST:PORT, with an IPv6 host in brackets.
Address = Annotated[str, Meta(pattern=r"^(\[[0-9A-Fa-f:.]+\]|[^\s:/\[\]]+):[0-9]{1,5}$")]


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def check_ports(*addresses: str) -> None:
    for address in addresses:
        if not 0 < split_address(address)[1] < 65_536:
            raise ValueError(f"The port of {address} must be from 1 to 65535")


class ClientTls(Struct, frozen=True, forbid_unknown_fields=True):
    """The server's certificate and name are always checked."""

    # The system's authorities when absent.
    ca_file: str | None = None
    # For a server that asks who connects.
    certificate_file: str | None = None
    key_file: str | None = None

    def context(self) -> ssl.SSLContext:
        if self.key_file and not self.certificate_file:
            raise InvalidArgument("tls.key_file needs tls.certificate_file.")
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.certificate_file:
                context.load_cert_chain(self.certificate_file, self.key_file)
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.certificate_file, self.key_file)))
            raise InvalidArgument(f"The TLS files {files} cannot be used: {error}") from error
        return context
