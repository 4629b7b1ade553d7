"""What an expression can see besides its state's data."""

from collections.abc import Generator, Iterable, Mapping
from hashlib import blake2b
from typing import Any, TypeVar

from msgspec import Struct

from stretto_model.expressions.pacing import UNHURRIED, Pace
from stretto_model.limits import MAX_PAYLOAD_BYTES, MIB
from stretto_model.payloads import encode
from stretto_states.failures import DATA_LIMIT, StateFailed

T = TypeVar("T")

# A few steps of a calculation, each as large as a payload can be.
MAX_GIVEN_BYTES = 4 * MAX_PAYLOAD_BYTES
_EFFORT_AT_ONCE = 1_000


class Query(Struct, frozen=True):
    """A JSONata script for the sandbox. It is answered with the script's value and its error."""

    source: str
    data: bytes


# None asks for a pause, in which other runs have their turn.
Work = Generator[Query | None, tuple[bytes, str], T]


class Env(Struct):
    variables: Mapping[str, Any]
    context: dict[str, Any]
    # Differs for each visit to a state. A step that is decided again draws the same numbers.
    seed: str
    now_ms: int
    draws: int = 0
    # How many bytes of JSON its expressions have given.
    given: int = 0
    # Since the last pause, in reference paths.
    effort: int = 0
    pace: Pace = UNHURRIED

    def needs_a_pause(self, effort: int) -> bool:
        pauses, self.effort = divmod(self.effort + effort, _EFFORT_AT_ONCE)
        return pauses > 0

    def counted(self, value: T, times: int = 1) -> T:
        """Values share their parts, so a small template could give more than memory can encode."""
        self.given += times * len(encode(value))
        if self.given > MAX_GIVEN_BYTES:
            raise StateFailed(
                DATA_LIMIT, f"Its expressions give more than {MAX_GIVEN_BYTES // MIB} MiB."
            )
        return value

    def draw(self) -> int:
        self.draws += 1
        return bits_of(f"{self.seed}/{self.draws}")


def bits_of(seed: str) -> int:
    """128 bits that look random."""
    return int.from_bytes(blake2b(seed.encode(), digest_size=16).digest())


class Reads(Struct, frozen=True):
    """What expressions name, so that nothing else needs loading."""

    variables: frozenset[str] = frozenset()
    context: bool = False
    execution_input: bool = False
    # The fields of that input which are read. None if it may be any of them.
    input_fields: frozenset[str | int] | None = None


def reads_of_context(keys: tuple[str | int, ...]) -> Reads:
    is_input = keys[:2] == ("Execution", "Input")[: len(keys)]
    return Reads(context=True, execution_input=is_input, input_fields=frozenset(keys[2:3]) or None)


def all_of(several: Iterable[Reads]) -> Reads:
    reads = list(several)
    fields = [each.input_fields for each in reads if each.execution_input]
    return Reads(
        frozenset().union(*(each.variables for each in reads)),
        any(each.context for each in reads),
        bool(fields),
        None if None in fields else frozenset().union(*filter(None, fields)),
    )
