"""Where servers listen."""

from stretto_model.errors import InvalidArgument

# There are no tokens, so nothing off this machine may connect.
LOOPBACK = "127.0.0.1"


def port_taken(protocol: str, port: int) -> InvalidArgument:
    return InvalidArgument(
        f"Cannot listen for {protocol} on {LOOPBACK}:{port}. Stop the program that has that port, "
        "or choose another."
    )
