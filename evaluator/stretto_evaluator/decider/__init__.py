"""From a header, signals and the time to one step. No I/O, clock or randomness."""

from stretto_evaluator.decider.decide import blueprint_needed, decide
from stretto_evaluator.decider.header import Header, decode_header

__all__ = ["Header", "blueprint_needed", "decide", "decode_header"]
