"""Refuses a repeated option, of which Typer would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption


class StrictCommand(TyperCommand):
    # Typer keeps the type of its context private.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and _keeps_only_last(option):
                names = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"Give {names} only once. It was given {count} times.")
        return super().parse_args(ctx, args)


def _keeps_only_last(option: TyperOption) -> bool:
    """A flag with no opposite says the same each time."""
    return bool(option.secondary_opts) if option.is_flag else not option.multiple
