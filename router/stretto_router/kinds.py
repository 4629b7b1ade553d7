"""What the router must know of a call without reading its messages."""

import re

from msgspec import Struct

from stretto_proto.v1 import definitions_pb2, namespaces_pb2, tasks_pb2, workflows_pb2


class Kind(Struct, frozen=True):
    # Counts against starts_per_second.
    starts: bool = False
    # Could leave a workflow open where none was. Whatever is not known counts as such.
    may_open: bool = True
    streams: bool = False


_START, _CHANGE, _HARMLESS = Kind(starts=True), Kind(), Kind(may_open=False)
_UNKNOWN_RPC = Kind(streams=True)
_REST_START = re.compile(r"/api/workflow(/execute/.*|/(?!test/?$)[^/]*)?/?", re.DOTALL)


def _known_rpcs() -> dict[str, Kind]:
    kinds = {}
    for file in (definitions_pb2, namespaces_pb2, tasks_pb2, workflows_pb2):
        for service in file.DESCRIPTOR.services_by_name.values():
            for method in service.methods:
                looks = method.name.startswith(("Get", "List", "Watch"))
                kinds[f"/{service.full_name}/{method.name}"] = Kind(
                    starts=method.name in ("StartWorkflow", "ExecuteWorkflow"),
                    may_open=file is workflows_pb2 and not looks,
                    streams=method.client_streaming or method.server_streaming,
                )
    return kinds


_RPCS = _known_rpcs()


def kind_of_rpc(method: str) -> Kind:
    """A two-way stream can carry a call of any shape, so a newer cluster's methods pass too."""
    return _RPCS.get(method, _UNKNOWN_RPC)


def kind_of_request(method: str, raw_path: str) -> Kind:
    if method == "GET" or raw_path.startswith("/api/tasks"):
        return _HARMLESS
    return _START if method == "POST" and _REST_START.fullmatch(raw_path) else _CHANGE
