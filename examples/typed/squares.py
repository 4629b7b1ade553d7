"""A map over 30,000 items.

stretto run examples/typed/squares.py --concurrency 500
"""

from stretto import awaited, parallel_map, task, workflow


@task
async def list_numbers(count: int) -> list[int]:
    return list(range(1, count + 1))


@task
async def square(number: int) -> int:
    return number * number


@workflow
def sum_of_squares(count: int = 30_000) -> int:
    return sum(parallel_map(square, awaited(list_numbers(count))))
