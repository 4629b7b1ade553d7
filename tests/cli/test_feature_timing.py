"""A tiny run of loadtests/features.py."""

import subprocess
import sys

from support.commands import ROOT


def test_a_feature_gives_its_result_through_every_interface():
    command = [sys.executable, ROOT / "loadtests/features.py", "for-each", "--scale", "0.01"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            _, _, *rows = script.communicate()[0].splitlines()
        finally:
            # Not a kill, which would leave its server running.
            script.terminate()
    assert script.returncode == 0
    assert [(row.split()[1], row.count("x)")) for row in rows] == [("for-each", 5)]
