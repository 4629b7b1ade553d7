"""The names that code reads and sets, which tell where a value is still needed."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from stretto._compiler.program import Program
from stretto._compiler.syntax import (
    Branch,
    Each,
    Fork,
    Handler,
    Loop,
    Scope,
    Step,
    bindings,
    bodies_of,
    free_names,
)

Names = frozenset[str]
_NONE: Names = frozenset()


@dataclass(frozen=True)
class Usage:
    # The names that it may read before it sets them.
    reads: Names = _NONE
    # The names that it surely sets. None if nothing runs after it.
    sets: Names | None = _NONE
    # The names that it may set or change, with the other names of their groups.
    writes: Names = _NONE

    def needs(self, needed_after: Names) -> Names:
        return self.reads if self.sets is None else self.reads | (needed_after - self.sets)

    def then(self, later: "Usage") -> "Usage":
        if self.sets is None:
            return self
        sets = None if later.sets is None else self.sets | later.sets
        return Usage(self.needs(later.reads), sets, self.writes | later.writes)

    def perhaps(self) -> "Usage":
        return Usage(self.reads, _NONE, self.writes)


def either(*ways: Usage) -> Usage:
    ends = [each.sets for each in ways if each.sets is not None]
    return Usage(
        _NONE.union(*(each.reads for each in ways)),
        frozenset.intersection(*ends) if ends else None,
        _NONE.union(*(each.writes for each in ways)),
    )


class Usages:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[ast.AST, Usage] = {}

    def of(self, *parts: ast.AST | None) -> Usage:
        """The usage of statements or expressions that run one after another."""
        whole = Usage()
        for part in filter(None, parts):
            if part not in self._known:
                self._known[part] = self._usage(part)
            whole = whole.then(self._known[part])
        return whole

    def functions_in(self, parts: Iterable[ast.AST]) -> list[ast.FunctionDef]:
        """The workflow's own functions that these name, themselves or through each other."""
        found: dict[str, ast.FunctionDef] = {}
        unread = list(parts)
        while unread:
            for name in free_names(unread.pop()):
                if name not in found and (function := self._program.functions.get(name)):
                    found[name] = function
                    unread.append(function)
        return list(found.values())

    def _usage(self, source: ast.AST) -> Usage:
        of = self.of
        match source:
            case ast.If(test, body, otherwise):
                return of(test).then(either(of(*body), of(*otherwise)))
            case ast.For(target, items, body, otherwise):
                return of(items).then(of(target, *body).perhaps()).then(of(*otherwise).perhaps())
            case ast.While(test, body, otherwise):
                return of(test).then(of(*body).perhaps()).then(of(*otherwise).perhaps())
            case Loop(_, items, target, body, again):
                once = of(target, *body).then(Usage(frozenset([again])))
                return of(items).then(once.perhaps()) if items else once
            case ast.Try() | Scope():
                passing = of(*source.body, *vars(source).get("orelse", ()))
                main = either(passing, *map(of, source.handlers))
                final = of(*source.finalbody)
                whole = of(vars(source).get("timeout")).then(main).then(final)
                return Usage(whole.reads | final.reads, whole.sets, whole.writes | final.writes)
            case Handler(_, target, body):
                return of(target, *body)
            case ast.ExceptHandler(_, name, body):
                return self._setting([name] if name else []).then(of(*body))
            case ast.Match(subject, cases):
                ways = [of(it.pattern, it.guard, *it.body) for it in cases]
                return of(subject).then(either(*ways).perhaps())
            case Branch(body, result, own):
                return Usage(of(*body).reads - own).then(self._setting([result]))
            case Fork(branches, winner):
                held = frozenset(name for it in branches for name in it.own & of(*it.body).writes)
                return of(*branches, winner).then(Usage(writes=held))
            case Each(items, _, limits, _, branch, results, failure):
                noted = frozenset([failure] if failure else [])
                inside = Usage(of(branch).reads | noted, writes=noted)
                return of(items, *limits).then(inside).then(of(results))
            case Step(inputs=inputs, target=target, is_last=is_last):
                return of(*inputs, target).then(Usage(sets=None if is_last else _NONE))
        assert not bodies_of(source) or isinstance(source, ast.With | ast.AsyncWith)
        return self._simple(source)

    def _setting(self, names: Iterable[str]) -> Usage:
        groups = self._program.groups
        sets = frozenset(names)
        return Usage(_NONE, sets, sets.union(*(groups.get(name, ()) for name in sets)))

    def _simple(self, source: ast.AST) -> Usage:
        functions = self.functions_in([source])
        parts = [source, *functions]
        reads = {name for each in parts for name in free_names(each)}
        bound = {name for name, _ in bindings(parts)} - {each.name for each in functions}
        changed = {
            it for part in parts for each in ast.walk(part) for it in vars(each).get("changes", ())
        }
        sets: set[str] | None = set()
        match source:
            case ast.AugAssign(ast.Name(name)):
                reads.add(name)
            case ast.Assign(targets):
                sets = {name for name, it in bindings(targets) if isinstance(it, ast.Name)}
            case ast.Name() | ast.Tuple() | ast.List() | ast.pattern():
                walrus = any(isinstance(each, ast.NamedExpr) for each in ast.walk(source))
                sets = set() if walrus or functions else bound
            case ast.FunctionDef(name):
                sets = {name}
            case ast.Raise():
                sets = None
        reads = {it for it in reads if it in self._program.names} - self._program.functions.keys()
        writes = self._setting(bound | changed).writes
        return Usage(frozenset(reads), None if sets is None else frozenset(sets), writes)
