"""One task plans the work, and a dynamic fork runs a task for each item.

stretto run examples/fan_out/workflow.json --worker examples/fan_out/workers.py --concurrency 500

It runs 30,000 items. For another number, add --input '{"count": 100}'.
"""

from stretto import task


@task
async def plan(count: int) -> dict[str, object]:
    return {"count": count, "items": [{"number": number} for number in range(1, count + 1)]}


@task
async def square(number: int) -> dict[str, int]:
    return {"square": number * number}
