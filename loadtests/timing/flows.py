"""The typed workflows of the cases, and the tasks that a worker serves for them."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from stretto import continue_as_new, parallel_map, task, workflow


@dataclass
class Line:
    article: str
    price: Decimal


@task
def double(n: int) -> int:
    return 2 * n


@task
def measure(text: str) -> int:
    return len(text)


@workflow
def double_at_once(items: list[int]) -> list[int]:
    return parallel_map(lambda n: double(n + 1) - 2, items, concurrency=50)


@workflow
def double_in_turn(items: list[int]) -> list[int]:
    doubled: list[int] = []
    for n in items:
        doubled.append(double(n))
    return doubled


@workflow
def count_down(left: int, done: int) -> int:
    if left:
        continue_as_new(left - 1, done + 1)
    return done


@workflow
def add_up(lines: list[Line]) -> str:
    counts = Counter(line.article for line in lines)
    return f"{sum(line.price for line in lines if counts[line.article]):.2f}"
