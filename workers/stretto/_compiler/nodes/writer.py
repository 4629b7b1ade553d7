"""The place in the definition that the compiler has reached, and where each name's value is there.

A name is wiring to the task that gave its value. It becomes a variable only where paths meet, a
loop goes round, or a handler may read it. Calculations wait for the next step, and so run as one.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stretto._compiler.analysis.usage import Names, Usages
from stretto._compiler.kinds import BOOL
from stretto._compiler.lines import line_of
from stretto._compiler.nodes.values import Value, at_path, fixed
from stretto._compiler.nodes.wiring import Wiring
from stretto._compiler.notes import JSON, note_of
from stretto._compiler.program import Program
from stretto._compiler.scripts.script import Script, Scripts
from stretto._compiler.syntax import Body, code, load
from stretto_model.definition.definitions import INLINE, SET_VARIABLE, VALUE_PARAM
from stretto_model.definition.origin import PythonLine
from stretto_model.expressions.templates import escaped

Node = dict[str, Any]
Values = dict[str, Value]


class Writer:
    def __init__(self, program: Program, usages: Usages, scripts: Scripts, values: Values) -> None:
        self.program = program
        self.usages = usages
        self.scripts = scripts
        # None where no run gets to.
        self.here: list[Node] | None = []
        self.values = values
        self.pending: Body = []
        # The names that a handler or `finally` further out reads, and those that their `try` sets.
        self.watched: Names = frozenset()
        self.exposed: Names = frozenset()
        # Inside a branch, the names that it must leave as they are.
        self.foreign: Names = frozenset()
        self.variables: dict[str, None] = {}
        self.wiring = Wiring(self._lookup)
        # Only a task reads these, so they need no note of their types.
        self._plain: set[str] = set()
        # Where each task was written, by its ref.
        self.lines: dict[str, PythonLine] = {}
        self._line: PythonLine | None = None
        # Where a name got a value, by the value's id. Holding the value keeps the id unique.
        self._set_at: dict[tuple[str, int], tuple[Value, PythonLine | None]] = {}

    @contextmanager
    def writing(self, source: ast.AST) -> Iterator[None]:
        """The tasks that are added meanwhile, and the values that are set, come from this line."""
        outer, self._line = self._line, line_of(source) or self._line
        yield
        for name in self.writes(source) & self.values.keys():
            value = self.values[name]
            self._set_at.setdefault((name, id(value)), (value, self._line))
        self._line = outer

    def writes(self, *parts: ast.AST) -> Names:
        return frozenset().union(*(self.usages.of(each).writes for each in parts)) - self.foreign

    def _lookup(self, name: str) -> Value | None:
        if name in self.writes(*self.pending) or name in self.program.functions:
            return None
        # Flags can make a name seem to be read on a path that never sets it.
        return self.values.get(name) or (fixed(None) if name in self.program.names else None)

    def wiring_after_pending(self) -> Wiring:
        """Tells what will be wiring, but not yet where it will lead."""
        kinds = self.program.kinds
        return Wiring(lambda name: self._lookup(name) or at_path(name, kinds.get(name)))

    def add(
        self, kind: str, name: str, inputs: Node | None = None, ref: str = "", **fields: Any
    ) -> Node:
        assert self.here is not None
        node: Node = {
            "name": name,
            "taskReferenceName": ref or self.program.ref(name),
            "type": kind,
        }
        node |= ({"inputParameters": inputs} if inputs else {}) | fields
        self.here.append(node)
        if self._line:
            self.lines[node["taskReferenceName"]] = self._line
        return node

    def hold(self, name: str, inputs: Node) -> str:
        """A task that has these values as its input, and the first as its result. Gives its ref."""
        own = {"evaluatorType": VALUE_PARAM, "expression": next(iter(inputs))}
        return str(self.add(INLINE, name, own | inputs)["taskReferenceName"])

    def expose(self, needed: Names) -> None:
        """Comes before anything that may fail."""
        self.store(self.exposed, needed)

    def variable(self, name: str) -> Value:
        return at_path(
            f"workflow.variables.{self._key(name)}",
            self.program.kinds.get(name),
            f"workflow.variables.~{name}",
        )

    def _key(self, name: str) -> str:
        """Readers are not shown a variable whose name begins with `~`."""
        return f"~{name}" if name in self.program.made_up else name

    def store(self, names: Iterable[str], needed: Names) -> None:
        """Makes them variables. So too any other name that stands for what those held before."""
        due = [it for it in sorted(names) if it in self.values and not self._is_stored(it)]
        for name in due:
            due += [it for it in self._readers({name}, needed) if it not in due]
        inputs: Node = {}
        for name in due:
            value, key = self.values[name], self._key(name)
            inputs[key] = value.wiring
            if name not in self.program.kinds:
                inputs[f"~{name}:type"] = value.note
            if name in self.program.masked:
                self.program.masked.append(key)
        if inputs:
            self.variables |= dict.fromkeys(inputs)
            node = self.add(SET_VARIABLE, f"set_{self.program.stem(due[0])}", inputs)
            # It stands where the variable is needed, which may be far from the assignment.
            _, line = self._set_at.get((due[0], id(self.values[due[0]])), (None, None))
            if line:
                self.lines[node["taskReferenceName"]] = line
        self.values |= {name: self.variable(name) for name in due}

    def _is_stored(self, name: str) -> bool:
        return (
            self.values[name].is_same(self.variable(name))
            or self.values[name].wiring == self.variable(name).wiring
        )

    def _readers(self, names: Iterable[str], needed: Names) -> list[str]:
        keys = {key for name in names for key in (self._key(name), f"~{name}:type")}
        others = sorted((needed | self.watched) & self.values.keys())
        return [it for it in others if self.values[it].variables & keys and not self._is_stored(it)]

    def enter(self, writes: Names, needed: Names, storing: Names = frozenset()) -> None:
        """Comes before a task with others inside it, which set `writes`."""
        self.flush(needed)
        self.store({*storing, *self.exposed, *self._readers(writes, needed)}, needed)

    def calculate(self, statement: ast.stmt, before: Names) -> None:
        # A handler must see what was set before a later statement failed.
        if self.writes(*self.pending) & self.exposed:
            self.flush(before)
        self.pending.append(statement)

    def bind(
        self, name: str, value: Value, needed: Names, origin: ast.AST, *, is_raw: bool = False
    ) -> None:
        """Gives a name a value.

        A raw value is not yet the JSON of its type, so a script must read it.
        """
        if not is_raw:
            self.values[name] = value
        elif name in needed:
            raw = self.program.temporary(name)
            self.scripts.alias(raw, [name])
            self.values[raw] = value
            self.pending += code("name = raw", origin, name=name, raw=raw)

    def named(
        self, sources: Sequence[ast.expr], hints: Sequence[str], needed: Names
    ) -> list[ast.expr]:
        """Each that is not wiring joins the pending calculations, and a name stands in for it."""
        given = list(sources)
        # One that is calculated may change what another reads.
        while late := [
            at for at, it in enumerate(given) if not (self._is_name(it) or self.wiring.of(it))
        ]:
            before = self.usages.of(*given).needs(needed)
            given[late[0]] = self._calculated(given[late[0]], hints[late[0]], before)
        return given

    def evaluate(
        self, sources: Sequence[ast.expr], hints: Sequence[str], needed: Names, purpose: str = ""
    ) -> list[Value]:
        """The inputs of a task that is added next. Whatever is pending runs first."""
        given = self.named(sources, hints, needed)
        self.flush(before := self.usages.of(*given).needs(needed), purpose)
        if self.here is None:
            return []
        self.expose(before)
        values = list(filter(None, map(self.wiring.of, given)))
        # Wiring cannot look into a name that has become a variable of no certain type.
        return values if len(values) == len(given) else self.evaluate(given, hints, needed)

    def _is_name(self, source: ast.expr) -> bool:
        return isinstance(source, ast.Name) and source.id not in self.program.functions

    def _calculated(self, source: ast.expr, hint: str, before: Names) -> ast.expr:
        name = self.program.temporary(hint, source)
        self._plain.add(name)
        [statement] = code("name = source", source, name=name, source=source)
        self.calculate(statement, before)
        return load(name, source)

    def outputs(self, needed: Names) -> list[str]:
        usage = self.usages.of(*self.pending)
        names = self.writes(*self.pending) & (needed | self.watched)
        return [] if usage.sets is None else self.program.in_order(names)

    def script(self, outputs: Sequence[str], result: ast.expr | str) -> Script:
        """Takes what is pending."""
        statements, self.pending = self.pending, []
        usage = self.usages.of(*statements, None if isinstance(result, str) else result)
        read = self.program.in_order(usage.needs(frozenset(outputs)))
        inputs = {name: self.values[name] for name in read if name in self.values}
        return self.scripts.write(
            statements, inputs, [it for it in read if it not in inputs], result
        )

    def flush(self, needed: Names, purpose: str = "") -> None:
        """Writes the pending calculations as one script.

        The script is named after the first of the user's names that it sets, or its purpose.
        """
        if not self.pending or self.here is None:
            self.pending = []
            return
        usage, written, outputs = (
            self.usages.of(*self.pending),
            self.writes(*self.pending),
            self.outputs(needed),
        )
        self.expose(usage.needs(needed))
        own = [name for name in outputs if name not in self.program.made_up]
        naming = (it for it in self.pending if own and own[0] in self.writes(it))
        source = next(naming, self.pending[-1])
        script = self.script(outputs, self._result(outputs))
        name = own[0] if own else purpose or self.program.stem((outputs or ["calculate"])[0])
        inputs = {"evaluatorType": "python", "expression": escaped(script.source), **script.inputs}
        with self.writing(source):
            ref = self.add(INLINE, name, inputs)["taskReferenceName"]
            self.values = self.values.copy()
            for each in written:
                self.values.pop(each, None)
            for each in outputs:
                self.values[each] = at_path(
                    f"{ref}.output.result.{each}", self.program.kinds.get(each)
                )
        if usage.sets is None:
            self.here = None

    def _result(self, outputs: Sequence[str]) -> str:
        kinds = self.program.kinds
        values = f"{{{', '.join(f'{name!r}: {name}' for name in outputs)}}}"
        if all(name in kinds and note_of(kinds[name]) == JSON for name in outputs):
            return values if outputs else "None"
        noted = [name for name in outputs if name not in kinds and name not in self._plain]
        groups = dict.fromkeys(self.program.groups[it] for it in noted if it in self.program.groups)
        together = [[name for name in noted if name in group] for group in groups]
        return f"_save({', '.join(map(str, filter(None, [values, noted, together])))})"

    def flag(self, test: ast.expr, needed: Names) -> Value:
        """Whether it is true, as found by the script that is pending."""
        name = self.program.temporary("test")
        self.program.kinds[name] = BOOL
        [statement] = code("name = bool(test)", test, name=name, test=test)
        self.calculate(statement, self.usages.of(test).needs(needed))
        self.flush(needed | {name})
        return self.values.get(name) or Value(False, BOOL)
