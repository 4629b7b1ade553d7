"""Keeps web pages from driving a server that has no tokens."""

from collections.abc import Mapping

from stretto_access.errors import BadRequest, Forbidden
from stretto_access.listening import is_loopback


def refuse_web_pages(headers: Mapping[str, str], *, linkable: bool) -> None:
    """`linkable` is for a page that another site may link to, as asking for it changes nothing."""
    host = headers.get("host", "")
    name, _, port = host.rpartition(":")
    # Another Host is a web page that has pointed its own name at this machine.
    if not is_loopback(name if port.isdigit() else host):
        raise BadRequest("Without tokens, this server answers only to localhost and its addresses.")
    # An image or a link sends no Origin, and a poll is a GET that takes tasks.
    if not linkable and (
        headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
        or headers.get("sec-fetch-site") not in (None, "none", "same-origin")
    ):
        raise Forbidden(
            "A web page of another origin may not call this server. Call it from a program."
        )
