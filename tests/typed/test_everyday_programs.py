"""Types and idioms that the generated programs lack give what they give as plain Python."""

import subprocess
import sys
from dataclasses import dataclass, field

import attrs
import msgspec
from pydantic import RootModel

from stretto import parallel_map, task, workflow
from stretto.testing import Rehearsal
from typed.stock import mix

RANKS = {"10": 1, "2": 2, "a": 3}


class Sparse(msgspec.Struct, omit_defaults=True):
    n: int = 0


@attrs.define
class Attributed:
    n: int


class Counts(RootModel[dict[str, int]]):
    pass


class Sizes(RootModel[list[int]]):
    pass


@dataclass
class Traced:
    trace: int = field(default=0, kw_only=True)
    n: int = 0


@task
def sparse(n: int) -> Sparse:
    return Sparse(n)


@task
def attributed(n: int) -> Attributed:
    return Attributed(n)


@task
def counts(n: int) -> Counts:
    return Counts({"n": n})


@task
def sizes(n: int) -> Sizes:
    return Sizes([n])


@workflow
def passed_on(n: int) -> tuple[Sparse, Attributed, Counts, Sizes, list[Sparse]]:
    return sparse(n), attributed(n), counts(n), sizes(n), parallel_map(sparse, [0, n])


@workflow
def built(n: int) -> Traced:
    return Traced(n)


@workflow
def in_order(ranks: dict[str, int], n: int) -> list[object]:
    seen = ""
    for name, rank in ranks.items():
        seen += f"{name}={rank} "
    return [seen, list(ranks), list(ranks.values()), list(RANKS), list({9: n, 1: 0}.values())]


@workflow
def looked_up(titles: dict[int, str] | None, n: int) -> tuple[str, bool]:
    known = titles or {}
    return known.get(n, "unknown"), n in known


@workflow
def set_beside_a_return(n: int) -> int:
    found = 0
    if n < 0:
        return -1
    if mix(n) > 9:
        return -2
    if mix(n):
        found = mix(n + 1)
    return found


NEWLINE, QUOTED = "\n", "it's \"\\"


@workflow
def with_escapes(ns: list[int]) -> str:
    return f"{{{NEWLINE.join(map(str, ns))}}} {QUOTED!r:>{len(NEWLINE) + 12}}"


@workflow
def one_call_for_each(count: int) -> int:
    return sum([mix(n + 1) for n in range(count)])


async def test_a_run_gives_what_the_function_gives():
    async with Rehearsal() as rehearsal:
        for flow, *arguments in [
            (passed_on, 5),
            (built, 5),
            (with_escapes, [1, 2]),
            (one_call_for_each, 300),
            (set_beside_a_return, 5),
            (set_beside_a_return, 0),
            (in_order, RANKS, 5),
            (looked_up, {5: "M"}, 5),
            (looked_up, None, 5),
        ]:
            assert await rehearsal.run_async(flow, *arguments) == flow(*arguments)


def test_a_command_loads_neither_the_compiler_nor_a_server():
    script = "import sys, stretto_cli.command_list as c; c.app_for(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "stretto" in loaded
    assert not {"stretto._compiler.graph", "regex", "aiohttp", "pydantic", "rich"} & set(loaded)
