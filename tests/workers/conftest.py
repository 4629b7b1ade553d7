import pytest


@pytest.fixture
def config(request):
    """What a worker does is the same before any server, so most tests use the embedded one."""
    if getattr(request, "param", "embedded") == "cluster":
        return request.getfixturevalue("cluster_config")
    return None
