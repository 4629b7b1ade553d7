"""What the router must know of a call without reading its messages."""

import pkgutil
import re
from importlib import import_module

from google.protobuf.descriptor import MethodDescriptor
from msgspec import Struct

from stretto_proto import v1


class Kind(Struct, frozen=True):
    # Counts against starts_per_second.
    starts: bool = False
    # Could leave a workflow open where none was. Whatever is not known counts as such.
    may_open: bool = True
    streams: bool = False
    # Each of its messages holds starts.
    carries_starts: bool = False


_START, _CHANGE, _HARMLESS = Kind(starts=True), Kind(), Kind(may_open=False)
_UNKNOWN_RPC = Kind(streams=True)
_REST_START = re.compile(r"(/start|/api/workflow(/execute/.*|/(?!test/?$)[^/]*)?)/?", re.DOTALL)


def described_rpcs() -> dict[str, MethodDescriptor]:
    """Every method of the API, by the path that calls it."""
    names = [each.name for each in pkgutil.iter_modules(v1.__path__) if each.name.endswith("_pb2")]
    files = [import_module(f"{v1.__name__}.{name}").DESCRIPTOR for name in names]
    return {
        f"/{service.full_name}/{method.name}": method
        for file in files
        for service in file.services_by_name.values()
        for method in service.methods
    }


def _kind(method: MethodDescriptor) -> Kind:
    looks = method.name.startswith(("Get", "List", "Search", "Watch"))
    cannot_open = ("DefinitionService", "NamespaceService", "TaskService")
    return Kind(
        starts=method.name in ("StartWorkflow", "ExecuteWorkflow"),
        may_open=not looks and method.containing_service.name not in cannot_open,
        streams=method.client_streaming or method.server_streaming,
        carries_starts=method.name == "StreamStarts",
    )


_RPCS = {path: _kind(method) for path, method in described_rpcs().items()}


def kind_of_rpc(method: str) -> Kind:
    """A two-way stream can carry a call of any shape, so a newer cluster's methods pass too."""
    return _RPCS.get(method, _UNKNOWN_RPC)


def kind_of_request(method: str, raw_path: str) -> Kind:
    if method == "GET" or raw_path.startswith("/api/tasks"):
        return _HARMLESS
    return _START if method == "POST" and _REST_START.fullmatch(raw_path) else _CHANGE
