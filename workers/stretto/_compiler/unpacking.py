"""Binds the names in the target of an assignment, a loop or a comprehension."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from stretto._compiler import access, kinds
from stretto._compiler.graph import Graph
from stretto._compiler.refusals import Refusal
from stretto._compiler.values import Items, Known, Script, Value, script


@contextmanager
def each_item(graph: Graph, target: ast.expr, items: Value) -> Iterator[Script]:
    """Within it, the target's names stand for the parameter of a JavaScript function."""
    before = graph.names
    depth = sum(isinstance(each, Script) for each in before.values())
    item = Script(f"item{depth}", items.kind.element(), False)
    # The extra entry keeps the depth rising where an inner target hides an outer one.
    graph.names = before | {item.code: item} | dict(unpacked(graph, target, item, settle=False))
    try:
        yield item
    finally:
        graph.names = before


def unpacked(
    graph: Graph, target: ast.expr, value: Value, *, settle: bool = True
) -> list[tuple[str, Value]]:
    """The names that an assignment to the target sets."""
    if isinstance(target, ast.Name):
        return [(target.id, graph.settle(value, target.id) if settle else value)]
    if not isinstance(target, ast.Tuple | ast.List):
        raise Refusal(
            "A workflow's values cannot be changed in place, or unpacked with `*`. "
            "Assign a new value to a name."
        )
    count = len(target.elts)
    if not _has_length(value, count):
        checked = access.as_list(value)
        value = script("unpack({}, {})", checked.kind, checked, Known(count))
    value = graph.settle(value) if settle else value
    return [
        pair
        for at, each in enumerate(target.elts)
        for pair in unpacked(graph, each, access.index(value, Known(at)), settle=settle)
    ]


def _has_length(value: Value, count: int) -> bool:
    if isinstance(value, Items):
        return len(value.items) == count
    return all(kinds.tuple_length(each) == count for each in value.kind.options)
