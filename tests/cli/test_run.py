import asyncio
import json
import signal
import subprocess

import pytest

from support.commands import MOVIE, MOVIE_CARD, environment, printed_json, stretto, write_json
from support.flows import flow, join, simple
from support.processes import STRETTO
from support.sites import Site, reply

WORKERS = """
import os, sys, time
from stretto import TerminalError, current_task, task

@task
def echo(value=None):
    print("chatter")
    os.system("echo more chatter")
    return {"value": value}

@task
def flaky():
    assert current_task().attempt > 1
    return current_task().attempt

@task
def doomed():
    raise TerminalError("no rights \\x1b[2J")

@task
def endless():
    print("began", file=sys.stderr, flush=True)
    time.sleep(600)
"""
ECHO = flow(simple("echo", {"value": "${workflow.input.value}"}))


@pytest.fixture
def run_of(tmp_path):
    """The arguments that run a definition with the workers above."""
    (tmp_path / "handlers.py").write_text(WORKERS)
    return lambda definition: (
        *("run", write_json(tmp_path / "flow.json", definition)),
        *("--worker", tmp_path / "handlers.py"),
    )


def test_only_the_output_goes_to_stdout_whatever_the_locale(run_of):
    given = {"value": ["映画 🎬", 2**63 - 1]}
    done = stretto(*run_of(ECHO), "--input", "-", input=json.dumps(given), env={"LC_ALL": "C"})
    assert json.loads(done.stdout) == given
    assert sorted(done.stderr.splitlines()) == ["chatter", "more chatter"]


def test_task_definitions_apply_and_json_adds_the_id(run_of, tmp_path):
    rules = write_json(tmp_path / "tasks.json", [{"name": "flaky", "retryDelaySeconds": 0}])
    printed = printed_json(*run_of(flow(simple("flaky"))), "--register", rules, "--json")
    assert (printed.keys(), printed["output"]) == ({"workflow_id", "output"}, {"result": 2})


def test_a_failed_workflow_exits_with_1_and_its_reason(run_of):
    done = stretto(*run_of(flow(simple("doomed"))), "--json", code=1)
    error = json.loads(done.stdout)["error"]
    assert (error["code"], error["workflow"]["status"]) == ("WORKFLOW_FAILED", "FAILED")
    assert "no rights" in done.stderr


def test_a_failures_reason_cannot_drive_the_terminal(run_of):
    assert "\x1b" not in stretto(*run_of(flow(simple("doomed"))), code=1).stderr


def test_a_task_that_nothing_handles_is_an_error_and_not_a_wait(run_of):
    assert '@task("absent")' in stretto(*run_of(flow(simple("absent"))), code=2).stderr


def test_a_refused_definition_exits_with_2_and_every_place(run_of):
    done = stretto(*run_of(flow(simple("a"), simple("a"), join("j", "x"))), code=2)
    assert "flow.json: tasks[1].taskReferenceName" in done.stderr
    assert "flow.json: tasks[2].joinOn[0]" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("given", "cause"), [("{id: 7}", "column 2"), ("[7]", "object"), ("@absent", "absent")]
)
def test_a_bad_input_is_refused_with_the_cause(given, cause):
    assert cause in stretto("run", *MOVIE, "--input", given, code=2).stderr


