import json
import sys

import pytest

from stretto import InvalidArgument
from support.commands import EXAMPLES, ROOT, printed_json, stretto
from support.flows import fan_out, flow, join
from support.outcomes import failed_attempt, log_of, progress_of
from support.processes import have_ended
from support.runners import runner, start_managed
from support.waiting import eventually

JOB = f"""
python_path = [{json.dumps(str(ROOT / "tests"))}]
[functions.job]
handler = "support.jobs:job"
"""
TERMINAL = "FAILED_WITH_TERMINAL_ERROR"


def start(stage, function="job", **inputs):
    return start_managed(stage, "FUNCTION", function=function, **inputs)


async def output(stage, **inputs):
    return await (await start(stage, **inputs)).result()


async def test_only_listed_functions_run_and_they_stay_warm(stage, tmp_path, monkeypatch):
    monkeypatch.setenv("STRETTO_NAMESPACE", stage.namespace)
    async with runner(stage, tmp_path, JOB + 'env = { REGION = "north" }'):
        run = await start(stage, do="talk")
        first = await run.result()
        assert (await log_of(stage, run))[:2] == ["printed é", "logged"]
        assert await output(stage, do="later") == {"ticket": 5}
        assert await output(stage, do="environment") == {
            "STRETTO_NAMESPACE": None,
            "REGION": "north",
        }
        for function, cause in [
            ("support.jobs:echo", "does not list the function 'support.jobs:echo'"),
            (None, "needs the input 'function'"),
            (["job"], "The input 'function' is wrong"),
        ]:
            status, reason = await failed_attempt(await start(stage, function))
            assert status == TERMINAL and cause in reason
        assert await output(stage) == first

        children = fan_out("f", "job")
        children["inputParameters"]["forkTaskType"] = "FUNCTION"
        await stage.client.register_task({"name": "job", "inputTemplate": {"function": "job"}})
        run = await stage.start(flow(children, join("j")), {"items": [{"do": "later"}] * 3})
        assert list((await run.result()).values()) == [{"ticket": 5}] * 3
    assert have_ended([first["pid"]])


async def test_an_idle_pool_shrinks_to_zero_and_grows_again(stage, tmp_path):
    async with runner(stage, tmp_path, JOB + "idle_seconds = 0.1"):
        pid = (await output(stage))["pid"]
        await eventually(lambda: have_ended([pid]))
        assert (await output(stage))["pid"] != pid


async def test_a_function_is_stopped_at_its_timeout(stage, tmp_path):
    async with runner(stage, tmp_path, JOB + "timeout_seconds = 0.5"):
        reason = "It was stopped at the runner's timeout of 0.5 s."
        assert await failed_attempt(await start(stage, do="hang")) == ("FAILED", reason)


async def test_leaving_kills_a_function_that_outlasts_the_drain(stage, tmp_path):
    async with runner(stage, tmp_path, "drain_seconds = 0" + JOB):
        pids = (await progress_of(await start(stage, do="hang")))["pids"]
    await eventually(lambda: have_ended(pids))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a function's memory")
async def test_a_function_cannot_pass_its_memory_limit(stage, tmp_path):
    async with runner(stage, tmp_path, JOB + "memory_mib = 128"):
        assert await output(stage, do="allocate", amount=30) == {"result": 30 * 2**20}
        status, reason = await failed_attempt(await start(stage, do="allocate", amount=128))
        assert status == "FAILED" and "memory limit of 128 MiB" in reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists nothing to run"),
        ("[functions", "cannot be read as TOML"),
        ('[functions.f]\nhandler = "f"', "module:function"),
        ('[functions.f]\nhandler = "json:absent"', "functions.f: .* json has no function absent"),
        ("[images.box]\nmemory = 5", "unknown field `memory`"),
        ('[images."--rm"]', "not the name of an image"),
        ('engine = ["no-such-engine"]\n[images.box]', "no-such-engine is not installed"),
        ('engine = ["false"]\n[images.box]', "cannot run containers"),
    ],
)
async def test_a_mistaken_configuration_stops_the_runner(stage, tmp_path, text, cause):
    with pytest.raises(InvalidArgument, match=cause):
        async with runner(stage, tmp_path, text):
            pass


async def test_a_module_that_does_not_import_is_shown_with_its_line(stage, tmp_path):
    (tmp_path / "broken.py").write_text("\nSIZE = 1 / 0")
    with pytest.raises(InvalidArgument, match=r'(?s)ZeroDivisionError.*broken\.py", line 2'):
        async with runner(stage, tmp_path, '[functions.f]\nhandler = "broken:f"'):
            pass


def test_the_example_runs_with_its_runner_and_says_so_without():
    folder = EXAMPLES / "managed_tasks"
    command = ("run", folder / "workflow.json", "--input", '{"lines": ["It is", "morning"]}')
    assert printed_json(*command, "--runner", folder / "runner.toml") == {"words": 3}
    assert "--runner" in stretto(*command, code=2).stderr
