import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from stretto import BlockingClient
from support.commands import EXAMPLES, stretto, write_json
from support.flows import flow, simple
from support.processes import dev_server

EXAMPLE = EXAMPLES / "custom_tasks"
WORKFLOW = EXAMPLE / "workflow.json"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which the example package is installed."""
    folder = tmp_path_factory.mktemp("custom")
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = ("--no-index", "--no-build-isolation", "--disable-pip-version-check")
    install = ("install", "--quiet", *offline, "--target", folder / "site", source)
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return {"PYTHONPATH": str(folder / "site")}


def package(folder, source):
    """Lays out what installing a package with one entry point leaves behind."""
    (folder / "extra.py").write_text(f"from stretto import ControlTask, SystemTask\n{source}\n")
    (info := folder / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[stretto.task_types]\nextra = extra:TASK\n")
    return str(folder)


@pytest.mark.parametrize(("height", "tier", "renditions"), [(2160, "uhd", 12), (480, "sd", 3)])
def test_the_example_picks_a_case_and_runs_its_system_task(installed, height, tier, renditions):
    given = json.dumps({"title": "Metropolis", "height": height})
    done = stretto("run", WORKFLOW, "--input", given, env=installed)
    key = hashlib.sha256(b"Metropolis").hexdigest()
    assert json.loads(done.stdout) == {"tier": tier, "renditions": renditions, "key": key}
    assert done.stderr == ""


def test_a_control_tasks_exception_fails_it_with_the_cause(installed):
    assert "ValueError: height must be" in stretto("run", WORKFLOW, env=installed, code=1).stderr


def test_only_the_server_needs_the_package(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", installed["PYTHONPATH"])
    with dev_server(tmp_path) as server, BlockingClient(server.address) as client:
        monkeypatch.delenv("PYTHONPATH")
        assert stretto("register", WORKFLOW, "--server", server.address).stderr == ""
        assert client.execute("plan_encoding", {"title": "M", "height": 1080})["renditions"] == 6
    assert "BY_HEIGHT, CHECKSUM" in server.log.read_text()


def test_a_slow_system_task_is_not_taken_for_an_unserved_one(tmp_path):
    source = "import asyncio\nTASK = SystemTask('SLOW', lambda *_: asyncio.sleep(0.6, {'n': 1}))"
    file = write_json(tmp_path / "flow.json", flow(simple("slow", type="SLOW")))
    assert stretto("run", file, env={"PYTHONPATH": package(tmp_path, source)}).stdout == '{"n":1}\n'


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "did not load: ModuleNotFoundError"),
        ("TASK = print", "must be a stretto.ControlTask or SystemTask"),
        ("TASK = ControlTask('SWITCH', dict)", "adds SWITCH, which is taken"),
        ("TASK = ControlTask('CHECKSUM', dict)", "adds CHECKSUM, which is taken"),
    ],
    ids=["broken", "no task", "a built-in type", "another package's type"],
)
def test_a_bad_entry_point_keeps_a_server_from_starting(installed, tmp_path, source, cause):
    env = {"PYTHONPATH": f"{installed['PYTHONPATH']}:{package(tmp_path, source)}"}
    ports = ("--grpc-port", 0, "--http-port", 0)
    said = stretto("dev", "--data", tmp_path / "data", *ports, env=env, code=2).stderr
    assert "extra:TASK" in said and cause in said
