"""Which names can reach an object that is changed in place.

Between two scripts a value is a copy. So for `a = b; step(); a.append(x)` to change `b` too, such
names form a group, which scripts load and save together. This is a points-to analysis: an object is
known by the place that makes it, and what it holds is one set, whatever the key.
"""

import ast
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from stretto._compiler.analysis.inference import Inference, is_unchanging
from stretto._compiler.changes import CHANGING, MERGING, TAKING
from stretto._compiler.functions import helper_in
from stretto._compiler.kinds import ValueKind
from stretto._compiler.program import Program
from stretto._compiler.refusals import at, refuse
from stretto._compiler.scripts.contents import Contents
from stretto._compiler.syntax import (
    Body,
    Branch,
    Comprehension,
    Each,
    Fork,
    Function,
    Handler,
    Known,
    Loop,
    Step,
    bindings,
    own_names,
    parameters_of,
    unparsed,
    walk,
)

Objects = set[Any]
# Each name that an inner scope binds, with what tells that scope from others.
Scope = dict[str, Any]

_COPYING = {"copy", "values", "union", "intersection", "difference", "model_copy", "_replace"}
_COPIES = (list, tuple, set, frozenset, sorted, reversed, iter, filter, copy.copy, itertools.chain)
_PICKS = (min, max, next, getattr)
_FRESH = (len, int, float, str, bool, repr, round, abs, any, all, range, isinstance, copy.deepcopy)
_IN_PLACE = ast.Add | ast.Sub | ast.Mult | ast.BitOr | ast.BitAnd | ast.BitXor
# What comes from outside is told apart down to this depth.
_DEPTH = 4
_DEEPEST_CALL = 6


def find_groups(
    program: Program, body: Body, parameters: Iterable[str], contents: Contents
) -> None:
    """Sets `program.groups`, and notes on each node the names that it `changes`."""
    analysis = _Analysis(program, contents)
    analysis.copied = {each.result for each in walk(body) if isinstance(each, Branch)}
    for name in parameters:
        analysis.give(name, {(name, 0)}, {})
    while analysis.grew:
        analysis.grew = False
        analysis.block(body, {})
    holders: dict[Any, set[str]] = defaultdict(set)
    for name in program.names:
        for each in analysis.reach(analysis.held[name]):
            holders[each].add(name)
    groups: dict[str, frozenset[str]] = {}
    for node in walk([*body, *program.functions.values()]):
        vars(node).pop("changes", None)
    for node, objects in analysis.changed.items():
        names = frozenset(name for each in objects for name in holders[each])
        vars(node).update(changes=names, surely_changes=node in analysis.sure)
        whole = names.union(*(groups.get(name, ()) for name in names))
        groups |= dict.fromkeys(whole, whole)
    program.groups = groups