@pytest.mark.parametrize(
    ("source", "cause"), [("x = 1", "no @task"), ("\nimport absent_module", "line 2")]
)
def test_a_bad_worker_file_is_refused_with_the_cause(tmp_path, source, cause):
    (tmp_path / "bad.py").write_text(source)
    assert cause in stretto("run", MOVIE[0], "--worker", tmp_path / "bad.py", code=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    definition, given = tmp_path / "my flow.json", tmp_path / "input.json"
    definition.write_text(MOVIE[0].read_text(), encoding, newline="\r\n")
    given.write_text('{\n"movieId": 7, "é": 1}\n', encoding, newline="\r\n")
    assert printed_json("run", definition, *MOVIE[1:], "--input", f"@{given}") == MOVIE_CARD


def test_an_interrupt_ends_a_run_with_130_even_inside_a_plain_handler(run_of, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [STRETTO, *map(str, run_of(flow(simple("endless"))))]
    env = environment(TMPDIR=str(scratch))
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == "began\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert list(scratch.iterdir()) == []


def call(name, **more):
    return simple("call", type="SUB_WORKFLOW", subWorkflowParam={"name": name} | more)


async def test_http_and_event_tasks_need_no_worker_and_a_handler_can_signal(run_of, tmp_path):
    async def slowly(writer):
        await asyncio.sleep(0.6)
        writer.write(reply(b"fetched"))
        await writer.drain()

    target = {"workflowId": "${workflowInstanceId}", "taskRefName": "gate"}
    action = {"action": "complete_task", "complete_task": target}
    handler = {"name": "h", "event": "conductor:flow:go", "active": True, "actions": [action]}
    async with Site() as site:
        site.answers = [slowly]
        definition = flow(
            simple("get", {"uri": site.url, "method": "GET"}, type="HTTP"),
            simple("go", type="EVENT", sink="conductor"),
            simple("gate", type="WAIT"),
            simple("nap", {"duration": "1s"}, type="WAIT"),
            outputParameters={"status": "${get.output.response.statusCode}"},
        )
        arguments = (*run_of(definition), "--register", write_json(tmp_path / "h.json", handler))
        assert await asyncio.to_thread(printed_json, *arguments) == {"status": 200}


def test_the_file_names_what_runs_and_others_can_be_called(run_of, tmp_path):
    child = flow(simple("echo", {"value": "${workflow.env.REGION}"}), name="child")
    others = write_json(tmp_path / "others.json", [child, flow(simple("doomed"), version=2)])
    arguments = (*run_of(flow(call("child"))), "--register", others, "--env", "REGION")
    assert printed_json(*arguments, env={"REGION": "eu"})["value"] == "eu"
    assert "--register" in stretto("run", others, code=2).stderr


def test_a_failure_workflow_runs_to_its_end_before_the_exit(run_of, tmp_path):
    nap = simple("nap", {"duration": "1s"}, type="WAIT")
    rescue = write_json(tmp_path / "rescue.json", flow(nap, simple("echo"), name="rescue"))
    arguments = run_of(flow(simple("doomed"), failureWorkflow="rescue"))
    done = stretto(*arguments, "--register", rescue, code=1)
    assert "chatter" in done.stderr and "rescue is COMPLETED" in done.stderr
    assert "could not start" in stretto(*arguments, code=1).stderr


@pytest.mark.parametrize(
    "tasks",
    [
        [simple("gate", type="HUMAN")],
        [call("child", workflowDefinition=flow(simple("gate", type="WAIT"), name="child"))],
        [simple("gate", type="EVENT", sink="conductor", asyncComplete=True)],
        [
            simple(
                "gate", {"forkTaskType": "WAIT", "forkTaskInputs": [{}]}, type="FORK_JOIN_DYNAMIC"
            ),
            join("j"),
        ],
    ],
    ids=["HUMAN", "in a child", "asyncComplete", "in a dynamic fork"],
)
def test_a_wait_for_a_signal_is_an_error_and_not_a_hang(run_of, tasks):
    said = stretto(*run_of(flow(*tasks)), code=2).stderr
    assert "'gate'" in said and "waits for a signal" in said


def test_a_wait_that_a_timeout_will_end_is_waited_out(run_of):
    limited = flow(simple("gate", type="WAIT"), timeoutSeconds=2, timeoutPolicy="TIME_OUT_WF")
    assert "TIMED_OUT" in stretto(*run_of(limited), code=1).stderr


def test_a_stuck_workflow_that_was_only_started_does_not_cost_the_output(run_of, tmp_path):
    side = write_json(tmp_path / "side.json", flow(simple("gate", type="WAIT"), name="side"))
    start = simple("start", {"startWorkflow": {"name": "side"}}, type="START_WORKFLOW")
    done = stretto(*run_of(flow(start)), "--register", side)
    assert "workflowId" in json.loads(done.stdout)
    assert "left unfinished" in done.stderr


def test_a_task_that_is_routed_to_a_domain_says_so(run_of):
    routed = call("child", workflowDefinition=ECHO, taskToDomain={"echo": "gpu"})
    assert "domain 'gpu'" in stretto(*run_of(flow(routed)), code=2).stderr
