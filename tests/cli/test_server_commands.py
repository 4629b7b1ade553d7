import json
import re
import shlex
import signal
import socket
from contextlib import suppress
from http.client import HTTPConnection
from importlib.metadata import version

import pytest

from stretto import BlockingClient, Client, NotFound, Worker, WorkflowFailed, current_task, task
from support.commands import MOVIE, MOVIE_CARD, on_terminal, stretto, write_json
from support.flows import flow, simple
from support.processes import dev_server, free_port, worker_process
from support.waiting import eventually


def test_the_version_and_the_commands_are_listed():
    assert stretto("--version").stdout.strip() == version("stretto")
    listed = set(re.findall(r"^  (\w+)  ", stretto("--help").stdout, re.MULTILINE))
    assert listed >= {"dev", "run", "worker", "register", "start", "status", "remaining"}


def test_register_takes_lists_warns_and_overwrites_only_when_told(command, client, tmp_path):
    file = write_json(tmp_path / "all.json", [flow(simple("x", optinal=1)), {"name": "x"}])
    assert "overwrite" in command("register", file, code=2).stderr
    done = command("register", file, "--overwrite", "--json")
    registered = [(each["name"], each["version"]) for each in json.loads(done.stdout)]
    assert registered == [("flow", 1), ("x", None)]
    assert f"warning: {file}[0]: tasks[0].optinal" in done.stderr
    assert client.definition("flow")["tasks"][0]["name"] == "x"


def test_register_reports_every_file_and_stores_none_if_one_is_bad(command, tmp_path):
    (broken := tmp_path / "broken.json").write_text('{\n"name": }')
    empty = write_json(tmp_path / "empty.json", flow())
    done = command("register", MOVIE[0], broken, empty, tmp_path / "absent.json", "--json", code=2)
    error = json.loads(done.stdout)["error"]
    assert (error["code"], len(error["problems"])) == ("INVALID_DEFINITION", 3)
    assert "line 2" in done.stderr
    refused = command("start", "movie_card", "--json", code=2)
    assert json.loads(refused.stdout)["error"]["code"] == "NOT_FOUND"


def test_empty_lists_are_refused_if_there_is_nothing_else(command, tmp_path):
    empty = write_json(tmp_path / "empty.json", [])
    assert "empty.json is an empty list" in command("register", empty, code=2).stderr
    assert "empty.json is an empty list" in stretto("run", empty, code=2).stderr


def test_start_passes_its_options_and_status_shows_them(command, client):
    options = ("--input", '{"é": 1}', "--priority", 3, "--correlation-id", "c", "--version", 1)
    run_id = command("start", "flow", *options, "--idempotency-key", "k").stdout.strip()
    again = command("start", "flow", "--idempotency-key", "k", "--json")
    assert json.loads(again.stdout) == {"workflow_id": run_id}
    status = json.loads(command("status", run_id, "--json").stdout)
    assert (status["status"], status["priority"], status["correlation_id"]) == ("RUNNING", 3, "c")
    assert (status["input"], status["counts"]["waiting"]) == ({"é": 1}, 1)


def test_remaining_says_what_each_task_waits_for(command, client):
    run = client.start("flow")
    summary, first, second = command("remaining", run.id).stdout.splitlines()
    assert "0 of 2 done" in summary
    assert re.search(r"waiting +a +no worker", first)
    assert re.search(r"not reached +b", second)
    items = json.loads(command("remaining", run.id, "--json").stdout)["items"]
    assert [(item["ref"], item["waiting_for"]) for item in items] == [
        ("a", "NO_WORKER"),
        ("b", None),
    ]


def test_pause_resume_and_terminate_print_the_new_status(command, client):
    run = client.start("flow")
    assert "PAUSED" in command("pause", run.id).stdout
    assert json.loads(command("resume", run.id, "--json").stdout)["status"] == "RUNNING"
    assert "TERMINATED" in command("terminate", run.id, "--reason", "rights expired").stdout
    assert "rights expired" in command("status", run.id, code=1).stdout
    assert "TERMINATED" in command("pause", run.id, code=2).stderr


