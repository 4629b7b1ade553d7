"""The first part of a script: the imports, classes, helpers and constants that its code names."""

import ast
import builtins
import collections
import functools
import math
import re
import types
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from itertools import count
from typing import Any, get_args
from uuid import UUID

from typing_extensions import is_typeddict

from stretto._compiler.functions import helper_in, is_callee, is_standard
from stretto._compiler.kinds import fields_of, shape_of
from stretto._compiler.notes import class_name, note_of, tag_of
from stretto._compiler.program import Program
from stretto._compiler.refusals import CompileError, Refusal
from stretto._compiler.scripts import classes, library
from stretto._compiler.scripts.contents import Contents
from stretto._compiler.scripts.dialect import Dialect
from stretto._compiler.scripts.exceptions import error_names, is_exception
from stretto._compiler.scripts.printing import printed
from stretto._compiler.syntax import clone
from stretto._wire import is_model

# A script would ignore these.
_IGNORED = ("__bool__", "__len__", "__getattr__", "__getattribute__", "__setattr__", "__format__")
_LONGEST_IN_PLACE = 30


class Prelude:
    def __init__(self, program: Program, contents: Contents) -> None:
        self.contents = contents
        self.dialect = Dialect(program, self)
        self.needs_classes = False
        self._program = program
        self._imports: dict[str, dict[str, None]] = {}
        self._lines: list[str] = []
        # By the object's id. The object is kept, so that no other takes the id.
        self._names: dict[int, tuple[str, Any]] = {}
        self._taken = set(program.names)
        self._registry: dict[str, str] = {}

    def lines(self) -> list[str]:
        imports = [
            f"from {it} import {', '.join(names)}" for it, names in sorted(self._imports.items())
        ]
        entries = [f"{key!r}: {name}" for key, name in self._registry.items()]
        registry = [f"_classes = {{{', '.join(entries)}}}"] * self.needs_classes
        return [*imports, *self._lines, *registry]

    def define_classes(self) -> None:
        """Defines the classes that a loaded value may hold."""
        self.needs_classes = True
        for each in self.contents.classes:
            is_own = classes.is_own(each) and not is_typeddict(each)
            if each is UUID or (each.__members__ if issubclass(each, Enum) else is_own):
                self.text_of(each, each.__name__)

    def _name(self, value: Any, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", wanted).strip("_") or "constant"
        stem = f"constant_{stem}" if not stem.isidentifier() or stem[0].isdigit() else stem
        candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        is_builtin = library.builtin_name(value) is not None
        name = next(
            it
            for it in candidates
            if it not in self._taken and (is_builtin or not hasattr(builtins, it))
        )
        self._taken.add(name)
        self._names[id(value)] = name, value
        return name

    def text_of(self, value: Any, spelled: str = "") -> str:
        """An expression for it. Raises a Refusal if a script cannot have it."""
        if id(value) in self._names:
            return self._names[id(value)][0]
        if name := library.builtin_name(value):
            if name not in self._program.names:
                return name
            self._lines.append(f"{self._name(value, name)} = _builtin({name!r})")
        elif place := library.import_of(value):
            name = self._name(value, place[1] if isinstance(value, type) else spelled or place[1])
            alias = f" as {name}" * (name != place[1])
            self._imports.setdefault(place[0], {})[place[1] + alias] = None
        elif text := library.replacement_of(value):
            return f"({text})" if " " in text else text
        elif helper := helper_in(value):
            function = clone(self._program.helpers.read(helper))
            function.name = self._name(
                value, spelled if function.name == "lambda_" else function.name
            )
            self._lines.append(printed(self.dialect.helper(function)))
        elif isinstance(value, type):
            self._define(value, spelled)
        else:
            text = self._value(value, spelled)
            is_short = len(text) <= _LONGEST_IN_PLACE and not isinstance(value, list | dict | set)
            if is_short or not spelled:
                return text
            self._lines.append(f"{self._name(value, spelled)} = {text}")
        return self._names[id(value)][0]

    def _value(self, value: Any, spelled: str) -> str:
        kind, text_of = type(value), self.text_of
        if isinstance(value, re.RegexFlag):
            return repr(self._flags(value))
        if isinstance(value, Enum):
            return f"{text_of(kind)}.{value.name}"
        if value is None or value is ... or kind in (bool, int, str, bytes):
            return f"({value!r})" if kind is int and value < 0 else repr(value)
        if kind is float:
            return f"({value!r})" if math.isfinite(value) else f"{text_of(float)}('{value}')"
        if kind in (Decimal, UUID):
            return f"{text_of(kind)}('{value}')"
        if kind in (date, datetime, time) and isinstance(
            getattr(value, "tzinfo", None), timezone | None
        ):
            return f"{text_of(kind)}.fromisoformat({value.isoformat()!r})"
        if kind is timedelta:
            parts = [
                f"{it}={getattr(value, it)}"
                for it in ("days", "seconds", "microseconds")
                if getattr(value, it)
            ]
            return f"{text_of(kind)}({', '.join(parts)})"
        if kind is timezone:
            offset = value.utcoffset(None)
            return f"{text_of(kind)}({text_of(offset)})" if offset else f"{text_of(kind)}.utc"
        if kind is range:
            return f"{text_of(range)}({value.start}, {value.stop}, {value.step})"
        if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
            pattern = library.pattern_for_script(value.pattern, value.flags)
            return f"{text_of(re.compile, 're_compile')}({pattern!r}, {self._flags(value.flags)})"
        if isinstance(value, types.UnionType):
            return self._value(get_args(value), spelled)
        if isinstance(value, types.MethodType) and helper_in(value.__func__):
            return self._value(functools.partial(value.__func__, value.__self__), spelled)
        if isinstance(value, functools.partial):
            named = [f"{key}={text_of(each)}" for key, each in value.keywords.items()]
            parts = [*map(text_of, (value.func, *value.args)), *named]
            return f"{text_of(functools.partial)}({', '.join(parts)})"
        if text := self._container(value):
            return text
        if is_callee(value):
            raise Refusal(
                f"`{value.name}` takes a step, which cannot be done here. Call it from the "
                "workflow, or from a function that the workflow calls by name."
            )
        if callable(value):
            raise Refusal(library.refusal_of(spelled or getattr(value, "__name__", repr(kind))))
        raise Refusal(
            f"`{spelled or kind.__name__}` is a {kind.__name__}, which is not data that a "
            "definition can hold. Use it inside a @task instead."
        )

    def _container(self, value: Any) -> str | None:
        kind, text_of = type(value), self.text_of
        if kind in (list, tuple):
            items = ", ".join(map(text_of, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):
            # A set's order differs between processes, and a definition must not.
            return f"{text_of(kind)}([{', '.join(sorted(map(text_of, value)))}])"
        if kind in (dict, types.MappingProxyType, collections.OrderedDict):
            return f"{{{', '.join(f'{text_of(key)}: {text_of(it)}' for key, it in value.items())}}}"
        if isinstance(value, tuple) and fields_of(kind):
            return f"{text_of(kind)}({', '.join(map(text_of, value))})"
        if shape_of(kind) == "record":
            names = [*fields_of(kind), *classes.extra_attributes(kind)]
            fields = [f"{it}={text_of(getattr(value, it))}" for it in names if hasattr(value, it)]
            return f"_restored({', '.join([text_of(kind), *fields])})"
        return None

    def _flags(self, flags: int) -> int:
        if flags & (re.ASCII | re.VERBOSE | re.LOCALE):
            raise Refusal("A workflow's patterns take only the flags I, M and S. Use a @task.")
        return int(flags & (re.IGNORECASE | re.MULTILINE | re.DOTALL))

    def _define(self, owner: type, spelled: str) -> None:
        is_usable = classes.is_own(owner)
        if owner is types.NoneType or is_typeddict(owner):
            self._names[id(owner)] = (
                (self.text_of(dict) if is_typeddict(owner) else "type(None)"),
                owner,
            )
            return
        is_enum = issubclass(owner, Enum)
        if issubclass(owner, Flag) or not (
            is_usable or owner is UUID or is_exception(owner) or is_enum
        ):
            raise Refusal(library.refusal_of(spelled or owner.__name__))
        name = self._name(owner, class_name(owner))
        if self._registry.setdefault(class_name(owner), name) != name:
            raise Refusal(f"Two classes here are named {owner.__name__}. Rename one.")
        if owner is UUID:
            self._lines.append(f"{name} = _uuid_class()")
        elif is_exception(owner) and not is_usable:
            self._lines.append(
                f"{name} = _error_class({', '.join(map(repr, error_names(owner) or [name]))})"
            )
        elif issubclass(owner, tuple) and fields_of(owner):
            self._require_no_methods(owner)
            defaults = self.text_of(list(vars(owner)["_field_defaults"].values()))
            self._imports.setdefault("collections", {})["namedtuple"] = None
            self._lines.append(
                f"{name} = namedtuple({name!r}, {[*fields_of(owner)]}, defaults={defaults})"
            )
        else:
            self._define_with_methods(owner, name)

    def _require_no_methods(self, owner: type) -> None:
        if used := [it for it in self.contents.methods.get(owner, ()) if it != "__new__"]:
            raise Refusal(
                f"A workflow cannot call a method of {owner.__name__}, such as `{used[0]}`. "
                "Make it a function."
            )

    def _define_with_methods(self, owner: type, name: str) -> None:
        if ignored := [
            it for it in (*_IGNORED, "__new__", "_missing_") if it in classes.own_functions(owner)
        ]:
            raise Refusal(
                f"A workflow can only pass on a {owner.__name__}, which has `{ignored[0]}`. "
                "Look at it in a @task."
            )
        is_enum = issubclass(owner, Enum)
        bases = [it for it in owner.__bases__ if classes.is_own(it) or is_exception(it)]
        borrowed = [it.__module__ for it in owner.__mro__[:-1] if is_standard(it)]
        is_known = is_enum or is_exception(owner) or shape_of(owner) == "record"
        if not is_known and set(borrowed) - {"abc", "typing"}:
            raise Refusal(library.refusal_of(owner.__name__))
        # An enum's name stands for the object that makes its members, so it has no subclasses.
        parents = ", ".join(map(self.text_of, [] if is_enum else bases))
        members = [
            line
            for each in ([*reversed(classes.own_bases(owner)), owner] if is_enum else [owner])
            for line in self._members(each)
        ]
        body = "\n".join(members or ["pass"]).replace("\n", "\n    ")
        self._lines.append(f"class {name}{f'({parents})' * bool(parents)}:\n    {body}")
        if issubclass(owner, Enum):
            self._lines.append(f"{name} = _enum({name}, {self._enum_arguments(owner)})")
        elif is_exception(owner):
            self._lines.append(
                f"_exception({name}, {error_names(owner)}, {classes.stored_attributes(owner)})"
            )
        else:
            self._lines.append(f"_record({', '.join([name, *self._record_arguments(owner)])})")

    def _members(self, owner: type) -> list[str]:
        lines = []
        for name, source in self.contents.methods.get(owner, {}).items():
            method = clone(source)
            method.name = f"_get_{name}" if classes.is_property(owner, name) else name
            if isinstance(member := vars(owner)[name], staticmethod | classmethod):
                first = "type(self), " * isinstance(member, classmethod)
                call = f"{self.text_of(member.__func__, name)}({first}*args, **named)"
                lines.append(f"def {name}(self, *args, **named):\n    return {call}")
            else:
                lines.append(printed(self.dialect.helper(method, owner)))
        if issubclass(owner, Enum):
            return lines + ["_has_str = True"] * ("__str__" in classes.own_functions(owner))
        for name in sorted(self.contents.attributes & vars(owner).keys() - fields_of(owner).keys()):
            value = vars(owner)[name]
            if not (hasattr(value, "__get__") or name.startswith("__")):
                lines.append(f"{name} = {self.text_of(value)}")
        if self.contents.has_class_patterns and hasattr(owner, "__match_args__"):
            lines.append(f"__match_args__ = {owner.__match_args__!r}")
        return lines

    def _enum_arguments(self, owner: type[Enum]) -> str:
        values = {name: each.value for name, each in owner.__members__.items()}
        if not all(type(each) in (int, float, str) for each in values.values()):
            raise Refusal(
                f"Give {owner.__name__} values that are text or numbers, or use it in a @task."
            )
        if classes.is_bare_enum(owner):
            self._require_no_methods(owner)
            return f"{values}, 'bare'"
        return f"{values}, 'mixed'" if issubclass(owner, str | int) else f"{values}"

    def _record_arguments(self, owner: type) -> list[str]:
        fields, is_made = fields_of(owner), self.contents.is_made(owner)
        keys = {name: each.key for name, each in fields.items() if each.key != name}
        traits = classes.traits_of(owner) if shape_of(owner) == "record" else {}
        traits |= {"keys": keys | {it: it for it in classes.extra_attributes(owner)} or None}
        traits |= {"tag": tag_of(owner) or None} | ({} if is_made else {"init": None})
        arguments = [repr({name: note_of(each.kind) for name, each in fields.items()})]
        # In place of a list that would only repeat the fields.
        arguments += [
            f"{key}={True if it == [*fields] else it!r}"
            for key, it in traits.items()
            if it is not None
        ]
        if defaults := [
            f"{name!r}: {text}" for name in fields if (text := self.default_of(owner, name))
        ]:
            arguments.append(f"defaults={{{', '.join(defaults)}}}")
        if is_model(owner):
            self.needs_classes = True
            arguments.append("convert=lambda value, note: _converted(value, note, _classes)")
        return arguments

    def default_of(self, owner: type, name: str) -> str | None:
        """A function that gives it, if it has a default that a script can make."""
        field = fields_of(owner)[name]
        if not field.default or not (classes.fixed_default(field) or self.contents.is_made(owner)):
            return None
        before = dict(self._names), list(self._lines)
        try:
            if field.is_factory:
                return self.text_of(field.default, f"default_{name}")
            return f"lambda: {self.text_of(field.default())}"
        except (Refusal, CompileError):
            self._names, self._lines[:] = before
            return None

    def check_call(self, owner: type, call: ast.Call) -> None:
        """Refuses a call of a record's class that a script would not carry out as Python does."""
        if cause := classes.unmakeable(owner):
            raise Refusal(
                f"{owner.__name__} {cause}, which a workflow cannot do. Build it in a @task."
            )
        if is_model(owner) and call.args:
            raise Refusal(f"Pass the fields of {owner.__name__} by name.")
        if classes.traits_of(owner)["init"] is None or None in (it.arg for it in call.keywords):
            return
        given = {
            *classes.parameters_for(owner)[: len(call.args)],
            *(it.arg for it in call.keywords),
        }
        for name, field in fields_of(owner).items():
            if (
                field.default
                and given.isdisjoint((name, field.key))
                and not self.default_of(owner, name)
            ):
                raise Refusal(
                    f"Pass `{name}` to {owner.__name__}. A workflow cannot make its default."
                )
