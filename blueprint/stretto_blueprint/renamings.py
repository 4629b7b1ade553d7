"""Recognises the calculations that the typed compiler has given other refs in a new version.

It merges neighbouring assignments into one node and names that after one of them, so an edit to
one local renames the node that computes the others.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stretto_blueprint.identities import path_to
from stretto_model import payloads
from stretto_model.definition import definitions as types
from stretto_model.definition.outline import Entry
from stretto_model.expressions.templates import Template

# A node's type, the scopes and cases around it, and a local that it gives a value.
_Product = tuple[str, bytes, str]
# The compiler's own names begin with these. They are numbered, and so tell nothing.
_OWN = ("_", "~")


def renamed(
    old: Sequence[Entry], gone: Sequence[Entry], new: Sequence[Entry], added: Sequence[Entry]
) -> Iterator[tuple[Entry, Entry]]:
    """Pairs gone and added nodes that give the same local a value in the same place."""
    makers, taken = defaultdict[_Product, list[Entry]](list), set[int]()
    for entry, products in _products(gone, old):
        for product in products:
            makers[product].append(entry)
    for entry, products in _products(added, new) if makers else ():
        free = (each for it in products for each in makers[it] if each.index not in taken)
        if older := min(free, key=lambda each: each.index, default=None):
            taken.add(older.index)
            yield older, entry


def _products(
    chosen: Sequence[Entry], entries: Sequence[Entry]
) -> Iterator[tuple[Entry, list[_Product]]]:
    results = defaultdict[str, set[str]](set)
    for entry in entries if chosen else ():
        for path in Template({"": [entry.node.input_parameters, entry.node.options]}).paths():
            if path and path.keys[:2] == ("output", "result") and path.keys[2:]:
                results[path.root].add(str(path.keys[2]))
    for entry in chosen:
        node, where = entry.node, payloads.encode(path_to(entry, entries))
        if node.type in (types.SET_VARIABLE, types.INLINE):
            is_script = node.type == types.INLINE
            names = results[node.task_reference_name] if is_script else node.input_parameters
            yield entry, [(node.type, where, name) for name in names if not name.startswith(_OWN)]