def test_an_option_beats_the_environment(command, client):
    refused = command("status", client.start("flow").id, "--namespace", "elsewhere", code=2)
    assert "namespace" in refused.stderr


def test_an_argument_that_is_not_text_is_refused(command):
    assert "utf-8" in command("status", "\udcff", code=2).stderr


def test_an_absent_server_exits_with_3():
    address = f"127.0.0.1:{free_port()}"
    done = stretto("start", "flow", "--server", address, "--json", code=3)
    assert json.loads(done.stdout)["error"]["code"] == "UNAVAILABLE"
    assert address in done.stderr


def test_start_waits_for_a_worker_process_with_a_bar_only_on_a_terminal(
    server, namespace, command, tmp_path
):
    command("register", MOVIE[0])
    start = ("start", "movie_card", "--input", '{"movieId": 7}', "--wait")
    with worker_process(tmp_path / "log", MOVIE[2], server.address, "--namespace", namespace):
        piped = command(*start)
        output, drawn = on_terminal(*start, "--server", server.address, "--namespace", namespace)
    assert json.loads(piped.stdout) == json.loads(output) == MOVIE_CARD
    assert "2/2 tasks" in drawn
    assert "2/2" not in piped.stderr


async def test_a_stopped_worker_finishes_its_running_task(server, namespace, client, tmp_path):
    gate, file = tmp_path / "gate", tmp_path / "gated.py"
    file.write_text(
        "import os, time, stretto\n"
        "@stretto.task\n"
        "def a():\n"
        "    print('began', flush=True)\n"
        f"    while not os.path.exists({str(gate)!r}):\n"
        "        time.sleep(0.01)\n"
    )
    run = client.start("flow")
    with worker_process(tmp_path / "log", file, server.address, "--namespace", namespace) as worker:
        await eventually(lambda: "began" in worker.log.read_text())
        worker.popen.terminate()
        await eventually(lambda: not any(queue.workers for queue in client.queues()))
        gate.touch()
        assert worker.popen.wait(20) == 0
    assert next(run.tasks()).status == "COMPLETED"


def test_health_answers_only_to_a_local_host_name(server):
    port = int(re.search(r"HTTP at [\d.]+:(\d+)", server.log.read_text())[1])
    for host, status in ((f"127.0.0.1:{port}", 200), ("pages.example", 400)):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health", headers={"Host": host})
        assert connection.getresponse().status == status
        connection.close()


