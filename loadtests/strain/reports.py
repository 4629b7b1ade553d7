"""What every load test gives, and how it is printed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from workloads import percentile


@dataclass
class Report:
    figures: dict[str, Any]
    # Any of these makes the exit status 1.
    problems: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for name, value in self.figures.items():
            if isinstance(value, list):
                yield f"{_words(name)}:"
                yield from (f"  {_text(row)}" for row in value)
            else:
                yield f"{_words(name)}: {_text(value)}"
        yield from (f"FAILED: {problem}" for problem in self.problems)


def percentiles(milliseconds: Iterable[float]) -> dict[str, float]:
    ordered = sorted(milliseconds)
    ranks = {"p50": 50, "p95": 95, "p99": 99, "max": 100} if ordered else {}
    return {"count": len(ordered)} | {n: round(percentile(ordered, r), 1) for n, r in ranks.items()}


def _words(name: str) -> str:
    return name.replace("_", " ")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_words(name)} {_text(each)}" for name, each in value.items())
    return f"{value:,}" if isinstance(value, int | float) else str(value)
