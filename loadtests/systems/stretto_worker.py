"""The benchmark's task, for `stretto worker`."""

from noop import Json, run_noop
from stretto import task


@task("noop")
async def noop(i: int, text: str) -> Json:
    return run_noop(i, text)
