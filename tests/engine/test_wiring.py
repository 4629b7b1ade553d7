import json

from support.flows import flow, fork, join, simple, with_rules
from support.outcomes import failure

DATA = {
    "names": [{"year": 1927, "n": 1}, {"year": 1931, "n": 2}, {"year": 1933, "n": 3}],
    "a.b": "dotted",
    "map": {"k": ["zero", "one"]},
    "text": "x",
}
PATHS = {
    "${get-it.output.names[0].year}": 1927,
    "${$.get-it.output.text}": "x",
    "${get-it.output['a.b']}": "dotted",
    "${get-it.output.names[*].year}": [1927, 1931, 1933],
    "${get-it.output..n}": [1, 2, 3],
    "${get-it.output.names.length()}": 3,
    "${get-it.output.names[?(@.n > 2)].year}": [1933],
    "${get-it.output.names[?(@.n > 9)]}": [],
    "${get-it.output.names[0:2].n}": [1, 2],
    "${get-it.output.names[0,2].n}": [1, 3],
    "${get-it.output.names[-1].n}": 3,
    "${get-it.output.names[7].n}": None,
    "${get-it.output.absent.deeper}": None,
    "${get-it.output.map.${workflow.input.key}[${workflow.input.i}]}": "one",
    "${${workflow.input.ref}.output.text}": "x",
    "${get-it.output.map} and ${get-it.output.absent}": "{k=[zero, one]} and null",
    "$${get-it.output.text}": "${get-it.output.text}",
}


async def test_paths_read_an_earlier_output(stage):
    definition = flow(simple("get-it"), simple("use", {path: path for path in PATHS}))
    await stage.start(definition, {"key": "k", "i": 1, "ref": "get-it"})
    await stage.work("get-it", DATA)
    assert await stage.work("use") == PATHS


async def test_a_task_reads_the_fields_of_the_run_and_of_other_tasks(stage):
    own = ("workflowId", "workflowType", "version", "correlationId", "status", "variables")
    other = ("input", "taskId", "taskType", "referenceTaskName", "retryCount", "workerId")
    inputs = {field: f"${{workflow.{field}}}" for field in own}
    inputs |= {field: f"${{a.{field}}}" for field in other} | {"me": "${CPEWF_TASK_ID}"}
    definition = flow(
        simple("a", {"x": 1}, name="first"), simple("b", inputs), version=4, variables={"v": 1}
    )
    run = await stage.start(definition, correlation_id="order-9")
    await stage.report(first := await stage.take("first"))
    second = await stage.take("b")
    assert json.loads(second.input_json) == {
        **{"workflowId": run.id, "workflowType": "flow", "version": 4, "status": "RUNNING"},
        **{"correlationId": "order-9", "variables": {"v": 1}, "input": {"x": 1}},
        **{"taskId": first.task_id, "taskType": "first", "referenceTaskName": "a"},
        **{"retryCount": 0, "workerId": "tester", "me": second.task_id},
    }
    assert (second.workflow_id, second.workflow_name, second.ref) == (run.id, "flow", "b")
    assert (second.attempt, second.correlation_id) == (1, "order-9")


async def test_large_integers_and_any_text_pass_unchanged_and_unexpanded(stage):
    data = {"max": 2**63 - 1, "min": -(2**63), "unsigned": 2**64 - 1, "odd": 2**53 + 1}
    data |= {"題名": "千と千尋 🎬 \u0000 ß", "trap": "${workflow.workflowId}"}
    definition = flow(
        simple("étape", {"all": "${workflow.input}"}),
        name="流れ",
        outputParameters={"all": "${étape.output}", "text": "n=${étape.output.max}"},
    )
    run = await stage.start(definition, data)
    assert await stage.work("étape", data) == {"all": data}
    assert await run.result() == {"all": data, "text": "n=9223372036854775807"}


async def test_input_templates_fill_absent_and_null_keys(stage):
    template = {"absent": "${workflow.input.a}", "null": 2, "given": {"deep": 3}, "lost": 4}
    await stage.client.register_task({"name": "t", "inputTemplate": template})
    inputs = {"null": None, "given": {"own": 1}, "lost": "${workflow.input.missing}"}
    await stage.start(flow(simple("t", inputs), inputTemplate={"a": "default"}), {})
    assert await stage.work("t") == {"absent": "default", "null": 2, "given": {"own": 1}, "lost": 4}


async def test_a_retry_resolves_afresh_and_sees_its_failed_attempt(stage):
    await stage.start(flow(with_rules(simple("a", {"before": "${a.reasonForIncompletion}"}))))
    assert await stage.work("a", status="FAILED", reason="disk full") == {"before": None}
    assert await stage.work("a") == {"before": "disk full"}


async def test_the_default_output_is_of_the_last_task_created_not_the_last_to_finish(stage):
    branches = [simple("a"), simple("a2")], [simple("b")]
    run = await stage.start(flow(fork("f", *branches), join("j", "a2", "b")))
    await stage.work("a")
    await stage.work("a2", {"from": "a2"})
    await stage.work("b", {"from": "b"})
    assert await run.result() == {"from": "a2"}


async def test_a_failed_run_has_its_output_too(stage):
    run = await stage.start(flow(simple("a"), outputParameters={"got": "${a.output.part}"}))
    await stage.work("a", {"part": 1}, "FAILED_WITH_TERMINAL_ERROR")
    assert (await failure(run)).output == {"got": 1}


async def test_an_unknown_type_is_queued_under_the_type(stage):
    run = await stage.start(flow(simple("a", type="TRANSCODE")))
    await stage.work("TRANSCODE", {"ok": True})
    assert await run.result() == {"ok": True}
