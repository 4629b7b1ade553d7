"""Rewrites code for the sandbox, whose Python lacks some things and would do a few differently."""

import ast
import itertools
import re
import types
from datetime import date, datetime, timedelta
from enum import Enum, EnumType
from typing import TYPE_CHECKING, Any
from uuid import UUID

from stretto._compiler.analysis.inference import Inference, Kind
from stretto._compiler.functions import NO_WITH
from stretto._compiler.kinds import fields_of, shape_of
from stretto._compiler.program import Program
from stretto._compiler.refusals import Refusal, at
from stretto._compiler.scripts import classes, library
from stretto._compiler.scripts.exceptions import error_name, handled_names, is_exception
from stretto._compiler.syntax import (
    Comprehension,
    Function,
    Known,
    code,
    constant,
    expression,
    own_names,
    placed,
    rewrite,
    unparsed,
)
from stretto._wire import is_model

if TYPE_CHECKING:
    from stretto._compiler.scripts.prelude import Prelude

# These may stop before their items end.
_STOPPING = (any, all, next, iter, itertools.islice, itertools.takewhile)
_EAGER = (zip, enumerate, reversed, filter, re.finditer)
_WITH_PATTERN = (
    re.compile,
    re.search,
    re.match,
    re.fullmatch,
    re.findall,
    re.finditer,
    re.split,
    re.sub,
)
_OF_MODELS = ("model_dump", "model_copy")