def test_a_second_server_on_one_folder_or_port_is_refused(server, client, tmp_path):
    def refusal(data, grpc_port, http_port):
        ports = ("--grpc-port", grpc_port, "--http-port", http_port)
        return stretto("dev", "--data", data, *ports, code=2).stderr

    assert "Another server" in refusal(server.log.with_name("data"), 0, 0)
    assert server.address in refusal(tmp_path, server.address.split(":")[1], 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "HTTP" in refusal(tmp_path, 0, taken.getsockname()[1])
    assert client.start("flow").info().status == "RUNNING"


def test_an_interrupted_server_exits_cleanly_and_keeps_its_runs(tmp_path):
    with dev_server(tmp_path) as server, BlockingClient(server.address) as client:
        client.register(flow(simple("a")))
        run = client.start("flow")
        server.popen.send_signal(signal.SIGINT)
        assert server.popen.wait(20) == 0
        server.start()
        assert run.remaining().counts.waiting == 1
    assert "Traceback" not in server.log.read_text()


def test_register_takes_event_handlers(command, client, tmp_path):
    action = {"action": "start_workflow", "start_workflow": {"name": "flow"}}
    handler = {"name": "on_done", "event": "conductor:flow:done", "actions": [action]}
    file = write_json(tmp_path / "handler.json", handler)
    done = command("register", file)
    assert done.stdout == "Registered the event handler on_done\n"
    assert f"warning: {file}: active" in done.stderr
    assert client.event_handler("on_done") == handler


def test_register_shows_once_what_only_the_server_can_find(command, tmp_path):
    script = simple("s", {"evaluatorType": "javascript", "expression": "1 +* 2"}, type="INLINE")
    file = write_json(tmp_path / "flow.json", flow(script, simple("t", type="MYSTERY")))
    warnings = command("register", file).stderr.splitlines()
    assert len(warnings) == 2
    assert any("tasks[1].type" in each and "MYSTERY" in each for each in warnings)
    assert any("tasks[0]" in each and "SyntaxError" in each for each in warnings)
    schema = {"enforceSchema": True, "inputSchema": {"data": {"type": "no such type"}}}
    write_json(file, flow(simple("a"), **schema))
    assert f"{file}: inputSchema.data" in command("register", file, code=2).stderr


def test_start_routes_to_a_workers_domain_and_can_refuse_a_taken_key(
    server, namespace, command, client, tmp_path
):
    command("register", MOVIE[0])
    start = ("start", "movie_card", "--input", '{"movieId": 7}', "--idempotency-key", "k")
    options = ("--namespace", namespace, "--domain", "gpu")
    with worker_process(tmp_path / "log", MOVIE[2], server.address, *options):
        assert json.loads(command(*start, "--domain", "*=gpu", "--wait").stdout) == MOVIE_CARD
    assert "already has" in command(*start, "--idempotency-strategy", "fail", code=2).stderr
    assert "TYPE=DOMAIN" in command(*start, "--domain", "gpu", code=2).stderr


async def test_remaining_says_how_to_follow_a_child_and_send_a_signal(command, client):
    client.register(flow(simple("sign off", type="HUMAN"), name="review"))
    call = simple("call", type="SUB_WORKFLOW", subWorkflowParam={"name": "review"})
    loop = simple("loop", type="DO_WHILE", loopCondition="false", loopOver=[call])
    run = client.start(flow(loop))

    def child_waits():
        children = [each.sub_workflow_id for each in run.tasks() if each.sub_workflow_id]
        with suppress(NotFound):
            return client.run(children[0]).remaining().items[0].waiting_for == "UPDATE"

    # The start is answered before the child has taken a step.
    await eventually(child_waits)
    outer = command("remaining", run.id).stdout
    assert re.search(r"running +loop +round 1\n", outer)
    inner = command(*shlex.split(outer.rpartition(": stretto ")[2])).stdout
    assert re.search(r"waiting +sign off +for a signal", inner)
    command(*shlex.split(inner.rpartition(": stretto ")[2]))
    assert run.result()


async def test_tasks_logs_and_queues_show_a_runs_work(server, namespace, command, client):
    @task
    async def a():
        current_task().log("two\nlines \x1b[2J")
        return {"n": 1}

    run = client.start("flow")
    async with Client(server.address, namespace=namespace) as other, Worker(other, [a]):
        await eventually(lambda: len([*run.tasks()]) == 2)
    first, second = json.loads(command("tasks", run.id, "--json", "--payloads").stdout)
    assert (first["output"], second["status"]) == ({"n": 1}, "SCHEDULED")
    assert re.search(rf"\na +a +COMPLETED +1 .*{first['task_id']}", command("tasks", run.id).stdout)
    assert command("logs", first["task_id"]).stdout.endswith("  two\n    lines \\x1b[2J\n")
    [line] = json.loads(command("logs", first["task_id"], "--json").stdout)
    assert line["text"] == "two\nlines \x1b[2J"
    assert re.search(r"\nb +1 +0 +0 +0 ", command("queues").stdout)
    assert [each["task_type"] for each in json.loads(command("queues", "--json").stdout)] == ["b"]


def test_a_server_lets_definitions_read_only_the_listed_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("HIDDEN", "secret")

    def reading(name):
        return flow(simple("n", type="NOOP"), outputParameters={"v": f"${{workflow.env.{name}}}"})

    with (
        dev_server(tmp_path, "--env", "REGION") as server,
        BlockingClient(server.address) as client,
    ):
        assert client.execute(reading("REGION")) == {"v": "eu"}
        with pytest.raises(WorkflowFailed, match="HIDDEN"):
            client.execute(reading("HIDDEN"))
