"""What Python has added since 3.11. Each test runs on the versions that can express it."""

import runpy
import sys
from textwrap import dedent

import pytest

from stretto import CompileError, TaskTrial
from stretto.testing import Rehearsal


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason="needs a newer Python")


@pytest.fixture
def load_deferred(tmp_path):
    """Imports source whose annotations are not evaluated at once, as is the rule from 3.14."""

    def imported(source):
        future = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
        prelude = "from dataclasses import dataclass\nfrom stretto import task, workflow\n"
        (path := tmp_path / "flow.py").write_text(future + prelude + dedent(source))
        return runpy.run_path(str(path))

    return imported


async def test_a_tasks_annotations_may_name_what_comes_later_or_never(load_deferred):
    module = load_deferred("""
        @task
        def total(reels: list[Reel] | None, note: OnlyForMypy, more: list[OnlyForMypy]) -> Reel:
            return Reel(sum(reel.feet for reel in reels) + note + more[0])

        @dataclass
        class Reel:
            feet: int

        @workflow
        def measure(feet: int) -> int:
            return total([Reel(feet), Reel(2)], 10, [100]).feet
    """)
    assert await Rehearsal().run_async(module["measure"], 1) == 113
    refused = await TaskTrial(module["total"]).run(reels=[{"feet": "x"}], note=0, more=[0])
    assert refused.status == "FAILED_WITH_TERMINAL_ERROR"


@pytest.mark.parametrize("annotation", ["Later", "list[Later]", "Later | None"])
def test_a_workflows_annotations_may_not(load_deferred, annotation):
    with pytest.raises(CompileError, match="Annotate `given` with a type that is defined above"):
        load_deferred(f"""
            @workflow
            def early(given: {annotation}) -> int:
                return 1
        """)


@since(3, 12)
def test_an_alias_made_with_type(load):
    module = load("""
        type Boxes = list[Box]

        @task
        def sizes(boxes: Boxes) -> list[int]:
            return [box.size for box in boxes]

        @workflow
        def flow(boxes: Boxes) -> int:
            return sizes(boxes)[0] + boxes[0].size
    """)
    assert Rehearsal().run(module["flow"], [module["Box"](4, "", [])]) == 8


@since(3, 14)
def test_a_template_string_is_refused(load):
    with pytest.raises(CompileError):
        load("""
            @workflow
            def flow(n: int) -> str:
                return t"{n}"
        """)


@since(3, 15)
def test_a_workflow_calls_what_was_imported_lazily(load):
    module = load("""
        lazy from typed.stock import Box as Crate, mix as blend

        @workflow
        def flow(crate: Crate) -> int:
            return blend(crate.size, b=0)
    """)
    assert Rehearsal().run(module["flow"], module["Box"](1, "", [])) == 4


@since(3, 15)
@pytest.mark.parametrize("written", ["[*row for row in rows]", "list(*row for row in rows)"])
def test_unpacking_in_a_comprehension_is_refused(load, written):
    with pytest.raises(CompileError):
        load(f"""
            @workflow
            def flow(rows: list[list[int]]) -> list[int]:
                return {written}
        """)
