import asyncio
import json
import re

import pytest

from stretto import NotFound, WorkflowFailed
from support.commands import answering, stretto
from support.entities import entity, numbers_in
from support.flows import flow, simple
from support.processes import free_port
from support.routers import routing, write_table
from support.waiting import eventually

GATED = flow(
    simple("gate", {"n": "${workflow.input.n}"}, type="WAIT"),
    simple("work"),
    name="gated",
    outputParameters={"gate": "${gate.output}", "work": "${work.output}"},
)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_refusal_is_reported_and_the_other_runs_are_steered(command, client):
    first, ended, last = [client.start("flow") for _ in range(3)]
    ended.terminate()
    done = command("pause", first.id, ended.id, "absent", last.id, code=2)
    assert done.stdout.splitlines() == [f"{run.id} is PAUSED" for run in (first, last)]
    wrong_state, absent, summary = done.stderr.splitlines()
    assert ended.id in wrong_state and "absent" in absent and "2 of 4" in summary
    answers = lines(command("resume", first.id, ended.id, "--json", code=2))
    assert answers[0] == {"workflow_id": first.id, "status": "RUNNING"}
    assert (answers[1]["workflow_id"], answers[1]["error"]["code"]) == (ended.id, "WRONG_STATE")


def test_ids_come_from_standard_input_and_each_counts_once(command, client):
    ids = [client.start("flow").id for _ in range(120)]
    done = command("terminate", ids[0], "-", "--json", input="\ufeff" + "\r\n".join(ids) + "\n\n")
    assert lines(done) == [{"workflow_id": each, "status": "TERMINATED"} for each in ids]
    assert "No ids" in command("terminate", "-", input="").stderr
    assert "Only one" in command("signal", "-", "--output", "-", input=ids[0], code=2).stderr


async def test_many_runs_are_steered_in_one_request(command, client, server, namespace, tmp_path):
    ids = [client.start("flow").id for _ in range(20)]
    one_request = {namespace: {"cluster": "only", "requests_per_second": 0.01}}
    http = re.search(r"HTTP at (?:http://)?([\d.:]+)", server.output())[1]
    only = {"control_planes": [{"grpc": server.address, "http": http}]}
    table = write_table(tmp_path / "router.toml", {"only": only}, one_request)
    async with routing(table) as router:
        done = await asyncio.to_thread(command, "pause", *ids, "--server", router.address)
    assert done.stdout.splitlines() == [f"{each} is PAUSED" for each in ids]


def test_an_absent_server_stops_a_long_list_early_with_3():
    ids = "\n".join(map(str, range(1000)))
    done = stretto("pause", "-", "--server", f"127.0.0.1:{free_port()}", input=ids, code=3)
    assert "900 of 1,000 were not tried" in done.stderr


def test_skip_and_signal_carry_their_payloads(command, client):
    run = client.start(GATED)
    command("skip", run.id, "--ref", "work", "--output", '{"by": "hand"}')
    [answer] = lines(command("signal", run.id, "--output", "-", "--json", input='{"ok": true}'))
    assert client.task(answer["task_id"]).ref == "gate"
    assert run.result() == {"gate": {"ok": True}, "work": {"by": "hand"}}


def test_a_signal_can_fail_a_task_or_come_early(command, client):
    run = client.start(flow(simple("now", type="WAIT"), simple("later", type="WAIT")))
    failing = ("--status", "failed_with_terminal_error", "--reason", "no rights")
    assert "kept" in command("signal", run.id, "--ref", "later", *failing).stdout
    assert "ended the task" in command("signal", run.id).stdout
    with pytest.raises(WorkflowFailed, match="no rights"):
        run.result()


def test_a_signal_with_an_id_counts_once_and_status_shows_the_newest_run(command, client):
    run = client.start(entity(), {"seen": ""})
    for number in (1, 1, 2):
        command("signal", run.id, "--signal-id", number, "--output", f'{{"n": {number}}}')
    run.signal({"stop": True})
    assert numbers_in(run.result()) == [1, 2]
    assert f"first run   {run.id}" in command("status", run.id).stdout


async def test_a_command_to_a_chain_prints_the_status_of_the_run_that_took_it(command, client):
    first = client.start(entity(), {"seen": ""})
    first.signal({"n": 1})
    await eventually(lambda: first.info(newest=True).workflow_id != first.id)
    assert command("pause", first.id).stdout == f"{first.id} is PAUSED\n"
    first.delete()
    assert command("terminate", first.id).stdout == f"{first.id} is TERMINATED\n"


async def test_ended_runs_are_retried_rerun_and_restarted(command, client):
    client.register(GATED)
    run = client.start("gated", {"n": 1})

    async def reopened(*arguments):
        run.terminate()
        assert command(*arguments, run.id).stdout == f"{run.id} is RUNNING\n"
        # Taking up another definition is a step of its own.
        return (await eventually(lambda: [*run.tasks(payloads=True)]))[-1]

    retried = await reopened("retry", "--resume-children")
    assert (retried.attempt, retried.input) == (2, {"n": 1})
    rerun = await reopened("rerun", "--task-id", retried.task_id, "--task-input", '{"n": 2}')
    assert rerun.input == {"n": 2}
    rerun = await reopened("rerun", "--input", '{"n": 3}', "--correlation-id", "c")
    assert rerun.input == {"n": 3}
    assert run.info().correlation_id == "c"
    client.register(flow(simple("newer"), name="gated", version=2))
    assert (await reopened("restart", "--use-latest")).ref == "newer"
    assert "superseded" in command("tasks", run.id, "--superseded").stdout


def test_delete_asks_on_a_terminal_and_elsewhere_needs_yes(server, namespace, command, client):
    first, second = client.start("flow"), client.start("flow")
    delete = ("delete", first.id, "--server", server.address, "--namespace", namespace)
    assert "--yes" in command(*delete, input="y\n", code=2).stderr
    assert "for good? [y/N]" in answering("", *delete, code=2).stderr
    assert first.info().status == "RUNNING"
    assert answering("y", *delete).stdout == f"{first.id} is deleted\n"
    command("delete", "-", "--yes", input=second.id)
    for run in (first, second):
        with pytest.raises(NotFound):
            run.info()
