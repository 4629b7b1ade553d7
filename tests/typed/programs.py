"""Writes random workflow functions from every construct that the compiler supports."""

import random
import re
from textwrap import indent

HEADER = """\
from stretto import all_of, awaited, fork, parallel_map, sleep, workflow
from typed.stock import *

@workflow
def generated(i: int, s: str, o: int | None, xs: list[int]) -> tuple[
    int, int, str, bool, float, int | None, list[int], Box
]:
    j, b, f, box = 1, False, 0.5, Box(2, "box", [1])
"""
RESULT = "return i, j, s, b, f, o, xs, box"
INTEGERS = [0, 1, 2, 3, -1, -7, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]
STRINGS = [
    "",
    "a",
    "null",
    "true",
    "0",
    "$",
    "${workflow.input.i}",
    "\uff5e",
    "\U0001f3ac",
    "'\"\\",
]

NAMES = {
    "int": ["i", "j"],
    "str": ["s"],
    "bool": ["b"],
    "float": ["f"],
    "maybe": ["o"],
    "list": ["xs"],
    "box": ["box"],
}
LEAVES = {
    "int": [*map(repr, INTEGERS), "box.size", "len(xs)", "len(s)"],
    "str": [*map(ascii, STRINGS), "box.label"],
    "bool": ["True", "False"],
    "float": ["0.0", "1.0", "-2.5", "0.1", "1e16", "1e-7"],
    "maybe": ["None", "0", "box.spare"],
    "list": ["[]", "[1, 2]", "box.parts"],
    "box": [],
}
# `<kind>` stands for an expression, and `<kind!>` for one that calls no task and cannot fail.
FORMS = {
    "int": [
        *("<int> + <int>", "<int> - <int>", "<int> * <int> % 2361183241434822606849", "-<int>"),
        *("<int> // (<int> or 3)", "<int> % <int>", "<int> + <bool>", "abs(<int>)", "sum(<list>)"),
        *("max(<int>, <int>)", "min(<list>)", "<maybe> or <int>", "<int> and <int>"),
        *(
            "<int> if <any> else <int>",
            "xs[-1] if xs else <int>",
            "xs[j] if 0 <= j < len(xs) else 0",
        ),
        *("(<int>, <str>)[0]", "{'k': <int>}.get(<str>, 5)", "<box>.size"),
    ],
    "str": [
        *("(<str> + <str>)[:9]", "f'{i}-{s}'[-9:]", "f'${j}'", "f'{b} {o} {f}'", "f'[{j}]'"),
        *("str(<int>)", "str(<float>)", "<str> or <str>", "<str>.upper()", "max(<str>, <str>)"),
        "','.join([<str>, <str>])[1:7]",
    ],
    "bool": [
        *("not <any>", "bool(<any>)", "<any> == <any>", "<any> != <any>", "<int> == <int>"),
        *(
            "<str> == <str>",
            "<int> < <int>",
            "<float> >= <int>",
            "<str> <= <str>",
            "<list> > <list>",
        ),
        *("<int> < <int!> <= <int!>", "<maybe> is None", "<maybe> is not None", "<bool> is True"),
        *("<int> in <list>", "<str> in <str>", "<str> not in ('a', '')", "<str> in {'a': 1}"),
        *(
            "<bool> and <bool>",
            "<bool> or <bool>",
            "any(n > <int!> for n in <list>)",
            "all(<list>)",
        ),
        *("<str>.startswith(<str>)", "(<maybe> or j) > <int>"),
    ],
    "float": ["<int> / <int>", "<float> + <int>", "<float> // 0.7", "<float> % <float>"],
    "maybe": ["<int> if <any> else None", "<maybe> and <int>", "{'k': <int>}.get('z')"],
    "list": [
        *("[<int>, <int>]", "[*<list>, <int>][-3:]", "(<list> + <list>)[:3]", "sorted(<list>)"),
        *("[n + <int!> for n in <list> if n != <int!>]", "list(range(<int> % 4))"),
    ],
    "box": ["Box(<int>, <str>, <list>)", "Box(label=<str>, size=<int>, parts=[], spare=<maybe>)"],
}
CALLS = {
    "int": ["mix(<int>)", "risky(<int>)", "child(<int>)", "pair(n=<int>)['left']"],
    "str": ["awaited(word(<int>))", "pair(<int>)['right']"],
    "bool": ["tag(<int>).is_new", "find(<int>) is None", "bool(find(<int>))"],
    "float": ["weigh(<box>)"],
    "maybe": ["pack(<int>, <str>).spare"],
    "list": [
        *("parallel_map(mix, <list>)", "parallel_map(lambda n: child(n % 2), <list>)"),
        "[each.size for each in parallel_map(lambda n: pack(n + j, s), <list>)]",
        "[each.size for each in parallel_map(find, <list>) if each]",
    ],
    "box": ["pack(<int>, <str>)", "find(<int>) or <box>"],
}
MATCHES = [
    ("<int> % 4", ["0", "1 | 3", "2"]),
    ("j", ["1", "-1 | 0", "9007199254740993"]),
    ("s", ["''", "'a' | 'null'", "'true'"]),
    ("<maybe>", ["None", "0", "1 | 2", "o if <any>"]),
    ("<list>", ["[]", "[j]", "[0, *xs]", "[*_, i, 2] if <any>"]),
    ("<box>", ["Box(size=1)", "Box(j, '')", "Box(parts=[_, i], spare=None)"]),
    ("pair(<int>)", ["{'left': 0}", "{'left': 1 | 2 as j, 'right': s}", "{'other': _}"]),
    ("(<bool>, <int>)", ["(True, 0)", "(False, j) if <any>", "(b, 1)"]),
]


