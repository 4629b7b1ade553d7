"""Mistakes in options, files and addresses end in a clear error, never in silence or a wait."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from stretto import BlockingClient, InvalidArgument, Unavailable
from stretto_cli.command_list import app_for
from support.commands import MOVIE, ROOT, printed_json, stretto, write_json
from support.flows import flow, simple
from support.processes import dev_server, free_port

ABORTING = """
from stretto import current_task, task

class Abort(BaseException):
    pass

@task
def aborts():
    if current_task().attempt == 1:
        raise Abort
    return current_task().attempt
"""


def test_a_worker_file_that_exits_on_import_is_no_success(tmp_path):
    (script := tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    error = printed_json("run", MOVIE[0], "--worker", script, "--json", code=2)["error"]
    assert "line 2" in error["message"]
    assert "__main__" in error["message"]


def test_a_base_exception_fails_its_attempt(tmp_path):
    (workers := tmp_path / "aborting.py").write_text(ABORTING)
    definitions = [flow(simple("aborts")), {"name": "aborts", "retryDelaySeconds": 0}]
    file = write_json(tmp_path / "flow.json", definitions)
    assert printed_json("run", file, "--worker", workers) == {"result": 2}


@pytest.mark.parametrize("port", ["0", "65536", "74000", "²"])
def test_a_port_that_cannot_exist_is_refused(port):
    with pytest.raises(InvalidArgument, match="host:port"):
        BlockingClient(f"127.0.0.1:{port}")


def test_the_http_port_is_told_from_a_missing_server(tmp_path):
    with (
        dev_server(tmp_path, "--no-index", "--http-port", port := free_port()),
        BlockingClient(f"127.0.0.1:{port}", patience=0) as client,
        pytest.raises(Unavailable, match="Give the gRPC address"),
    ):
        client.queues()


def test_every_option_with_one_value_is_refused_twice():
    commands = get_command(app_for()).commands
    tried = set()
    for command in (*commands.values(), *commands["token"].commands.values()):
        for option in command.params:
            if option.param_type_name == "option" and not (option.is_flag or option.multiple):
                tried.add(name := option.opts[0])
                with pytest.raises(Exception, match=f"Give {name} only once"):
                    command.make_context(name, [name, "1", f"{name}=2"])
    assert tried >= {"--input", "--server", "--config", "--role"}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--data=a", "--data=b"], 2),
        (["--index", "--no-index"], 2),
        (["--proxy-ends-tls", "--proxy-ends-tls"], 0),
        (["--env=A", "--env=B"], 0),
    ],
)
def test_only_a_repeat_that_loses_something_is_refused(options, code):
    assert CliRunner().invoke(app_for("dev"), ["dev", *options, "--help"]).exit_code == code


def test_the_services_script_refuses_a_repeated_option(tmp_path):
    twice = ("--state", tmp_path / "a", "--state", tmp_path / "b")
    done = stretto("status", *twice, program=ROOT / "deploy/services", code=2)
    assert "--state: give it only once" in done.stderr


def test_a_worker_or_runner_refuses_the_routing_that_a_start_takes(tmp_path):
    nowhere = ("--server", f"127.0.0.1:{free_port()}")
    said = stretto("worker", MOVIE[2], *nowhere, "--domain", "encode=gpu", code=2).stderr
    assert "a domain alone, such as 'gpu'" in said
    (file := tmp_path / "runner.toml").write_text('domain = "CONTAINER=gpu"\n[images.alpine]\n')
    assert "a domain alone" in stretto("runner", "--config", file, *nowhere, code=2).stderr


def test_two_definitions_that_differ_under_one_name_are_refused(tmp_path):
    one = write_json(tmp_path / "one.json", [flow(simple("t")), {"name": "t", "retryCount": 1}])
    other = write_json(tmp_path / "other.json", {"name": "t", "retryCount": 2})
    nowhere = ("--server", f"127.0.0.1:{free_port()}")
    for command in (("register", one, other, *nowhere), ("dry-run", one, "--register", other)):
        assert f"{one}[1] and {other} define 't' differently" in stretto(*command, code=2).stderr
    stretto("dry-run", one, "--register", one, "--mocks", '{"t": [{}]}')
