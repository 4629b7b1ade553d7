"""The built-in functions and methods that a workflow may use on its values."""

import ast
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from stretto._compiler import access, kinds, operators
from stretto._compiler.access import as_list
from stretto._compiler.kinds import ANY, BOOL, INT, NONE, STR, union
from stretto._compiler.refusals import Refusal
from stretto._compiler.values import Items, Known, Script, Value, script

_ZERO, _NONE = Known(0), Known(None)


def _range(first: Value, second: Value | None = None, step: Value | None = None, /) -> Value:
    bounds = (_ZERO, first) if second is None else (first, second)
    return script("range({}, {}, {})", kinds.list_of(INT), *bounds, step or Known(1))


def _enumerate(items: Value, /, start: Value = _ZERO) -> Value:
    items = as_list(items)
    kind = kinds.list_of(kinds.tuple_of(INT, items.kind.element()))
    return script("{}.map((each, at) => [add({}, at), each])", kind, items, start)


def _zip(*given: Value, strict: Value | None = None) -> Value:
    lists = [as_list(each) for each in given]
    kind = kinds.list_of(kinds.tuple_of(*(each.kind.element() for each in lists)))
    return script("zip({}, {})", kind, Items(lists, ANY), operators.truth(strict or _NONE))


def _extreme(sign: int) -> Callable[..., Value]:
    def pick(first: Value, /, *rest: Value) -> Value:
        given = [first, *rest]
        items = Items(given, kinds.list_of(union(each.kind for each in given))) if rest else first
        operators.require_order(kind := as_list(items).kind.element())
        return script(f"extreme({{}}, {sign})", kind, items)

    return pick


def _sum(items: Value, /) -> Value:
    items = as_list(items)
    total = operators.calculate(ast.Add(), Script("a", INT, False), _each(items))
    return script("{}.reduce((a, each) => {}, 0)", total.kind | INT, items, total)


def _quantifier(method: str) -> Callable[..., Value]:
    def test(items: Value, /) -> Value:
        items = as_list(items)
        return script(f"{{}}.{method}((each) => {{}})", BOOL, items, operators.truth(_each(items)))

    return test


def _each(items: Value) -> Script:
    return Script("each", items.kind.element(), False)


def _sorted(items: Value, /) -> Value:
    operators.require_order(kind := as_list(items).kind.element())
    return script("list({}).sort((a, b) => order(a, b))", kinds.list_of(kind), items)


def _abs(number: Value, /) -> Value:
    operators.require(number.kind, "take `abs` of", "none", "bool", "int", "float", "any")
    return script("absolute({})", INT if number.kind.within("bool") else number.kind, number)


def _timedelta(*positional: Value, **named: Value) -> Value:
    def constant(value: Value) -> Any:
        if not isinstance(value, Known):
            raise Refusal("A timedelta here takes constants. Pass a number of seconds instead.")
        return value.value

    try:
        given = timedelta(*map(constant, positional), **{k: constant(named[k]) for k in named})
    except (TypeError, ValueError, OverflowError) as error:
        raise Refusal(f"Change the timedelta's arguments: {error}.") from None
    return Known(given)


FUNCTIONS: dict[Any, Callable[..., Value]] = {
    abs: _abs,
    all: _quantifier("every"),
    any: _quantifier("some"),
    bool: operators.truth,
    enumerate: _enumerate,
    len: operators.length,
    list: as_list,
    max: _extreme(1),
    min: _extreme(-1),
    range: _range,
    sorted: _sorted,
    str: operators.text_of,
    sum: _sum,
    timedelta: _timedelta,
    zip: _zip,
}


def _get(owner: Value, key: Value, default: Value | None = None, /) -> Value:
    key = operators.as_key(key, owner)
    name = key.value if isinstance(key, Known) and type(key.value) is str else None
    kind = owner.kind.element(name)
    if name is not None and default is None:
        return access.member(owner, name, kind | NONE, optional=True)
    default = default or _NONE
    return script("lookUp({}, {}, {})", kind | default.kind, owner, key, default)


def _entries(owner: Value) -> Value:
    if keys := access.keys_in_order(owner):
        return script("entries({}, {})", ANY, owner, keys)
    return script("Object.entries(dict({}))", ANY, owner)


def _values(owner: Value, /) -> Value:
    kind = kinds.list_of(owner.kind.element())
    return script("{}.map((each) => each[1])", kind, _entries(owner))


def _items(owner: Value, /) -> Value:
    pair = kinds.tuple_of(as_list(owner).kind.element(), owner.kind.element())
    return script("{}", kinds.list_of(pair), _entries(owner))


def _affix(method: str) -> Callable[..., Value]:
    def test(owner: Value, affix: Value, /) -> Value:
        form = f"[{{1}}].flat().some((each) => text({{0}}).{method}(text(each)))"
        return script(form, BOOL, owner, affix)

    return test


METHODS: dict[str, tuple[kinds.Shape, Callable[..., Value]]] = {
    "get": ("dict", _get),
    "items": ("dict", _items),
    "keys": ("dict", as_list),
    "values": ("dict", _values),
    "endswith": ("str", _affix("endsWith")),
    "startswith": ("str", _affix("startsWith")),
    "lower": ("str", lambda owner, /: script("text({}).toLowerCase()", STR, owner)),
    "upper": ("str", lambda owner, /: script("text({}).toUpperCase()", STR, owner)),
    "join": (
        "str",
        lambda owner, items, /: script(
            "{}.map((each) => text(each)).join(text({}))", STR, as_list(items), owner
        ),
    ),
}
