"""Waiting for a condition, with a deadline in place of a guessed sleep."""

import asyncio
import inspect

# Seconds. A busy machine can hold a process up for three, so no time limit that a test has to
# stay within is shorter than this.
PAST_A_STALL = 5


async def eventually(probe, seconds=60):
    """Calls `probe` until it gives something true, and returns that.

    Until the deadline, a failed assertion or a missing item means that it is too early.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    while True:
        try:
            value = probe()
            value = await value if inspect.isawaitable(value) else value
            assert value, f"still {value!r} after {seconds} s"
            return value
        except (AssertionError, LookupError):
            if loop.time() > deadline:
                raise
        await asyncio.sleep(0.02)


async def once_indexed(probe):
    """Like `eventually`, for what the embedded indexer must do first.

    The indexer has a low priority, so on a full machine a second of its work can take a minute.
    """
    return await eventually(probe, 300)


async def until_filed(backends):
    """Until the tables hold all that the shards' logs do."""

    async def is_filed():
        return not any([any(await backends.log.tail(each)) for each in range(backends.log.shards)])

    await eventually(is_filed)
