"""Conductor's own SDKs, unmodified, each playing the scenario in sdks/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from local_services.folders import locked
from rest.programs import run_program
from support.commands import ROOT

SCENARIOS = Path(__file__).with_name("sdks")
# Apart from our environment, so that their dependencies never constrain ours.
INSTALLED = ROOT / ".cache/conductor-sdks"


@pytest.fixture
def config():
    """The SDKs cannot tell the adapters apart."""


def installed(name, pins, *commands):
    """Runs the commands in a folder of their own, unless these pins are installed there."""
    folder, wanted = INSTALLED / name, pins.read_text()
    done = folder / "installed"
    with locked(INSTALLED / "lock"):
        if not done.is_file() or done.read_text() != wanted:
            folder.mkdir(exist_ok=True)
            shutil.copy(pins, folder)
            for command in commands:
                subprocess.run(command, cwd=folder, check=True)
            done.write_text(wanted)
    return folder


def environment(stage):
    inherited = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    return inherited | {"CONDUCTOR_SERVER_URL": f"http://{stage.http_address}/api"}


@pytest.fixture(scope="module")
def python():
    folder = installed(
        "python",
        SCENARIOS / "requirements.txt",
        [sys.executable, "-m", "venv", "--clear", "--without-pip", "venv"],
        [sys.executable, "-m", "pip", "--python", "venv", "install", "-qr", "requirements.txt"],
    )
    return folder / "venv/bin/python"


@pytest.fixture(scope="module")
def node_project():
    if not (shutil.which("node") and shutil.which("npm")):
        remedy = "The JavaScript SDK needs Node. Install it (apt install nodejs npm)."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)
    # Its optional peers, which are for AI agents, contradict each other.
    options = "--legacy-peer-deps --ignore-scripts --no-package-lock --no-audit --no-fund"
    return installed("javascript", SCENARIOS / "package.json", ["npm", "install", *options.split()])


async def test_the_python_sdk_registers_starts_works_and_steers(python, stage):
    output = await run_program(python, "-B", SCENARIOS / "scenario.py", env=environment(stage))

    assert output.endswith("The scenario passed.\n"), output


async def test_the_javascript_sdk_registers_starts_works_and_steers(node_project, stage):
    # Node finds packages from where the script lies.
    script = shutil.copy(SCENARIOS / "scenario.mjs", node_project)

    output = await run_program("node", script, env=environment(stage))

    assert output.endswith("The scenario passed.\n"), output
