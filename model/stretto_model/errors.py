"""One family of errors. Each `code` is stable, and survives the trip through gRPC."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct


class Problem(Struct, frozen=True):
    """A fault or a doubt in a definition, and where in the JSON it is."""

    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class StrettoError(Exception):
    code: ClassVar[str] = "INTERNAL"


class InvalidArgument(StrettoError):
    code = "INVALID_ARGUMENT"


class LimitExceeded(InvalidArgument):
    code = "LIMIT_EXCEEDED"


class InvalidDefinition(InvalidArgument):
    code = "INVALID_DEFINITION"

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "The definition cannot run:" + "".join(f"\n  {each}" for each in self.problems)


class NotFound(StrettoError):
    code = "NOT_FOUND"


class AlreadyExists(StrettoError):
    code = "ALREADY_EXISTS"


class WrongState(StrettoError):
    """The run's status does not allow the command."""

    code = "WRONG_STATE"


class NotSupported(StrettoError):
    """Such as something that Conductor has, and Stretto does not."""

    code = "NOT_SUPPORTED"


class Unauthenticated(StrettoError):
    """The server wants a token, and got none, or one that is unknown, revoked or expired."""

    code = "UNAUTHENTICATED"


class PermissionDenied(StrettoError):
    """The token is good, but not for this namespace or this call."""

    code = "PERMISSION_DENIED"


class Exhausted(StrettoError):
    """A limit on concurrency or rate is reached. The same request may succeed later."""

    code = "EXHAUSTED"

    def __init__(self, message: str, retry_seconds: int = 0) -> None:
        """With `retry_seconds`, a server advises the caller to repeat the request after so long."""
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Unavailable(StrettoError):
    """A server or backend did not answer. The request may still take effect; repeat it."""

    code = "UNAVAILABLE"


class StoreRefused(StrettoError):
    """A store cannot be opened safely: it is in use, or its format is not this version's."""

    code = "STORE_REFUSED"


_BY_CODE = {
    kind.code: kind
    for kind in (
        *(InvalidArgument, LimitExceeded, NotFound, AlreadyExists, WrongState),
        *(NotSupported, Exhausted, Unavailable, Unauthenticated, PermissionDenied),
    )
}


def error_from_code(code: str, message: str) -> StrettoError:
    return _BY_CODE.get(code, StrettoError)(message)


def no_such_workflow(namespace: str, name: str, version: int | None) -> NotFound:
    which = repr(name) if version is None else f"version {version} of {name!r}"
    return NotFound(f"The namespace {namespace!r} has no workflow {which}. Register it first.")


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"No workflow has the id {run_id[:100]!r}. Check the id and the namespace.")


def search_too_slow(seconds: int) -> LimitExceeded:
    return LimitExceeded(f"The search took over {seconds} s. Narrow it, for example by startTime.")
