"""Programs besides Python's that tests run."""

import os
import shutil

import pytest

from support.commands import ROOT

# Where .ci/run puts those that come from conda-forge.
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), str(ROOT / ".cache/tools/bin")])


def tool(name):
    """Its path. Without it the test is left out, saying why. CI leaves nothing out."""
    if not (path := shutil.which(name, path=SEARCH_PATH)):
        remedy = f"Needs `{name}`. Install it, and put it on PATH."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)
    return path
