"""Generated workflows give the result, and make the calls, that they do as plain Python."""

import asyncio
import json
import os
import runpy
import warnings
from collections import Counter

import pytest

from stretto import Task, WorkflowFailed
from stretto.testing import Rehearsal
from typed import stock
from typed.programs import Writer

PROGRAMS = int(os.environ.get("TYPED_PROGRAMS", 100))
INPUTS = 3
BATCHES = 2
FAILED = "failed"
# A retry would be a call that plain Python does not make.
ONE_ATTEMPT = [
    {"name": each.name, "retryCount": 0} for each in vars(stock).values() if isinstance(each, Task)
]


async def observed(running, failure):
    stock.CALLS.clear()
    try:
        result = await running
    except failure:
        result = FAILED
    return result, [json.dumps(call) for call in stock.CALLS]


def load(path, source):
    path.write_text(source)
    with warnings.catch_warnings():
        # Such as for `0 is None`.
        warnings.simplefilter("ignore", SyntaxWarning)
        return runpy.run_path(str(path))["generated"]


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_the_engine_does_what_python_does(batch, tmp_path):
    endings = Counter()
    async with Rehearsal(task_definitions=ONE_ATTEMPT) as rehearsal:
        for seed in range(batch, PROGRAMS, BATCHES):
            writer = Writer(seed)
            generated = load(tmp_path / f"seed_{seed}.py", source := writer.module())
            for arguments in (writer.arguments() for _ in range(INPUTS)):
                plain = asyncio.to_thread(generated, *arguments)
                expected, expected_calls = await observed(plain, Exception)
                run = rehearsal.run_async(generated, *arguments)
                result, calls = await observed(run, WorkflowFailed)
                story = f"seed {seed} with {arguments}:\n{source}"
                assert result == expected, story
                endings[result == FAILED] += 1
                if "all_of(" not in source and "parallel_map(" not in source:
                    assert calls == expected_calls, story
                elif result == FAILED:
                    # A failure that nothing catches cancels the other branches.
                    assert Counter(calls) <= Counter(expected_calls), story
                else:
                    assert Counter(calls) == Counter(expected_calls), story
    assert endings[False] > endings[True] > 0