class Writer:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._names = 0

    def module(self):
        body = "\n".join([self._statement(3, in_loop=False, leaves=RESULT) for _ in range(3)])
        return HEADER + indent(f"{body}\n{RESULT}\n", "    ")

    def arguments(self):
        pick = self._random.choice
        numbers = [pick(INTEGERS) for _ in range(pick(range(4)))]
        return pick(INTEGERS), pick(STRINGS), pick([None, 0, 2]), numbers

    def _fill(self, form, depth=2):
        def one(mark):
            kind = self._random.choice([*NAMES]) if mark[1] == "any" else mark[1]
            return self._expression(kind, 0 if mark[2] else depth)

        return re.sub(r"<([a-z]+)(!?)>", one, form)

    def _expression(self, kind, depth):
        pick, chance = self._random.choice, self._random.random()
        if not depth or chance < 0.35:
            return f"({pick(pick([NAMES[kind], LEAVES[kind] or NAMES[kind]]))})"
        return f"({self._fill(pick((CALLS if chance < 0.55 else FORMS)[kind]), depth - 1)})"

    def _block(self, depth, **context):
        lines = [self._statement(depth - 1, **context) for _ in range(self._random.randint(1, 2))]
        exits = [context["leaves"], context["leaves"], "raise ValueError(f'boom {i}')"]
        exits += ["break", "continue"] * 3 * context["in_loop"]
        if self._random.random() < 0.35:
            exit = self._random.choice(exits)
            lines.append(self._random.choice([exit, self._fill(f"if <any>:\n    {exit}")]))
        return indent("\n".join(lines), "    ")

    def _statement(self, depth, *, in_loop, leaves, assigns=True):
        pick, fill = self._random.choice, self._fill
        self._names += 1
        name = f"v{self._names}"

        def block(in_loop=in_loop):
            return self._block(depth, in_loop=in_loop, leaves=leaves, assigns=assigns)

        simple = ["call", *["assign", "assign", "special"] * assigns]
        nested = ["if", "if", "while", "do", "for", "try", "try", *["match", "fork"] * assigns]
        match pick(simple + nested * (depth > 0)):
            case "call":
                return fill(pick(["check(<int>)", "mix(<int>)", "risky(<int>)"]))
            case "assign":
                kind = pick([*NAMES])
                return fill(f"{pick(NAMES[kind])} = <{kind}>")
            case "special":
                forms = ["i, j = j, i", "j += <int>", "sleep(0)", "parallel_map(check, <list>)"]
                forms += [
                    "assert <any> or <any>, s",
                    "b = (j := <int>) > 0",
                    "i, j = [*<list>, j, i][:2]",
                ]
                return fill(pick(forms))
            case "if":
                arms = ["if <any>:", *pick([[], ["else:"], ["elif <any> or <any>:", "else:"]])]
                return "\n".join(f"{fill(arm)}\n{block()}" for arm in arms)
            case "while":
                head = fill(f"{name} = 0\nwhile {name} < 3 and <any>:\n    {name} += 1")
                return f"{head}\n{block(True)}"
            case "do":
                head = (
                    f"{name} = 0\nwhile True:\n    {name} += 1\n    if {name} > 2:\n        break"
                )
                return f"{head}\n{block(True)}\n" + fill("    if <any>:\n        break")
            case "for":
                forms = [f"{name} in <list>", f"_, {name} in enumerate(<list>)"]
                forms += [f"{name} in range(2)", f"{name}, _ in zip(<list>, <str>)"]
                return f"for {fill(pick(forms))}:\n    mix({name})\n{block(True)}"
            case "try":
                seen = f"    mix(1 if 'boom' in str({name}) else 0)"
                text = f"try:\n{block()}\nexcept Exception as {name}:\n{seen}\n{block()}"
                return text + pick(["", "", "\n    raise", f"\nelse:\n{block()}"])
            case "match":
                subject, patterns = pick(MATCHES)
                cases = [*self._random.sample(patterns, pick([1, 2, 3])), *pick([[], ["_"]])]
                arms = "\n".join(f"case {fill(each, 1)}:\n{block()}" for each in cases)
                return f"match {fill(subject, 1)}:\n{indent(arms, '    ')}"
            case "fork":
                body = self._block(depth, in_loop=False, leaves="return j + 1", assigns=False)
                branches = fill(f"fork({name}), fork(lambda: <str>), fork(lambda: <box>)")
                return f"def {name}():\n{body}\n    return i\nj, s, box = all_of({branches})"
