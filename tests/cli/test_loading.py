"""A command loads what it needs and no more, since that is most of a short command's time."""

import subprocess
import sys

from support.commands import stretto

SCRIPT = """
import atexit, gc, sys
from stretto_cli.main import main

atexit.register(lambda: print(gc.isenabled(), *sys.modules, file=sys.stderr))
main()
"""


def test_a_command_loads_no_other_and_then_collects_its_garbage():
    command = [sys.executable, "-c", SCRIPT, "queues", "--help"]
    is_collecting, *loaded = subprocess.run(command, capture_output=True, text=True).stderr.split()
    prefix = "stretto_cli.commands."
    commands = {each.removeprefix(prefix) for each in loaded if each.startswith(prefix)}
    assert (is_collecting, commands) == ("True", {"tasks", "connection", "options"})


def test_a_misspelt_command_is_matched_against_all():
    assert "Did you mean 'backup'?" in stretto("bakcup", code=2).stderr
