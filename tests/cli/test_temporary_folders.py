"""What a killed server leaves in the temporary directory does not pile up."""

import tempfile
from pathlib import Path

import pytest

from stretto_serving.scratch import scratch_folder
from support.processes import Process


@pytest.fixture
def temporary(monkeypatch):
    # Not under `tmp_path`, which is too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setattr(tempfile, "tempdir", name)
        monkeypatch.setenv("TMPDIR", name)
        yield Path(name)


def test_a_server_removes_only_what_killed_ones_left(tmp_path, temporary):
    (theirs := temporary / "stretto-data").mkdir()
    options = ("--data", tmp_path / "data", "--grpc-port", 0, "--http-port", 0, "--no-index")
    server = Process(tmp_path / "log", "dev", *options, ready="is ready")
    with scratch_folder() as in_use, server:
        [first] = temporary.glob("*/intake")
        server.kill()
        server.start()
        [second] = temporary.glob("*/intake")
        assert second != first
        assert set(temporary.iterdir()) == {theirs, in_use, second.parent}
        assert server.terminate() == 0
    assert list(temporary.iterdir()) == [theirs]