class _Analysis:
    def __init__(self, program: Program, contents: Contents) -> None:
        self.grew = True
        self.held: dict[Any, Objects] = defaultdict(set)
        # By the node of the workflow's own code that changes them, itself or through calls.
        self.changed: dict[ast.AST, Objects] = defaultdict(set)
        self.sure: set[ast.AST] = set()
        # The results of branches, which are copies.
        self.copied: set[str] = set()
        self._program = program
        self._contents = contents
        self._inside: dict[Any, Objects] = defaultdict(set)
        self._calls: list[ast.AST] = []
        self._scope: Scope = {}
        self._inference = Inference(self._kind_of)

    def _kind_of(self, name: str) -> ValueKind | None:
        return None if name in self._scope else self._program.kinds.get(name)

    def _is_unchanging(self, source: ast.expr, scope: Scope) -> bool:
        self._scope = scope
        return is_unchanging(self._inference.kind(source))

    def _add(self, to: Objects, more: Objects) -> None:
        if not more <= to:
            to |= more
            self.grew = True

    def _held_by(self, name: str, scope: Scope) -> Objects:
        return self.held[(scope[name], name) if name in scope else name]

    def give(self, name: str, objects: Objects, scope: Scope) -> None:
        if name in self.copied:
            objects = {(name, 0)}
        if name in scope or not is_unchanging(self._program.kinds.get(name)):
            self._add(self._held_by(name, scope), objects)

    def inside(self, objects: Objects) -> Objects:
        found: Objects = set()
        for each in objects:
            found |= self._inside[each]
            if isinstance(each[-1], int):
                found.add((*each[:-1], min(each[-1] + 1, _DEPTH)))
        return found

    def reach(self, objects: Objects) -> Objects:
        found = set(objects)
        while more := self.inside(found) - found:
            found |= more
        return found

    def _new(self, node: ast.AST, holding: Objects, part: Any = "") -> Objects:
        """The object that a node makes.

        With a number as its `part`, it comes with contents of its own.
        """
        made = (node, tuple(self._calls), part)
        self._add(self._inside[made], holding)
        return {made}

    def _change(
        self, node: ast.AST, objects: Objects, adding: Objects, *, sure: bool = True
    ) -> None:
        culprit = self._calls[0] if self._calls else node
        self._add(self.changed[culprit], objects)
        self.sure |= {culprit} if sure else set()
        for each in list(objects):
            self._add(self._inside[each], adding)

    def block(self, body: Iterable[ast.AST], scope: Scope) -> None:
        for each in body:
            self._statement(each, scope)

    def _statement(self, source: ast.AST, scope: Scope) -> None:
        match source:
            case ast.expr():
                self.value(source, scope)
                return
            case ast.Assign(targets, value):
                objects = self.value(value, scope)
                for target in targets:
                    match target, value:
                        case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values):
                            for name, each in zip(names, values, strict=True):
                                self._assign(name, self.value(each, scope), scope)
                        case _:
                            self._assign(target, objects, scope)
                return
            case ast.AugAssign():
                self._augment(source, scope)
                return
            case ast.Delete([target]):
                self._assign(target, set(), scope)
                return
            case ast.Return(ast.expr() as value):
                self.give("return", self.value(value, scope), scope)
                return
            case ast.FunctionDef():
                # Its callers are not followed, so it may get whatever its scope holds.
                held = (self._held_by(name, scope) for name in scope or self._program.names)
                anything = self.reach(set().union(*held))
                given = {each.arg: anything for each in parameters_of(source)}
                self._call(source, source, given, scope)
                return
            case ast.For() | Each() | Loop() if source.iter and source.target:
                self._assign(source.target, self.inside(self.value(source.iter, scope)), scope)
            case ast.Match(subject, cases):
                objects = self.reach(self.value(subject, scope))
                for bound, _ in bindings(each.pattern for each in cases):
                    self.give(bound, objects, scope)
        if isinstance(source, Step | Handler | Fork | Each):
            fields = ("winner", "results", *(() if isinstance(source, Each) else ("target",)))
            for made in filter(None, map(vars(source).get, fields)):
                self.give(made.id, self._new(source, set(), 0), scope)
        self.block(ast.iter_child_nodes(source), scope)

    def _assign(self, target: ast.expr, objects: Objects, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                self.give(name, objects, scope)
            case ast.Starred(inner):
                self._assign(inner, self._new(target, objects), scope)
            case ast.Tuple(parts) | ast.List(parts):
                for each in parts:
                    self._assign(each, self.inside(objects), scope)
            case ast.Attribute(owner) | ast.Subscript(owner):
                self._refuse_if_constant(owner)
                self.block(ast.iter_child_nodes(target), scope)
                self._change(
                    target, self.value(owner, scope), objects | self._spliced(target, objects)
                )

    def _spliced(self, target: ast.expr, objects: Objects) -> Objects:
        return self.inside(objects) if isinstance(vars(target).get("slice"), ast.Slice) else set()

    def _refuse_if_constant(self, owner: ast.expr) -> None:
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if isinstance(owner, Known) and not isinstance(owner.value, type):
            refuse(
                owner,
                f"A run has its own copy of `{unparsed(owner)}`, so a change to it would be lost. "
                "Change a copy, or do it in a @task.",
            )

    def _augment(self, source: ast.AugAssign, scope: Scope) -> None:
        target, more = source.target, self.inside(self.value(source.value, scope))
        before = self.value(target, scope)
        is_number = self._is_unchanging(source.value, scope) and not isinstance(source.op, ast.Mult)
        if isinstance(source.op, _IN_PLACE) and not is_number:
            is_sure = isinstance(source.value, ast.List | ast.Set | ast.Dict | Comprehension)
            self._change(source, before, more, sure=is_sure)
        if not isinstance(target, ast.Name):
            self._assign(target, before, scope)

    def value(self, source: ast.expr, scope: Scope) -> Objects:
        objects = self._value(source, scope)
        return set() if objects and self._is_unchanging(source, scope) else objects

    def _all(self, sources: Iterable[Any], scope: Scope) -> Objects:
        return set().union(*(self.value(each, scope) for each in sources if each))

    def _value(self, source: ast.expr, scope: Scope) -> Objects:
        match source:
            case ast.Name(name):
                if name not in scope and (function := self._program.functions.get(name)):
                    self._call(source, function, {}, {})
                return set(self._held_by(name, scope))
            case Known():
                return self._new(source, set(), 0)
            case ast.NamedExpr(target, value):
                self._assign(target, objects := self.value(value, scope), scope)
                return objects
            case ast.Attribute(owner, name):
                objects = self.value(owner, scope)
                return self.inside(objects) | self._methods(source, name, objects, [], {})
            case ast.Subscript(owner, index):
                self.value(index, scope)
                items = self.inside(self.value(owner, scope))
                return self._new(source, items) if isinstance(index, ast.Slice) else items
            case ast.Starred(value):
                return self.inside(self.value(value, scope))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._new(source, self._all(items, scope))
            case ast.Dict(keys, values):
                self._all(keys, scope)
                merged = self._all(
                    (it for key, it in zip(keys, values, strict=True) if not key), scope
                )
                own = self._all((it for key, it in zip(keys, values, strict=True) if key), scope)
                return self._new(source, own | self.inside(merged))
            case ast.BinOp(left, _, right):
                return self._new(source, self.inside(self._all((left, right), scope)))
            case ast.Call():
                return self._called(source, scope)
            case ast.Lambda():
                return self._call(source, source, {}, scope)
            case ast.Yield(value) | ast.YieldFrom(value) if value:
                objects = self.value(value, scope)
                objects = self.inside(objects) if isinstance(source, ast.YieldFrom) else objects
                self.give("return", self._new(source, objects), scope)
        if isinstance(source, Comprehension):
            inner = scope | dict.fromkeys(own_names(source), (source, tuple(self._calls)))
            for position, each in enumerate(source.generators):
                items = self.value(each.iter, inner if position else scope)
                self._assign(each.target, self.inside(items), inner)
                self._all(each.ifs, inner)
            parts = map(vars(source).get, ("elt", "key", "value"))
            return self._new(source, self._all(parts, inner))
        objects = self._all(
            (it for it in ast.iter_child_nodes(source) if isinstance(it, ast.expr)), scope
        )
        return objects if isinstance(source, ast.BoolOp | ast.IfExp | ast.Await) else set()

    def _called(self, source: ast.Call, scope: Scope) -> Objects:
        positional = [self.value(each, scope) for each in source.args]
        named = {it.arg: self.value(it.value, scope) for it in source.keywords}
        given: Objects = set().union(*positional, *named.values())
        function: Any = source.func
        for each in (*source.args, *(it.value for it in source.keywords)):
            if passed := self._function_in(each, scope):
                # It may be called with anything that the other arguments hold.
                anything = dict.fromkeys(
                    (it.arg for it in parameters_of(passed)), self.reach(given)
                )
                given |= self._call(each, passed, anything, scope if passed is each else {})
        if called := self._function_in(function, scope):
            return self._call(
                source,
                called,
                self._bound(called, source, positional, named),
                scope if called is function else {},
            )
        if isinstance(function, ast.Attribute):
            return self._method(source, function, given, positional, named, scope)
        target = function.value if isinstance(function, Known) else self.value(function, scope)
        if any(target is each for each in _FRESH):
            return self._new(source, set(), 0)
        if any(target is each for each in _COPIES):
            return self._new(source, self.inside(given))
        if any(target is each for each in _PICKS):
            if target is next and isinstance(source.args[0], ast.Name):
                self._change(source, positional[0], set())
            return self.inside(given) | (given if len(positional) > 1 else set())
        if target is zip or target is enumerate:
            return self._new(source, self._new(source, self.inside(given), "pair"))
        if isinstance(target, type) and target.__module__ not in (
            "builtins",
            "collections",
            "itertools",
        ):
            made = self._new(source, given, 0)
            for name in ("__init__", "__post_init__"):
                self._methods(source, name, made, positional, named)
            return made
        if getattr(target, "__name__", "").startswith("insort") or target is setattr:
            self._change(source, positional[0], given)
        # Whatever else it is, it gives something new, which may hold any part of its arguments.
        return self._new(source, self.reach(given) | self._new(source, self.reach(given), 0))

    def _method(
        self,
        source: ast.Call,
        method: ast.Attribute,
        given: Objects,
        positional: list[Objects],
        named: dict[Any, Objects],
        scope: Scope,
    ) -> Objects:
        name, owner = method.attr, self.value(method.value, scope)
        own = self._methods(source, name, owner, positional, named)
        if name in CHANGING:
            self._refuse_if_constant(method.value)
            merged = self.reach(self.inside(given)) if name == "update" else self.inside(given)
            self._change(
                source, owner, merged | set().union(*named.values()) if name in MERGING else given
            )
        if name == "items":
            return self._new(source, self._new(source, self.inside(owner), "pair"))
        if name in ("get", "setdefault", *TAKING):
            return own | self.inside(owner) | given | self._new(source, self.inside(owner))
        return own | self._new(source, self.inside(owner | given) if name in _COPYING else given, 0)

    def _methods(
        self, source: ast.AST, name: str, owner: Objects, positional: list[Objects], named: Any
    ) -> Objects:
        """What any of the user's methods and properties of this name does."""
        found: Objects = set()
        for method in self._contents.methods_named(name):
            found |= self._call(
                source, method, self._bound(method, source, [owner, *positional], named), {}
            )
        return found

    def _function_in(self, source: ast.expr, scope: Scope) -> Function | None:
        if isinstance(source, ast.Lambda):
            return source
        if isinstance(source, ast.Name) and source.id not in scope:
            return self._program.functions.get(source.id)
        if isinstance(source, Known) and (helper := helper_in(source.value)):
            with at(source):
                return self._program.helpers.read(helper)
        return None

    def _bound(
        self,
        function: Function,
        call: ast.AST,
        positional: list[Objects],
        named: dict[Any, Objects],
    ) -> dict[str, Objects]:
        names = [each.arg for each in parameters_of(function)]
        is_starred = any(isinstance(it, ast.Starred) for it in vars(call).get("args", ()))
        if is_starred or None in named or function.args.vararg or function.args.kwarg:
            given = set().union(*positional, *named.values())
            return dict.fromkeys(names, given | self.inside(given) | self._new(call, given, "rest"))
        return dict(zip(names, positional, strict=False)) | named

    def _call(
        self, call: ast.AST, function: Function, given: dict[str, Objects], scope: Scope
    ) -> Objects:
        is_in_place = call is function
        if call in self._calls or len(self._calls) > _DEEPEST_CALL:
            return self.reach(set().union(*given.values()))
        self._calls += [call] * (not is_in_place)
        tag = (function, tuple(self._calls))
        inner = scope | dict.fromkeys([*own_names(function), "return"], tag)
        for each in parameters_of(function):
            if not is_unchanging(vars(each).get("kind")):
                self.give(each.arg, given.get(each.arg, set()), inner)
        if isinstance(function, ast.Lambda):
            self.give("return", self.value(function.body, inner), inner)
        else:
            self.block(function.body, inner)
        del self._calls[len(self._calls) - (not is_in_place) :]
        return set(self.held[tag, "return"])
