import pytest

from support.scripts import jq, value_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

DATA = {"rows": [1, 2], "env": "prod", "id": 2**63 - 1}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (".rows[]", [1, 2]),
        ("empty", []),
        ("{id}, (.id | tostring)", [{"id": 2**63 - 1}, str(2**63 - 1)]),
        ('.env | gsub("o"; "0") # a comment \\', ["pr0d"]),
        ('(.env, .absent) | ltrimstr("pr")', ["od", None]),
        ('{env, input: "halt $ENV"}', [{"env": "prod", "input": "halt $ENV"}]),
        ("def debug: 1; .env as $env | debug, $env", [1, "prod"]),
    ],
)
async def test_the_value_lists_every_result(sandbox, source, expected):
    assert await value_of(sandbox, jq(source, DATA)) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (".env - 1", "cannot be subtracted"),
        ('1, error("no")', "no"),
        ('error("")', "empty error"),
        ("1), (2", "syntax error"),
        ("1\0", "NUL"),
        ("1e1000", "too large to store"),
        ("env.HOME", "cannot read the environment"),
        ("try env catch 1", "cannot read the environment"),
        ('"\\($ENV.HOME)"', "cannot read the environment"),
        ("{$ENV}", "cannot read the environment"),
        ("$__loc__", "cannot read files"),
        ("get_search_list", "cannot read files"),
        ("input", "no input"),
        ("input_filename", "no input"),
        ('debug("x")', "no output"),
        ("stderr", "no output"),
        ("halt", "cannot stop"),
        ("halt_error(1)", "cannot stop"),
    ],
)
async def test_a_failure_names_its_cause(sandbox, source, cause):
    assert cause in (await sandbox.run(jq(source, DATA))).error


@pytest.mark.parametrize(
    "source",
    [
        'import "own" as $own {search: "DIR"}; $own',
        'include "own" {search: "DIR"}; own',
        '"own" | modulemeta',
    ],
)
async def test_a_program_cannot_read_a_file(sandbox, tmp_path, source):
    (tmp_path / "own.json").write_text("7")
    (tmp_path / "own.jq").write_text("def own: 7;")
    result = await sandbox.run(jq(source.replace("DIR", str(tmp_path))))
    assert "cannot read files" in result.error


async def test_check_parses_without_running(sandbox):
    assert await sandbox.check("jq", "def f: f; f") == ""
    assert "syntax error" in await sandbox.check("jq", ".env |")
    assert "environment" in await sandbox.check("jq", "env")
