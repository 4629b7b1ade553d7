"""Who may call, and in which namespace."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from stretto_model.errors import InvalidArgument
from stretto_model.keys import DEFAULT_NAMESPACE, NAMESPACE_HEADER, check_namespace


def admit(request: Request, *, linkable: bool) -> str:
    """Gives the caller's namespace."""
    if not linkable and _is_from_another_site(request):
        raise HTTPException(
            403, "A web page of another origin may not call this server. Call it from a program."
        )
    named = request.headers.getlist(NAMESPACE_HEADER)
    if len(named) > 1:
        raise InvalidArgument(f"Send {NAMESPACE_HEADER} once.")
    return check_namespace(named[0]) if named else DEFAULT_NAMESPACE


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    own = f"{request.scope['scheme']}://{headers.get('host')}"
    # An image or a link sends no Origin, and a poll is a GET that takes tasks.
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", own) != own or site not in ("none", "same-origin")
