"""A control task that picks a branch, and a system task that needs no worker."""

import asyncio
import hashlib
from typing import Any

from stretto import ControlTask, SystemTask

_LEAST_HEIGHTS = {"uhd": 2160, "hd": 720}


def by_height(inputs: dict[str, Any]) -> dict[str, Any]:
    height = inputs.get("height")
    if not isinstance(height, int):
        raise ValueError(f"height must be a whole number of pixels, and is {height!r}")
    # The node has no case named "sd", so that takes its defaultCase.
    fitting = (name for name, least in _LEAST_HEIGHTS.items() if height >= least)
    return {"selectedCase": next(fitting, "sd")}


async def checksum(inputs: dict[str, Any], task_id: str) -> dict[str, Any]:
    # It shares the server's event loop, so anything slow belongs in a thread.
    digest = await asyncio.to_thread(hashlib.sha256, inputs["text"].encode())
    return {"sha256": digest.hexdigest()}


BY_HEIGHT = ControlTask("BY_HEIGHT", by_height)
CHECKSUM = SystemTask("CHECKSUM", checksum)
