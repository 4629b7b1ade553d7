"""The examples, through the command line, a rehearsal and mypy."""

import asyncio
import re
import runpy
import sys
from pathlib import Path

from stretto.testing import Rehearsal
from support.commands import EXAMPLES, ROOT, printed_json, stretto

TYPED = EXAMPLES / "typed"


def test_get_then_wrap():
    output = printed_json("run", TYPED / "movie.py", "--input", '{"movie_id": 7}')
    assert output == {"result": {"text": "Metropolis (1927)"}}


def test_submit_poll_then_publish_or_flag():
    encode, rehearsal = runpy.run_path(str(TYPED / "encode.py"))["encode"], Rehearsal()
    assert rehearsal.run(encode, "good", poll_seconds=600) == "published job-good"
    names = [call.name for call in rehearsal.calls]
    assert names == ["submit_job", "poll_job", "poll_job", "publish"]
    assert rehearsal.elapsed_seconds == 600
    assert rehearsal.run(encode, "damaged") == "flagged job-damaged: done with quality 0.4"


def test_three_branches_and_a_sub_workflow():
    assert printed_json("run", TYPED / "page.py", "--input", '{"movie_id": 7}')["result"] == {
        "title": "Metropolis",
        "artwork": "posters/7.jpg",
        "cast": ["Maria", "Freder"],
        "translations": ["de/Metropolis", "fr/Metropolis"],
    }


def test_a_map_over_30000_items():
    output = printed_json("run", TYPED / "squares.py", "--concurrency", 500)
    assert output == {"result": sum(number * number for number in range(1, 30_001))}


async def test_register_stores_what_compile_prints(stage):
    place = ("--server", stage.address, "--namespace", stage.namespace)
    registered = await asyncio.to_thread(stretto, "register", TYPED / "page.py", *place)
    assert registered.stderr == ""
    stored = [await stage.client.definition(name) for name in ("localize_page", "prepare_page")]
    assert await asyncio.to_thread(printed_json, "compile", TYPED / "page.py") == stored


def test_a_file_with_several_workflows_needs_one_named(tmp_path):
    source = "from stretto import workflow\nprint('imported')\n"
    source += "".join(f"@workflow\ndef {name}() -> str:\n    return '{name}'\n" for name in "ab")
    (path := tmp_path / "two.py").write_text(source)
    assert "two.py:FUNCTION, with one of: a, b." in stretto("run", path, code=2).stderr
    assert printed_json("compile", f"{path}:b")["outputParameters"] == {"result": "b"}
    path.write_text(source.replace("'b'", "input()"))
    assert f"error: {path}:8: A workflow cannot call" in stretto("compile", path, code=2).stderr


def test_mypy_passes_the_examples_and_rejects_each_mistake():
    mistakes = Path(__file__).with_name("mistakes.py")
    files = (mistakes, *TYPED.glob("*.py"))
    report = stretto("-m", "mypy", *files, program=sys.executable, cwd=ROOT, code=1).stdout
    found = re.findall(r"^\S*?(\w+\.py):(\d+): error: .*\[([\w-]+)\]$", report, re.MULTILINE)
    expected = [
        (mistakes.name, str(number), marked[1])
        for number, line in enumerate(mistakes.read_text().splitlines(), 1)
        if (marked := re.search(r"  # ([\w-]+)$", line))
    ]
    assert found == expected, report
