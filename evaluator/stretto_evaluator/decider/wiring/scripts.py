"""Asks for scripts, schema checks and threads, and counts their time against the step's budget."""

from collections.abc import Callable
from typing import TypeVar

from stretto_evaluator.decider.draft import Draft
from stretto_model import payloads
from stretto_model.errors import InvalidArgument
from stretto_model.expressions.pacing import Pace
from stretto_model.limits import MAX_ERROR_DETAILS_BYTES
from stretto_model.run import blob_refs
from stretto_model.run.failures import Error
from stretto_model.run.masking import masked_error
from stretto_model.run.steps import (
    NeedDecision,
    NeedScript,
    NeedThread,
    Query,
    ScriptAnswer,
    ThreadAnswer,
)

T = TypeVar("T")

# In rows. A step then runs at most 100 scripts, and ends after about a tenth of a second of them.
_COST_PER_SCRIPT = 5
_COST_PER_MILLISECOND = 5


class ScriptRaised(InvalidArgument):
    def __init__(self, message: str, error: Error | None) -> None:
        super().__init__(message)
        self.error = error


def error_of(answer: ScriptAnswer) -> Error | None:
    """A Python script's exception, which handlers know by its class."""
    if not answer.raised:
        return None
    name, *bases = answer.raised
    details = answer.details if len(answer.details) <= MAX_ERROR_DETAILS_BYTES else payloads.EMPTY
    return Error(name, answer.error.partition(": ")[2], details, tuple(bases))


def run(draft: Draft, need: NeedScript | NeedDecision) -> Query[ScriptAnswer]:
    if isinstance(need, NeedScript):
        need.data = yield from blob_refs.resolved(need.data)
    answer: ScriptAnswer = yield need
    draft.use_budget(_COST_PER_SCRIPT + _COST_PER_MILLISECOND * answer.elapsed_ms)
    payloads.check_depth(answer.value, "The script's result")
    if answer.error:
        data = need.data if isinstance(need, NeedScript) else need.input
        answer.error = masked_error(answer.error, data, draft.run.masked_fields)
    return answer


def in_thread(draft: Draft, work: Callable[[Pace], T]) -> Query[T]:
    answer: ThreadAnswer = yield NeedThread(work)
    draft.use_budget(_COST_PER_SCRIPT + _COST_PER_MILLISECOND * answer.cpu_ms)
    result: T = answer.result()
    return result


def check_schema(draft: Draft, schema: str, payload: bytes, what: str) -> Query[None]:
    answer = yield from run(draft, NeedScript("schema", schema, payload))
    answer.check_fit(what)
