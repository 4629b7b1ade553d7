"""Finds the conformance cases and the corpus of definitions, which the repository does not hold."""

import os
import subprocess
from pathlib import Path

from support.commands import ROOT
from support.left_out import leave_out

VARIABLE = "STRETTO_CONFORMANCE"


def conformance_folder():
    """Leaves the test out if there is none."""
    if named := os.environ.get(VARIABLE):
        return Path(named)
    for checkout in _checkouts():
        if (folder := checkout.parent / "shared/conformance").is_dir():
            return folder
    return leave_out(f"The conformance cases are not here. If you have them, set {VARIABLE}.")


def corpus_folder():
    return conformance_folder().parent / "conductor/corpus"


def _checkouts():
    yield ROOT
    # Only in a linked work tree is this a file.
    if (ROOT / ".git").is_file():
        ask = ["git", "rev-parse", "--path-format=absolute", "--git-common-dir"]
        yield Path(subprocess.check_output(ask, cwd=ROOT, text=True).strip()).parent
