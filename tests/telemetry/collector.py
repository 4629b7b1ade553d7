"""Receives OTLP on loopback, over HTTP and over gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from support.waiting import eventually

_REQUESTS = {
    "/v1/traces": trace_service_pb2.ExportTraceServiceRequest,
    "/v1/metrics": metrics_service_pb2.ExportMetricsServiceRequest,
}


@dataclass
class Span:
    # Such as `router: StartWorkflow`.
    title: str
    trace_id: str
    id: str
    parent_id: str
    attributes: dict
    failed: bool
    linked_traces: list


class Collector:
    def __init__(self):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                requests.append(_REQUESTS[self.path].FromString(body))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._grpc = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self, self._grpc)
        self._ports = {
            "http/protobuf": self._http.server_port,
            "grpc": self._grpc.add_insecure_port("127.0.0.1:0"),
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.05]).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0).wait()

    def Export(self, request, _):
        self.requests.append(request)
        # Both services' responses are empty on the wire.
        return trace_service_pb2.ExportTraceServiceResponse()

    def environment(self, protocol="http/protobuf"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }

    def spans(self):
        return [
            Span(
                f"{_service(batch)}: {span.name}",
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                _plain(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                [link.trace_id.hex() for link in span.links],
            )
            for request in list(self.requests)
            for batch in getattr(request, "resource_spans", ())
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    async def span(self, title, **attributes):
        def find():
            found = (each for each in self.spans() if each.title == title)
            return next((e for e in found if attributes.items() <= e.attributes.items()), None)

        return await eventually(find)

    async def lineage(self, span, root_parent=""):
        """The titles from the trace's root down to the span, once all have come."""

        def climb():
            by_id = {each.id: each for each in self.spans() if each.trace_id == span.trace_id}
            line = [span]
            while line[0].parent_id != root_parent:
                assert line[0].parent_id in by_id, f"no parent of {line[0].title}"
                line.insert(0, by_id[line[0].parent_id])
            return [each.title for each in line]

        return await eventually(climb)

    def total(self, name, **labels):
        """Of a counter, a gauge or a histogram's count, in one process's latest export."""
        exports = [
            metric
            for request in list(self.requests)
            for batch in getattr(request, "resource_metrics", ())
            for scope in batch.scope_metrics
            for metric in scope.metrics
            if metric.name == name
        ]
        points = getattr(exports[-1], exports[-1].WhichOneof("data")).data_points if exports else []
        return sum(
            getattr(point, "count", None) or point.as_int or point.as_double
            for point in points
            if labels.items() <= _plain(point.attributes).items()
        )


def _service(batch):
    return _plain(batch.resource.attributes)["service.name"].removeprefix("stretto-")


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
