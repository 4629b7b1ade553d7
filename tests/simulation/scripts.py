"""The sandbox's engines without its child processes, which would run on real time."""

import asyncio

from stretto_sandbox import jq_programs
from stretto_sandbox.javascript import Realm
from stretto_sandbox.scripts import ScriptFailed, ScriptResult

_MEMORY_BYTES = 2**28


class SimulatedSandbox:
    def __init__(self, world):
        self._world = world

    async def check(self, language, source, owner):
        return ""

    async def run(self, script, owner):
        await asyncio.sleep(self._world.latency())
        results = []

        def on_missing(path, whole):
            results.append(ScriptResult(missing=path, missing_all=whole))

        engine = jq_programs if script.language == "jq" else Realm(_MEMORY_BYTES, on_missing)
        try:
            results.append(ScriptResult(engine.run(script)))
        except ScriptFailed as failure:
            results.append(ScriptResult(error=str(failure)))
        return results[0]
