"""Scripts, variables, schemas, masked fields and HTTP, as tasks of a run."""

import asyncio
import json

import pytest

from stretto import InvalidArgument, InvalidDefinition
from support.flows import (
    flow,
    inline,
    join,
    noop,
    set_variables,
    simple,
    sub,
    typed,
    with_rules,
)
from support.outcomes import child_of, failure, is_idle, open_runs, until_item
from support.stage import history


def jq(ref, program, **inputs):
    return typed("JSON_JQ_TRANSFORM", ref, {"queryExpression": program} | inputs)


def schema(**properties):
    data = {"type": "object", "required": [*properties], "properties": properties}
    return {"name": "shape", "type": "JSON", "data": data}


@pytest.mark.parametrize(
    ("node", "output"),
    [
        (inline("t", "$.xs.get(1) + $.xs.size()", xs=[5, 6]), {"result": 8}),
        (inline("t", "n", n=2**63 - 1, evaluatorType="value-param"), {"result": 2**63 - 1}),
        (
            typed("LAMBDA", "t", {"scriptExpression": "return {a: $.n} // end", "n": 1}),
            {"result": {"a": 1}},
        ),
        (jq("t", ".xs[] | . * 2", xs=[1, 2]), {"result": 2, "resultList": [2, 4]}),
        (jq("t", "empty"), {"result": None, "resultList": []}),
    ],
)
async def test_each_kind_of_script_gives_its_result(stage, node, output):
    assert await (await stage.start(flow(node))).result() == output


@pytest.mark.parametrize(
    "condition",
    [
        "l['iteration'] < 3",
        "return twice['result'] < limit",
        "'3' not in l and l['1']['twice'] != 0",
    ],
)
async def test_python_serves_inline_tasks_switches_and_loops(stage, condition):
    python = {"evaluatorType": "python"}
    twice = inline("twice", "n * 2", n="${l.output.iteration}", **python)
    loop = typed("DO_WHILE", "l", {"limit": 6}, loopCondition=condition, loopOver=[twice], **python)
    cases = {"true": [inline("last", "f'{n:03}'", n="${twice.output.result}", **python)]}
    choice = typed(
        "SWITCH", "s", {"n": "${twice.output.result}"}, expression="n > 5", decisionCases=cases
    )
    definition = flow(loop, choice | python)
    assert (await stage.client.register(definition)).warnings == []
    assert await (await stage.start(definition)).result() == {"result": "006"}


async def test_a_script_gives_variables_that_its_task_names(stage):
    def setting(source):
        inputs = {"a": 1, "b": None, "_scriptInputs": {"n": "${workflow.variables.a}"}}
        node = typed("SET_VARIABLE", "v", inputs, evaluatorType="python", expression=source)
        return flow(node, variables={"a": 5}, outputParameters={"all": "${workflow.variables}"})

    assert await (await stage.start(setting("{'b': n * 2}"))).result() == {"all": {"a": 1, "b": 10}}
    assert "among its inputs" in (await failure(await stage.start(setting("{'c': 0}")))).reason


async def test_hostile_scripts_fail_their_own_tasks_while_other_runs_carry_on(stage, tmp_path):
    (tmp_path / "private.json").write_text("1")
    causes = {
        "time limit": inline("t", "while (true) {}"),
        "memory": inline("t", "var a = []; while (true) a.push(new ArrayBuffer(3e8))"),
        "environment": jq("t", "env.PATH"),
        "files": jq("t", f'import "private" as $x {{search: "{tmp_path}"}}; $x'),
        "process is not defined": inline("t", "process.env"),
    }
    runs = {
        cause: await stage.start(flow(node, name=f"bad{number}"))
        for number, (cause, node) in enumerate(causes.items())
    }
    assert await (await stage.start(flow(inline("t", "1 + 1")))).result() == {"result": 2}
    for cause, run in runs.items():
        assert cause in (await failure(run)).reason


