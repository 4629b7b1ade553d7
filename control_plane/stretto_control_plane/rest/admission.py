"""Who may call, and in which namespace."""

from starlette.requests import Request

from stretto_access.browsers import refuse_web_pages
from stretto_access.guard import Caller, Guard
from stretto_access.roles import Role
from stretto_control_plane import roles
from stretto_control_plane.rest.table import Refusal, Route
from stretto_serving.admission import authorize

_NOBODY = Caller("", Role.READ)


def admit(guard: Guard, request: Request, route: Route | Refusal) -> Caller:
    if not guard.has_tokens:
        refuse_web_pages(request.headers, linkable=isinstance(route, Refusal) or route.linkable)
    if isinstance(route, Refusal):
        return guard.admit(request.headers.items())
    if (name := f"{route.method} {route.path}") in roles.OPEN_ROUTES:
        return _NOBODY
    caller = guard.admit(request.headers.items())
    authorize(caller, roles.ROUTES, name)
    return caller
