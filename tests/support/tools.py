"""Programs besides Python's that tests run."""

import os
import shutil

from support.commands import ROOT
from support.left_out import leave_out

# Where .ci/run puts those that come from conda-forge.
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), str(ROOT / ".cache/tools/bin")])


def tool(name):
    """Its path. Without it the test is left out, saying why. CI leaves nothing out."""
    if not (path := shutil.which(name, path=SEARCH_PATH)):
        remedy = f"Needs `{name}`. Install it, and put it on PATH."
        leave_out(remedy)
    return path
