"""What the passes gather about one workflow."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from stretto._compiler.functions import Functions
from stretto._compiler.kinds import ValueKind
from stretto._compiler.syntax import free_names

# An INLINE task's own inputs.
_RESERVED = ("expression", "evaluatorType")
_MADE_UP = re.compile(r"_(.*)_\d+")
_REF_LENGTH = 200


@dataclass
class Program:
    helpers: Functions
    masked: list[str]
    # Every name of the lowered function, with its place in the order in which they were made.
    names: dict[str, int] = field(default_factory=dict)
    made_up: set[str] = field(default_factory=set)
    # The functions defined inside the workflow. Each script that uses one defines it again.
    functions: dict[str, ast.FunctionDef] = field(default_factory=dict)
    callees: list[object] = field(default_factory=list)
    refs: set[str] = field(default_factory=lambda: {"workflow"})
    # A name that is not here has a type that only the run knows.
    kinds: dict[str, ValueKind] = field(default_factory=dict)
    # For a name that can reach an object which is changed in place, all the names that can.
    groups: dict[str, frozenset[str]] = field(default_factory=dict)
    # For each stem, the numbers that have not been tried. A name or ref is never given back.
    _name_numbers: dict[str, Iterator[int]] = field(default_factory=dict)
    _ref_numbers: dict[str, Iterator[int]] = field(default_factory=dict)

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Those of them that are the function's, in the order in which they were made."""
        return sorted((it for it in names if it in self.names), key=self.names.__getitem__)

    def name(self, wanted: str) -> str:
        """The user's own name, unless an inlined function has taken it."""
        if wanted in self.names or wanted in _RESERVED or wanted.startswith("_"):
            return self.temporary(wanted)
        self.names[wanted] = len(self.names)
        return wanted

    def temporary(self, hint: str, source: ast.AST | None = None) -> str:
        stem = re.sub(r"\W", "_", self.stem(hint)).strip("_") or "value"
        numbers = self._name_numbers.setdefault(stem, count(1))
        name = next(it for number in numbers if (it := f"_{stem}_{number}") not in self.names)
        self.names[name] = len(self.names)
        self.made_up.add(name)
        if hint in self.masked or (source and self.shows_masked(source)):
            self.masked.append(name)
        return name

    def stem(self, name: str) -> str:
        return match[1] if name in self.made_up and (match := _MADE_UP.fullmatch(name)) else name

    def shows_masked(self, source: ast.AST) -> bool:
        if not self.masked:
            return False
        words = [vars(each).get("attr") or vars(each).get("value") for each in ast.walk(source)]
        return any(word in self.masked for word in (*words, *free_names(source)))

    def ref(self, wanted: str) -> str:
        stem = ref_stem(wanted)
        numbers = self._ref_numbers.setdefault(stem, count(1))
        candidates = (f"{stem}_{number}" if number > 1 else stem for number in numbers)
        self.refs.add(free := next(each for each in candidates if each not in self.refs))
        return free


def ref_stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_REF_LENGTH] or "step"
