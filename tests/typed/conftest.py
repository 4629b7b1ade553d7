import runpy
from textwrap import dedent

import pytest

PRELUDE = """\
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import uuid4

from stretto import *
from typed.stock import *
"""


@pytest.fixture
def config():
    """The SDK sees no difference between the backends."""


@pytest.fixture
def load(tmp_path):
    """Imports source that is given as text, after the usual imports."""

    def imported(source):
        path = tmp_path / "flow.py"
        path.write_text(PRELUDE + dedent(source))
        return runpy.run_path(str(path))

    return imported
