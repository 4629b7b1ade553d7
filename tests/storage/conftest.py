import pytest
from msgspec import structs

from rest.caller import Caller
from support.buckets import objects_of, s3_settings


@pytest.fixture(params=["embedded", "cluster"])
def config(request):
    """Here a cluster has S3."""
    if request.param == "embedded":
        return None
    s3 = s3_settings(request.getfixturevalue("s3_server"))
    return structs.replace(request.getfixturevalue("cluster_config"), s3=s3)


@pytest.fixture
def objects(config, tmp_path):
    return objects_of(config, tmp_path)


@pytest.fixture
async def api(stage):
    async with Caller(stage.http_address, stage.namespace) as caller:
        yield caller
