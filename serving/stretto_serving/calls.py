"""What every call shares: its namespace, and errors as rich statuses."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, NoReturn, TypeVar

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from stretto_access.errors import Denial
from stretto_access.open_calls import OpenCall
from stretto_access.read_budget import (
    ReadBudget,
    Reader,
    current_reader,
    no_room,
    release_after_task,
)
from stretto_access.roles import Role
from stretto_model import errors
from stretto_serving.admission import admitted

logger = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
S = TypeVar("S")
Request = TypeVar("Request")
Response = TypeVar("Response")

_CODES = {
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.WrongState: grpc.StatusCode.FAILED_PRECONDITION,
    errors.NotSupported: grpc.StatusCode.UNIMPLEMENTED,
    errors.Exhausted: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
}
# By default, clients drop a response whose trailers pass 8 KiB.
_MESSAGE_BYTES = 600
_PROBLEMS_BYTES = 4_200
_READS = ("Get", "List", "Search", "Execute", "DryRun")

# gRPC cannot take back a message that it has begun to send, so its stalled readers keep their
# share. They have a budget apart from HTTP's, whose readers therefore never wait for them.
read_budget = ReadBudget()


def rpc(
    method: Callable[[S, Request, str, Context], Awaitable[Response]],
) -> Callable[[S, Any, Any], Any]:
    """Passes the namespace as well, and turns errors into statuses.

    The result is untyped, as the generated stubs do not know that a stream may use `context.write`.
    """

    answer = _budgeted(method) if method.__name__.startswith(_READS) else method

    @wraps(method)
    async def handle(self: S, request: Request, context: Context) -> Response:
        try:
            guard, caller = admitted.get()
            with OpenCall(guard.calls_of(caller), namespace=caller.namespace):
                try:
                    return await answer(self, request, caller.namespace, context)
                finally:
                    # From Python 3.13, a task group that fails as it is canceled leaves the
                    # cancellation pending. gRPC logs a traceback unless it is raised in the call.
                    if (task := asyncio.current_task()) and task.cancelling():
                        await asyncio.sleep(0)
        except Exception as error:
            await _abort(context, error)

    return handle


def _budgeted(
    method: Callable[[S, Request, str, Context], Awaitable[Any]],
) -> Callable[[S, Request, str, Context], Awaitable[Any]]:
    patient = method.__name__.startswith("Execute")

    async def answer(self: S, request: Request, namespace: str, context: Context) -> Any:
        current_reader.set(reader := Reader(read_budget, namespace, patient=patient))
        try:
            response = await method(self, request, namespace, context)
            if not (patient or reader.is_counted or reader.try_keep(response.ByteSize())):
                # The refusal's traceback would keep it until a full garbage collection.
                del response
                raise no_room()
            return response
        finally:
            if reader.is_counted:
                release_after_task(reader)

    return answer


async def write(context: Context, message: object) -> None:
    """Lets a write end before a cancellation does, since no status can be sent until it has."""
    writing = asyncio.ensure_future(context.write(message))
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        await asyncio.gather(writing, return_exceptions=True)
        raise


def require(role: Role) -> None:
    """Requires a role of the caller, where a message can ask for more than its method's role
    allows.
    """
    _, caller = admitted.get()
    caller.require(role)


def may(role: Role) -> bool:
    _, caller = admitted.get()
    return caller.role.allows(role)


async def _abort(context: Context, error: BaseException) -> NoReturn:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Denial):
        await error.abort(context)
    if isinstance(error, grpc.aio.BaseError):
        # The caller has gone, and reading or writing its stream failed.
        await context.abort(grpc.StatusCode.CANCELLED)
    if not isinstance(error, errors.StrettoError):
        logger.error("A call failed", exc_info=error)
        error = errors.StrettoError("The server failed. Its log has the cause.")
    code = next(
        (c for kind, c in _CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL
    )
    message = str(error).encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.code, domain="stretto"))
    if isinstance(error, errors.InvalidDefinition):
        status.details.add().Pack(_bad_request(error.problems))
    elif isinstance(error, errors.Exhausted) and error.retry_seconds:
        retry = error_details_pb2.RetryInfo(retry_delay={"seconds": error.retry_seconds})
        status.details.add().Pack(retry)
    rich = rpc_status.to_status(status)
    await context.abort(rich.code, rich.details, rich.trailing_metadata)


def _bad_request(problems: list[errors.Problem]) -> error_details_pb2.BadRequest:
    request = error_details_pb2.BadRequest()
    for problem in problems:
        request.field_violations.add(field=problem.place, description=problem.message)
        if request.ByteSize() > _PROBLEMS_BYTES:
            del request.field_violations[-1]
            request.field_violations.add(description="And more, which `stretto register` lists.")
            break
    return request
