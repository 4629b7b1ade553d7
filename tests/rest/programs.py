"""Runs another program against a server that shares the test's event loop."""

import asyncio
import os
import signal
from contextlib import suppress


async def run_program(*command, **options):
    """Checks that it succeeds, and gives what it printed."""
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
        **options,
    )
    try:
        output = (await asyncio.wait_for(process.communicate(), 150))[0].decode()
    finally:
        # With any workers that it left behind.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, output
    return output