class Dialect:
    def __init__(self, program: Program, prelude: "Prelude") -> None:
        self._prelude = prelude
        self._classes = held = list(prelude.contents.classes)
        self._properties = {
            it for owner in held for it in vars(owner) if classes.is_property(owner, it)
        }
        self._fields = {it for owner in held for it in fields_of(owner)}
        for owner in filter(classes.is_own, held):
            self._fields |= set(dir(owner)) - set(dir(_library_base(owner)))
            self._fields.update(classes.stored_attributes(owner))
        traits = [classes.traits_of(each) for each in held if shape_of(each) == "record"]
        self._has_frozen = any(each["frozen"] for each in traits)
        self._has_ordered = any(each["order"] for each in traits)
        self._has_mixed = any(map(classes.is_mixed_enum, held))
        # The names that are not the workflow's own here, and the class and `self` of a method.
        self._hidden: frozenset[str] = frozenset()
        self._method: tuple[type, str] | None = None
        self._inference = Inference(
            lambda it: None if it in self._hidden else program.kinds.get(it)
        )

    def helper(self, function: ast.FunctionDef, owner: type | None = None) -> Any:
        before = self._hidden, self._method
        self._hidden = frozenset()
        self._method = (owner, function.args.args[0].arg) if owner and function.args.args else None
        try:
            return self.of(function)
        finally:
            self._hidden, self._method = before

    def of(self, node: Any) -> Any:
        """A node, or a list of statements."""
        before = self._hidden
        if isinstance(node, Function | Comprehension):
            self._hidden |= set(own_names(node))
        try:
            with at(node):
                done = self._statement(node) if isinstance(node, ast.stmt) else self._part(node)
                done = rewrite(node, self.of) if done is None else done
        finally:
            self._hidden = before
        return (
            [placed(each, node) for each in done] if isinstance(done, list) else placed(done, node)
        )

    def _text(self, template: str, origin: ast.AST, /, **holes: Any) -> Any:
        """Fills a template with holes that are already in the script's dialect."""
        return self._builtins(expression(template, origin, **holes))

    def _known(self, value: Any, origin: ast.AST) -> Any:
        return self.of(placed(Known(value), origin))

    def _builtins(self, node: Any) -> Any:
        return self.of(node) if isinstance(node, Known) else rewrite(node, self._builtins)

    def _statement(self, node: ast.stmt) -> Any:
        match node:
            case ast.FunctionDef():
                return _without_yield(rewrite(node, self.of))
            case ast.Delete([ast.Name(name)]):
                return code("name = ...", node, name=name)
            case ast.Delete([ast.Subscript(owner, key)]):
                if isinstance(key, ast.Slice):
                    parts = [it or constant(None, node) for it in (key.lower, key.upper, key.step)]
                    key = placed(ast.Call(Known(slice), parts, []), node)
                return code("_delete(owner, key)", node, owner=self.of(owner), key=self.of(key))
            case ast.Delete():
                raise Refusal("A workflow cannot delete an attribute. Set it to None.")
            case ast.With() | ast.AsyncWith():
                raise Refusal(NO_WITH)
            case ast.Raise(ast.expr() as error):
                return ast.Raise(self._raised(error), None)
            case ast.Try(handlers=[_, *_]):
                return self._try(node)
            case ast.Assign(targets, value) if _is_call_of(value, _EAGER):
                return ast.Assign(
                    list(map(self.of, targets)), self._text("iter(it)", node, it=self.of(value))
                )
        return None

    def _raised(self, error: ast.expr) -> ast.expr:
        if isinstance(error, Known):
            error = expression("kind()", error, kind=error)
        match error:
            case ast.Call(
                Known(type() as kind), [] | [ast.JoinedStr() | ast.Constant(str())], []
            ) if kind.__module__ == "builtins" and kind.__name__ in library.EXCEPTIONS:
                return ast.Call(
                    ast.Name(kind.__name__, ast.Load()), list(map(self.of, error.args)), []
                )
        raised: ast.expr = self._text("_thrown(it)", error, it=self.of(error))
        return raised

    def _try(self, node: ast.Try) -> ast.Try:
        """One handler takes every error, and chooses by name."""
        chain: list[ast.stmt] = [placed(ast.Raise(None, None), node)]
        for handler in reversed(node.handlers):
            body = self._all(handler.body)
            if handler.name:
                self._prelude.define_classes()
                body[:0] = code("name = _caught(_error, _classes)", handler, name=handler.name)
            names = handled_names(handler.type)
            test = self._text(f"_is_error(_error, {str(names)[1:-1]})", handler)
            takes_all = {"Exception", "BaseException"}.intersection(names)
            chain = body if takes_all else [ast.If(test, body, chain)]
        only = ast.ExceptHandler(ast.Name("Exception", ast.Load()), "_error", chain)
        return ast.Try(
            self._all(node.body), [only], self._all(node.orelse), self._all(node.finalbody)
        )

    def _all(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return rewrite(ast.Module(body, []), self.of).body

    def _part(self, node: ast.AST) -> Any:
        match node:
            case Known(value, spelled):
                return ast.parse(self._prelude.text_of(value, spelled), mode="eval").body
            case ast.Await(inner):
                return self.of(inner)
            case ast.Constant(complex()):
                raise Refusal("A workflow has no complex numbers. Use a @task.")
            case ast.GeneratorExp():
                return self._lazy(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call(ast.Attribute()):
                return self._method_call(node)
            case ast.Call():
                return self._call(node)
            case ast.Compare():
                return self._comparison(node)
            case ast.BinOp(left, ast.Mult() | ast.Div() as how, right) if self._may_scale_time(
                node
            ):
                name = "_times" if isinstance(how, ast.Mult) else "_divided"
                return self._text(f"{name}(a, b)", node, a=self.of(left), b=self.of(right))
            case ast.BinOp(left, how, right) if self._has_mixed and not isinstance(how, ast.Mod):
                return ast.BinOp(self._unmixed(left), how, self._unmixed(right))
            case ast.MatchValue(Known(value) as known):
                if isinstance(written := self.of(known), ast.Name | ast.Call):
                    raise Refusal(f"Write this case as `case it if it == {unparsed(known)}`.")
                return (
                    ast.MatchSingleton(value)
                    if value is None or isinstance(value, bool)
                    else ast.MatchValue(written)
                )
            case ast.MatchClass(kwd_attrs=names) if not self._properties.isdisjoint(names):
                raise Refusal("A pattern cannot read a property. Test it in a guard.")
        return None

    def _unmixed(self, node: ast.expr) -> Any:
        """A member of a `(str, Enum)` or an `(int, Enum)` takes part as its value."""
        kind, written = self._kind(node), self.of(node)
        if not self._has_mixed or (kind and not any(map(classes.is_mixed_enum, kind.options))):
            return written
        return expression("_unmixed(it)", node, it=written)

    def _may_scale_time(self, node: ast.BinOp) -> bool:
        constants = [
            type(it.value) for it in (node.left, node.right) if isinstance(it, ast.Constant)
        ]
        has_moments = datetime in self._classes or date in self._classes
        return int not in constants and (
            timedelta in self._classes or (has_moments and float in constants)
        )

    def _lazy(self, node: ast.GeneratorExp) -> ast.expr:
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            raise Refusal("A workflow cannot hold `:=` in this generator. Write a loop.")
        listed: Any = self.of(placed(ast.ListComp(node.elt, node.generators), node))
        items, listed.generators[0].iter = listed.generators[0].iter, expression("[_item]", node)
        return expression("_lazily(items, lambda _item: listed)", node, items=items, listed=listed)

    def _kind(self, node: ast.expr) -> Kind:
        return (kind := self._inference.kind(node)) and kind.without_none()

    def _attribute(self, node: ast.Attribute) -> Any:
        self._check(node)
        name, owner = node.attr, self.of(node.value)
        if name == "__class__" and isinstance(node.ctx, ast.Load):
            return ast.Call(self._known(type, node), [owner], [])
        if not isinstance(node.ctx, ast.Load):
            if name in self._properties:
                raise Refusal(f"A workflow cannot set the property `{name}`. Set a field.")
            owner = self._text("_changing(it)", node, it=owner) if self._has_frozen else owner
            return ast.Attribute(owner, name, node.ctx)
        enums = self._bare_enums(node.value) if name in ("name", "value") else []
        if name in self._properties or enums:
            given = [owner, ast.Constant(name), *(self._known(it, node) for it in enums)]
            return ast.Call(ast.Name("_get", ast.Load()), given, [])
        is_method = any(callable(getattr(each, name, None)) for each in library.VALUE_TYPES)
        if not is_method or name in self._fields or name.startswith("_"):
            return ast.Attribute(owner, name, node.ctx)
        if _is_unbound_method(node):
            return expression(f"lambda _self, *_args: _self.{name}(*_args)", node)
        return expression(f"lambda *_args: it.{name}(*_args)", node, it=owner)

    def _bare_enums(self, value: ast.expr) -> list[type]:
        """The bare enums of which the value may be a member."""
        enums = [each for each in self._classes if classes.is_bare_enum(each)]
        kinds = [kind] if (kind := self._kind(value)) else []
        if not kinds and isinstance(value, ast.Attribute) and value.attr not in self._properties:
            fields = (fields_of(each).get(value.attr) for each in self._classes)
            kinds = [field.kind for field in fields if field]
        return [it for it in enums if any(it in kind.options for kind in kinds)] if kinds else enums

    def _check(self, node: ast.Attribute) -> None:
        name = node.attr
        if (
            isinstance(node.value, Known)
            and node.value.value in (date, datetime)
            and name in library.CLOCKS
        ):
            raise Refusal("Use `now()` from stretto, which the run records. It is in UTC.")
        if name in library.LACKING and name not in self._fields:
            raise Refusal(f"A workflow cannot use `{name}`. Do it in a @task.")
        if not (kind := self._kind(node.value)) or not kind.options:
            return
        if kind.within("opaque") and not any(map(is_exception, kind.options)):
            raise Refusal(f"A workflow can only pass on a {kind}. Read it in a @task.")
        if kind.within("record"):
            names = [it for each in kind.options for it in fields_of(each)]
            if name not in (*names, *self._fields, *_OF_MODELS, "__class__"):
                raise Refusal(
                    f"A workflow finds no `{name}` in {kind}. Use one of {', '.join(names)}."
                )

    def _arguments(self, node: ast.Call, function: ast.expr, *first: ast.expr) -> ast.Call:
        """What reads a generator to its end may as well get a list."""
        is_lazy = _is_call_of(node, _STOPPING)
        given = [
            self.of(
                placed(ast.ListComp(it.elt, it.generators), it)
                if isinstance(it, ast.GeneratorExp) and not is_lazy
                else it
            )
            for it in node.args
        ]
        return ast.Call(function, [*first, *given], list(map(self.of, node.keywords)))

    def _method_call(self, node: ast.Call) -> Any:
        method = node.func
        assert isinstance(method, ast.Attribute)
        name, runtime = method.attr, ast.Name(f"_{method.attr}", ast.Load())
        match method.value:
            case ast.Call(Known(function), []) if function is super and self._method:
                owner, itself = self._method
                base = next(it for it in owner.__mro__[1:] if name in vars(it))
                base = owner.__bases__[0] if is_exception(owner) else base
                if base is object:
                    return ast.Constant(None)
                inherited = ast.Attribute(self._known(base, node), name, ast.Load())
                return self._arguments(node, inherited, ast.Name(itself, ast.Load()))
            case Known() if _is_unbound_method(method):
                return self._arguments(node, self.of(method))
        if name in self._properties:
            return self._arguments(node, self.of(method))
        self._check(method)
        owner_ = self.of(method.value)
        if name not in self._fields:
            if name == "model_dump":
                _check_dump(node)
            if self._has_mixed and self._is_of_text(name):
                text = ast.Attribute(self._unmixed(method.value), name, ast.Load())
                call = self._arguments(node, text)
                if name == "join" and len(call.args) == 1:
                    form = "[_unmixed(_each) for _each in it]"
                    call.args = [expression(form, node, it=call.args[0])]
                return call
            if name in ("isocalendar", "sub") or (
                name in _OF_MODELS and any(map(is_model, self._classes))
            ):
                return self._arguments(node, runtime, owner_)
            if name == "sort" and (self._has_ordered or self._has_mixed):
                sort = expression("_ordering(lambda **_named: it.sort(**_named))", node, it=owner_)
                return self._arguments(node, sort)
        return self._arguments(node, ast.Attribute(owner_, name, ast.Load()))

    def _is_of_text(self, method: str) -> bool:
        return hasattr(str, method) and not any(
            method in classes.own_functions(each) for each in self._classes
        )

    def _call(self, node: ast.Call) -> Any:
        target = node.func.value if isinstance(node.func, Known) else None
        match node.args:
            case [Known(EnumType() as members)] if target is len:
                return ast.Constant(len(members))
        if target is isinstance and len(node.args) == 2:
            return self._isinstance(node)
        if isinstance(target, type) and shape_of(target) == "record":
            self._prelude.check_call(target, node)
            if is_model(target):
                # Its constructor may make a value of any class that its fields name.
                self._prelude.define_classes()
        if _is_call_of(node, _WITH_PATTERN):
            node = _with_python_pattern(node)
        given = [*node.args, *(each.value for each in node.keywords)]
        if target is timedelta and not all(
            (it := self._kind(each)) and it.within("int") for each in given
        ):
            return self._arguments(node, ast.Name("_timedelta", ast.Load()))
        if target is getattr and self._properties and len(node.args) == 2:
            return self._arguments(node, ast.Name("_get", ast.Load()))
        function = self.of(node.func)
        if _is_call_of(node, (sorted, min, max)) and (
            self._has_ordered or self._has_mixed or UUID in self._classes
        ):
            function = expression("_ordering(it)", node, it=function)
        call = self._arguments(node, function)
        if target is next and node.args and _is_call_of(node.args[0], _EAGER):
            call.args[0] = self._text("iter(it)", node, it=call.args[0])
        return call

    def _isinstance(self, node: ast.Call) -> Any:
        value, given = node.args
        kinds = _alternatives(given)
        known = [each.value for each in kinds if isinstance(each, Known)]
        if known and all(map(is_exception, known)):
            names = handled_names(placed(ast.Tuple(kinds, ast.Load()), node))
            return self._text(f"_is_error(it, {str(names)[1:-1]})", node, it=self.of(value))
        is_enum = any(isinstance(each, type) and issubclass(each, Enum) for each in known)
        written = self.of(
            kinds[0] if len(kinds) == 1 else placed(ast.Tuple(kinds, ast.Load()), node)
        )
        return self._text(f"{'_' * is_enum}isinstance(a, b)", node, a=self.of(value), b=written)

    def _comparison(self, node: ast.Compare) -> ast.Compare:
        match node:
            case ast.Compare(
                left, [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq() as same], [Known(wanted)]
            ) if is_exception(wanted):
                # A caught error has a class of its own, with the name of the one that was raised.
                sign = "==" if isinstance(same, ast.Is | ast.Eq) else "!="
                form = f"getattr(it, '__name__', None) {sign} {error_name(wanted)!r}"
                named: ast.Compare = self._text(form, node, it=self.of(left))
                return named
        operands, hows = [node.left, *node.comparators], list(node.ops)
        for position, how in enumerate(hows):
            pair = operands[position : position + 2]
            if isinstance(how, ast.Is | ast.IsNot) and not any(map(_is_singleton, pair)):
                kinds = [it for each in pair if (kind := self._kind(each)) for it in kind.options]
                if not any(
                    it is bool or (isinstance(it, type) and issubclass(it, Enum)) for it in kinds
                ):
                    raise Refusal(
                        "A value may be a copy after a step, so `is` cannot tell. Write `==`."
                    )
                hows[position] = (
                    how if bool in kinds else ast.Eq() if isinstance(how, ast.Is) else ast.NotEq()
                )
        is_ordering = all(isinstance(it, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for it in hows)
        written = [self._unmixed(it) if is_ordering else self.of(it) for it in operands]
        if self._has_ordered and is_ordering:
            written = [expression("_ordered(it)", node, it=each) for each in written]
        return ast.Compare(written[0], hows, written[1:])


def _check_dump(call: ast.Call) -> None:
    taken = (None, "mode", "by_alias", "include", "exclude", "exclude_none")
    if others := [each.arg for each in call.keywords if each.arg not in taken]:
        raise Refusal(f"A workflow's `model_dump` takes no `{others[0]}`. Do it in a @task.")


def _is_unbound_method(node: ast.Attribute) -> bool:
    """Such as `str.lower`."""
    owner = node.value.value if isinstance(node.value, Known) else None
    member = vars(owner).get(node.attr) if isinstance(owner, type) else None
    return isinstance(member, types.MethodDescriptorType)


def _library_base(owner: type) -> type:
    return next(each for each in owner.__mro__ if not classes.is_own(each))


def _is_call_of(node: ast.expr, functions: tuple[Any, ...]) -> bool:
    known = node.func if isinstance(node, ast.Call) else None
    return isinstance(known, Known) and any(known.value is each for each in functions)


def _is_singleton(node: ast.expr) -> bool:
    if isinstance(node, Known | ast.Constant):
        return node.value is None or node.value is ... or isinstance(node.value, bool | type)
    return _is_call_of(node, (type,))


def _alternatives(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Tuple(parts):
            return [it for each in parts for it in _alternatives(each)]
        case ast.BinOp(left, ast.BitOr(), right):
            return [*_alternatives(left), *_alternatives(right)]
        case ast.Constant(None):
            return [placed(Known(types.NoneType), node)]
        case Known(tuple() as kinds):
            return [placed(Known(each), node) for each in kinds]
    return [node]


def _with_python_pattern(node: ast.Call) -> ast.Call:
    match node.args:
        case [ast.Constant(str() as pattern) | Known(str() as pattern), *rest]:
            others = (it for each in (*rest, *node.keywords) for it in ast.walk(each))
            flags = 0
            for each in others:
                if isinstance(each, Known) and isinstance(each.value, re.RegexFlag):
                    flags |= each.value
            first = constant(library.pattern_for_script(pattern, flags), node)
            return placed(ast.Call(node.func, [first, *rest], node.keywords), node)
    return node


def _yields_for_ever(node: ast.AST) -> bool:
    match node:
        case ast.While(ast.Constant(True)):
            inside = {type(each) for each in ast.walk(node)}
            return ast.Yield in inside and inside.isdisjoint((ast.Break, ast.Return, ast.Raise))
    return False


def _without_yield(function: ast.FunctionDef) -> ast.FunctionDef:
    """A generator runs to its end at once."""
    found = []

    def changed(node: Any) -> Any:
        match node:
            case ast.Expr(ast.Yield(value) | ast.YieldFrom(value)):
                found.append(node)
                how = "append" if isinstance(node.value, ast.Yield) else "extend"
                return code(f"_yielded.{how}(it)", node, it=value or constant(None, node))
            case ast.Yield() | ast.YieldFrom():
                with at(node):
                    raise Refusal("Use `yield` only as a statement, or return a list.")
            case ast.Return():
                return code("return _iterator(_yielded)", node)
        return node if isinstance(node, ast.FunctionDef) else rewrite(node, changed)

    for loop in filter(_yields_for_ever, ast.walk(function)):
        with at(loop):
            raise Refusal(
                "A helper that yields runs to its end at once, and this loop has none. "
                "Write the loop where its items are used."
            )
    generator = rewrite(function, changed)
    if not found:
        return function
    generator.body = code(
        "_yielded = []\nbody\nreturn _iterator(_yielded)", function, body=generator.body
    )
    return generator