async def test_a_failed_script_is_retried_at_once_however_often(stage):
    run = await stage.start(flow(jq("t", 'error("no")') | {"retryCount": 300}))
    assert "on attempt 301" in (await failure(run)).reason


async def test_a_fan_out_of_scripts_spans_steps(stage):
    items = [{"expression": "$.__index * 2"}] * 450
    definition = flow(
        typed("FORK_JOIN_DYNAMIC", "f", {"forkTaskType": "INLINE", "forkTaskInputs": items}),
        join("j"),
    )
    output = await (await stage.start(definition)).result()
    assert output == {f"_INLINE_{n}": {"result": 2 * n} for n in range(450)}


async def test_a_switch_script_that_does_not_parse_is_refused_and_others_warn(stage):
    choice = typed(
        "SWITCH", "s", evaluatorType="javascript", expression="1 +", decisionCases={"a": []}
    )
    with pytest.raises(InvalidDefinition, match=r"tasks\[0\].expression"):
        await stage.client.register(flow(choice))
    [warning] = (await stage.client.register(flow(inline("t", "1 +")))).warnings
    assert warning.place == "tasks[0].inputParameters.expression"


async def test_variables_start_as_defined_and_are_overwritten_by_key(stage):
    change = set_variables("v", b="${workflow.variables.a}", c=3)
    wiring = {"all": "${workflow.variables}"}
    run = await stage.start(flow(change, variables={"a": 1, "b": 2}, outputParameters=wiring))
    assert await run.result() == {"all": {"a": 1, "b": 1, "c": 3}}


async def test_variables_past_the_limit_fail_the_task(stage):
    run = await stage.start(
        flow(set_variables("v", big="${workflow.input.big}")), {"big": "x" * 5_000_000}
    )
    assert "larger than the limit of 4 MiB" in (await failure(run)).reason


async def test_a_misnamed_secret_or_an_unlisted_variable_warns_and_then_fails_its_task(stage):
    for node, cause in (
        (simple("t", {"k": "${workflow.secrets}"}), "cannot name a secret"),
        (with_rules(simple("t"), runtimeMetadata=["A KEY"]), "cannot name a secret"),
        (simple("t", {"k": "${workflow.env.PATH}"}), "must list 'PATH'"),
    ):
        [warning] = (await stage.client.register(flow(node), overwrite=True)).warnings
        assert cause in warning.message
        assert cause in (await failure(await stage.client.start("flow"))).reason


async def test_a_start_whose_input_breaks_the_schema_is_refused(stage, backends):
    definition = flow(
        simple("t"), inputSchema=schema(n={"type": "integer"}), inputTemplate={"n": 1}
    )
    with pytest.raises(InvalidArgument, match='n: the value is not of type "integer"'):
        await stage.start(definition, {"n": "seven"})
    assert not await open_runs(backends, stage.namespace)
    assert await is_idle(stage, "t")
    await stage.start(definition)
    parent = await stage.start(flow(sub("call", "flow", {"n": "seven"}), name="parent"))
    assert "does not match its schema" in (await failure(parent)).reason


async def test_schemas_guard_a_task_and_the_output_of_a_run(stage):
    number = schema(n={"type": "integer"})
    rules = {"enforceSchema": True, "inputSchema": number, "outputSchema": number}
    guarded = with_rules(simple("t", {"n": "${workflow.input.n}"}), **rules)
    definition = flow(guarded, outputSchema=schema(n={"maximum": 9}))
    assert "Its input does not match" in (await failure(await stage.start(definition))).reason
    for output, cause in (
        ({}, "Its output does not match"),
        ({"n": 10}, "workflow's output does not"),
    ):
        run = await stage.start(definition, {"n": 1})
        await stage.work("t", output)
        assert cause in (await failure(run)).reason
    run = await stage.start(definition, {"n": 1})
    await stage.work("t", {"n": 2})
    assert await run.result() == {"n": 2}


