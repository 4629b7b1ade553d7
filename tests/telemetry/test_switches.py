"""Turning telemetry on, and leaving it off."""

import json
import re
import subprocess

import httpx
import pytest

from stretto import Client
from stretto_access.tokens import create_token
from support.commands import MOVIE, MOVIE_CARD, environment, stretto
from support.flows import flow, noop
from support.processes import STRETTO, Process, free_port
from support.routers import issue
from support.waiting import eventually

RUN = ("run", *MOVIE, "--input", '{"movieId": 7}')


def dev(folder, **env):
    options = ("--data", folder / "data", "--grpc-port", 0, "--http-port", 0)
    return Process(folder / "dev.log", "dev", *options, ready="is ready", env=env)


def test_with_telemetry_off_none_of_its_libraries_is_imported():
    env = environment(PYTHONPROFILEIMPORTTIME="1")

    imported = subprocess.run(
        [STRETTO, *RUN], env=env, capture_output=True, text=True, check=True
    ).stderr

    assert "stretto_telemetry.engine_hooks" in imported
    assert not re.search(r"opentelemetry|prometheus_client", imported)


def test_a_variable_that_is_meant_for_other_programs_costs_only_a_warning():
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "zipkin"}

    done = stretto(*RUN, env=env)

    assert json.loads(done.stdout) == MOVIE_CARD
    assert "OTEL_TRACES_EXPORTER must be one of: otlp, none" in done.stderr


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"STRETTO_METRICS_PORT": "9464", "STRETTO_METRICS_HOST": "0.0.0.0"}, "needs a token file"),
        ({"STRETTO_METRICS_PORT": "high"}, "a port from 0 to 65535"),
        ({"STRETTO_METRICS_PROT": "9464"}, "names no setting"),
        ({"STRETTO_METRICS_PORT": "0", "STRETTO_METRICS_TOKEN_FILE": "absent.json"}, "absent.json"),
        ({"STRETTO_LOG_FORMAT": "xml"}, "must be one of: text, json"),
    ],
)
def test_a_bad_setting_stops_a_server_with_the_cause(env, cause, tmp_path):
    options = ("--data", tmp_path, "--grpc-port", 0, "--http-port", 0)

    [line] = stretto("dev", *options, env=env, code=2).stderr.splitlines()

    assert cause in line


async def test_metrics_need_their_credential_and_a_lost_collector_holds_nothing_up(tmp_path):
    tokens, port = tmp_path / "scrapers.json", free_port()
    scraper, user = create_token(tokens, None, None)[1], issue(tokens)
    env = {
        "STRETTO_METRICS_PORT": str(port),
        "STRETTO_METRICS_TOKEN_FILE": str(tokens),
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",
    }

    def get(path, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        url = f"http://127.0.0.1:{port}{path}"
        return httpx.get(url, headers=headers, trust_env=False, verify=False, timeout=60)

    with dev(tmp_path, **env) as server:
        async with Client(re.search(r"gRPC at (\S+),", server.output())[1]) as client:
            await client.execute(flow(noop("a"), name='café "au"\\lait'))

        assert [get("/metrics", token).status_code for token in (None, user)] == [401, 401]
        assert get("/health").status_code == 200
        for line in (r'workflow="café \"au\"\\lait"} 1.0', 'le="0.0025"'):
            await eventually(lambda line=line: line in get("/metrics", scraper).text)
        assert server.terminate() == 0
