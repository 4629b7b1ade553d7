"""A short run of loadtests/chaos.py."""

import json
import subprocess
import sys

import pytest

from resilience.faults import FAULTS
from support.commands import ROOT
from support.services import require


@pytest.mark.timeout(600)
def test_nothing_is_lost_through_one_fault_of_each_kind(tmp_path):
    require("cassandra", "redis")
    command = [sys.executable, ROOT / "loadtests/chaos.py", "--json", "--keep", tmp_path / "run"]
    options = ["--workflows", "400", "--faults", str(len(FAULTS)), "--seed", "1"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as chaos:
        try:
            summary = json.loads(chaos.communicate()[0])
        finally:
            # Not a kill, which would leave its servers running.
            chaos.terminate()
    assert summary["breaches"] == []
    assert chaos.returncode == 0
    assert summary["finished"] == 400
    assert summary["faults"] == dict.fromkeys(map(str, FAULTS), 1)
