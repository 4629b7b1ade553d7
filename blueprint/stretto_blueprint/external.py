"""Answers the decider's needs that the store cannot."""

import time
from typing import Any

from msgspec import structs

from stretto_blueprint.long_paths import LongPaths
from stretto_blueprint.resolver import BlueprintResolver
from stretto_model import payloads
from stretto_model.definition.extensions import Extensions
from stretto_model.errors import StrettoError, Unavailable
from stretto_model.run.keys import RunKey
from stretto_model.run.steps import (
    NeedBlueprint,
    NeedDecision,
    NeedScript,
    NeedThread,
    ScriptAnswer,
    SlowNeed,
)
from stretto_sandbox import Sandbox, Script


class ExternalResolver:
    def __init__(
        self, resolver: BlueprintResolver, sandbox: Sandbox, extensions: Extensions
    ) -> None:
        self._resolver = resolver
        self._sandbox = sandbox
        self._extensions = extensions
        self._long_paths = LongPaths()

    async def answer(self, run: RunKey, need: SlowNeed, owner: str) -> Any:
        """Owners take turns at the sandbox, so one's slow scripts do not hold up another's."""
        match need:
            case NeedScript():
                return await run_script(self._sandbox, f"{run.namespace}/{owner}", need)
            case NeedThread(work):
                return await self._long_paths.run(f"{run.namespace}/{owner}", work)
            case NeedDecision():
                return self._decide(need)
            case NeedBlueprint(name, version, definition, is_nested):
                try:
                    return await self._resolver.resolve(
                        run.namespace, name, version, definition, is_nested
                    )
                except Unavailable:
                    raise
                except StrettoError as refusal:
                    return refusal

    def _decide(self, need: NeedDecision) -> ScriptAnswer:
        began, answer = time.monotonic(), ScriptAnswer()
        try:
            output = self._extensions.control_tasks[need.task_type].decide(
                payloads.decode(need.input)
            )
            answer.value = payloads.encode(output)
            payloads.parse_object(answer.value, "Its output")
        except Exception as error:
            answer.error = f"{type(error).__name__}: {error}"
        answer.elapsed_ms = int((time.monotonic() - began) * 1000)
        return answer


async def run_script(sandbox: Sandbox, owner: str, need: NeedScript) -> ScriptAnswer:
    try:
        result = await sandbox.run(Script(**structs.asdict(need)), owner)
    except OSError as error:
        raise Unavailable(f"No process for scripts could start: {error}") from error
    return ScriptAnswer(**structs.asdict(result))
