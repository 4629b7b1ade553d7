import json
import re

import pytest

from support.commands import printed_json, stretto, write_json
from support.flows import flow, simple

CALL = simple("call", type="SUB_WORKFLOW", subWorkflowParam={"name": "child"})
FLOW = flow(simple("a", {"n": "${workflow.input.n}"}), CALL)


@pytest.fixture
def dry_run(tmp_path):
    child = write_json(tmp_path / "child.json", flow(simple("b"), name="child"))
    return ("dry-run", write_json(tmp_path / "flow.json", FLOW), "--register", child)


def test_mocks_play_a_workflow_and_its_child_through_a_retry(dry_run, tmp_path):
    mocks = write_json(tmp_path / "mocks.json", {"a": [{"status": "FAILED"}, {}]})
    children = json.dumps({"child": {"b": {"output": {"ok": True}}}})
    arguments = (*dry_run, "--input", '{"n": 1}', "--mocks", f"@{mocks}", "--child-mocks", children)
    played = printed_json(*arguments, "--json")
    assert played["workflow"]["output"]["ok"] is True
    assert played["tasks"][0]["input"] == {"n": 1}
    story = r"a +a +FAILED +1.*a +a +COMPLETED +2.*flow is COMPLETED.*\"ok\":true"
    assert re.search(story, stretto(*arguments).stdout, re.DOTALL)


def test_a_failure_exits_with_1_and_a_missing_mock_with_2(dry_run):
    failing = '{"a": {"status": "FAILED_WITH_TERMINAL_ERROR"}}'
    assert "flow is FAILED" in stretto(*dry_run, "--mocks", failing, code=1).stdout
    assert "No mock is left for a" in stretto(*dry_run, code=2).stderr


@pytest.mark.parametrize(
    ("mocks", "cause"),
    [('{"a": [{"n": 1}]}', "status, output"), ('{"z": [{}]}', "'z'"), ("mocks.json", "@mocks")],
)
def test_mistaken_mocks_are_refused_with_the_cause(dry_run, mocks, cause):
    assert cause in stretto(*dry_run, "--mocks", mocks, code=2).stderr
