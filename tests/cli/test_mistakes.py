"""Mistakes in worker files and addresses end in a clear error, never in silence or a wait."""

import pytest

from stretto import BlockingClient, InvalidArgument, Unavailable
from support.commands import MOVIE, printed_json, write_json
from support.flows import flow, simple
from support.processes import dev_server, free_port

ABORTING = """
from stretto import current_task, task

class Abort(BaseException):
    pass

@task
def aborts():
    if current_task().attempt == 1:
        raise Abort
    return current_task().attempt
"""


def test_a_worker_file_that_exits_on_import_is_no_success(tmp_path):
    (script := tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    error = printed_json("run", MOVIE[0], "--worker", script, "--json", code=2)["error"]
    assert "line 2" in error["message"]
    assert "__main__" in error["message"]


def test_a_base_exception_fails_its_attempt(tmp_path):
    (workers := tmp_path / "aborting.py").write_text(ABORTING)
    definitions = [flow(simple("aborts")), {"name": "aborts", "retryDelaySeconds": 0}]
    file = write_json(tmp_path / "flow.json", definitions)
    assert printed_json("run", file, "--worker", workers) == {"result": 2}


@pytest.mark.parametrize("port", ["0", "65536", "74000", "²"])
def test_a_port_that_cannot_exist_is_refused(port):
    with pytest.raises(InvalidArgument, match="host:port"):
        BlockingClient(f"127.0.0.1:{port}")


def test_the_http_port_is_told_from_a_missing_server(tmp_path):
    with (
        dev_server(tmp_path, "--no-index", "--http-port", port := free_port()),
        BlockingClient(f"127.0.0.1:{port}", patience=0) as client,
        pytest.raises(Unavailable, match="Give the gRPC address"),
    ):
        client.queues()
