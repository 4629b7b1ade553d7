import pytest

from stretto_model.clock import now_ms
from stretto_model.keys import RunKey, new_id


@pytest.fixture
def run(namespace):
    return RunKey(namespace, new_id(now_ms()))


@pytest.fixture
def other_run(namespace):
    return RunKey(namespace, new_id(now_ms()))