async def test_a_schema_that_is_wrong_or_leads_elsewhere_is_refused(stage, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    for data in ({"type": "nonsense"}, {"$ref": (tmp_path / "other.json").as_uri()}):
        with pytest.raises(InvalidDefinition, match="The schema is not valid"):
            await stage.client.register(flow(simple("t"), inputSchema={"data": data}))


async def test_masked_fields_reach_workers_and_no_reader(stage):
    child = flow(simple("t", {"login": "${workflow.input}"}), name="child")
    keep = set_variables("v", password="${workflow.input.password}")
    definition = flow(keep, sub("call", child, {"password": "${workflow.variables.password}"}))
    run = await stage.start(definition | {"maskedFields": ["password"]}, {"password": "hunter2"})
    assert await stage.work("t", {"all": [{"password": "hunter2"}]}) == {
        "login": {"password": "hunter2"}
    }
    assert (await run.result())["all"] == [{"password": "***"}]
    for each in (run, await child_of(stage, run, "call")):
        tasks = [task async for task in each.tasks(payloads=True)]
        seen = [
            await each.info(payloads=True, variables=True),
            tasks,
            await stage.client.task(tasks[-1].task_id),
        ]
        assert "hunter2" not in repr(seen)
        assert "***" in repr(seen)


async def test_a_child_and_its_parent_hide_the_fields_of_both(stage):
    both = {"ours": "a", "theirs": "b"}
    child = flow(noop("n"), name="child", maskedFields=["theirs"], outputParameters=both)
    parent = await stage.start(flow(sub("call", child, both), maskedFields=["ours"]))
    await parent.result()

    below = await (await child_of(stage, parent, "call")).info(payloads=True)
    assert below.input == below.output == {"ours": "***", "theirs": "***"}
    [call] = [task async for task in parent.tasks(payloads=True)]
    assert call.input["workflowInput"] == {"ours": "***", "theirs": "***"}
    assert (call.output["ours"], call.output["theirs"]) == ("***", "***")


@pytest.fixture
async def site():
    """Answers with the status that the path names."""

    async def answer(reader, writer):
        status = (await reader.readuntil(b"\r\n\r\n")).split()[1][1:].decode()
        body = json.dumps({"status": int(status)})
        head = f"HTTP/1.1 {status} Word\r\nContent-Length: {len(body)}\r\nConnection: close"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def http(uri, **fields):
    return typed("HTTP", "call", {"http_request": {"uri": uri, "method": "GET"}}, **fields)


async def test_an_http_task_reaches_loopback_only_on_a_developers_server(stage, config, site):
    wiring = {"body": "${call.output.response.body}"}
    run = await stage.start(flow(http(f"{site}/200"), outputParameters=wiring))
    if config:
        assert "127.0.0.1" in (await failure(run)).reason
        assert await history(run) == {"call": ["FAILED_WITH_TERMINAL_ERROR"]}
    else:
        assert await run.result() == {"body": {"status": 200}}


@pytest.mark.parametrize("config", [None], ids=["embedded"])
async def test_an_http_error_is_retried_and_keeps_its_response(stage, site):
    node = with_rules(http(f"{site}/503", optional=True), retryCount=1)
    run = await stage.start(
        flow(node, outputParameters={"code": "${call.output.response.statusCode}"})
    )
    assert await run.result() == {"code": 503}
    assert await history(run) == {"call": ["FAILED", "COMPLETED_WITH_ERRORS"]}


@pytest.mark.parametrize("config", [None], ids=["embedded"])
async def test_an_async_http_task_makes_its_call_and_waits(stage, site):
    run = await stage.start(flow(http(f"{site}/202", asyncComplete=True)))
    await until_item(run, "call", waiting_for="UPDATE")
    await run.signal({"done": True}, ref="call")
    output = await run.result()
    assert (output["response"]["statusCode"], output["done"]) == (202, True)
