"""A tiny run of each load test. They check their own results, so a report must have no problem."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

import load
from strain.site import Site
from strain.soak import growing, growing_logs
from strain.swarms import swarm


async def perform(site, command):
    report = await load.perform(site, load.parse_options(command.split()))
    assert report.problems == []
    return report.figures


@pytest.mark.alone
async def test_each_locust_scenario_runs_on_a_cluster_through_the_router(settings, tmp_path):
    with ExitStack() as stack:
        site = Site(tmp_path, stack, settings)
        wide = await perform(site, "wide --tasks 50 --users 2 --rounds 1")
        assert (wide["workflows"], wide["dispatch_ms"]["count"]) == (2, 100)
        streams = await perform(site, "streams --streams 30 --seconds 1")
        assert streams["streams_that_still_delivered"] == 30
        # Its warm-up is the scenario `small`.
        tenants = await perform(site, "tenants --flooders 100 --seconds 1 --warm-up 1")
        assert tenants["flood_accepted"] and tenants["quiet_p99_flooded_over_alone"] > 0
        assert tenants["flooded_evaluation_ms"]["count"] >= 9
        # Too short to judge growth by.
        soak = await load.perform(site, load.parse_options(["soak", "--seconds=1", "--rate=10"]))
        assert any(sample["entries"] for sample in soak.figures["shard_logs"])


async def test_the_long_tests_run_on_the_embedded_server_and_a_lost_result_fails(tmp_path):
    with ExitStack() as stack:
        site = Site(tmp_path, stack, None)
        # No workflow is registered yet.
        failed = await swarm(site, "wide", 1, timeout=120, width=1, rounds=1)
        assert "no workflow 'fan_out'" in failed.problems[0]
        overload = await perform(site, "overload --seconds 1 --gauge-seconds 1")
        assert overload["starts"]["accepted"] and overload["lost_or_wrong"] == 0
        # Too short to judge memory by.
        soak = await load.perform(site, load.parse_options(["soak", "--seconds=1", "--rate=10"]))
        assert soak.figures["end_to_end_ms"]["count"] == 10
        assert soak.figures["memory_MiB"][-1].keys() == {"second", "server", "indexer"}


def test_one_command_holds_waiting_runs_across_a_restart(tmp_path):
    options = ["waiting", "--runs=40", "--seconds=1", "--json", "--keep", tmp_path / "kept"]
    done = subprocess.run([sys.executable, load.__file__, *options], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["figures"]["seconds_from_restart_to_full_queues"] > 0


def test_a_soak_objects_to_steady_growth_and_not_to_caches_that_fill():
    samples = [{"leaking": 100 + 3 * n, "filling": min(100 + 9 * n, 180)} for n in range(20)]
    assert growing(samples) == ["The leaking still grows: from 136 to 151 MiB."]


def test_a_soak_objects_to_a_log_that_is_not_trimmed_and_not_to_one_that_swings():
    swinging = [{"entries": 400 * (n % 2), "disk_MiB": 1} for n in range(20)]
    assert growing_logs(swinging) == []
    assert growing_logs([{"entries": 1000 * n, "disk_MiB": n} for n in range(20)]) == [
        "The log still grows: from 12000 to 17000 entries.",
        "The log's table still grows: from 12 to 17 MiB.",
    ]
