"""Which inputs a Map state gives its iterations."""

from typing import Any

from msgspec import Struct

from stretto_model.payloads import encode
from stretto_states import queries
from stretto_states.environment import Env, Work
from stretto_states.failures import ITEM_READER, RESULT_WRITER, RUNTIME, StateFailed, kind_of
from stretto_states.failures import QUERY_EVALUATION as QUERY
from stretto_states.machine import Batcher, MapState
from stretto_states.processing import selected_input
from stretto_states.settings import settle
from stretto_states.templates import Template, fill

# Each field's error, and what to do instead.
UNSUPPORTED = {
    "ItemReader": (
        ITEM_READER,
        "Stretto reads no items from S3. Have a Task state before this one return them.",
    ),
    "ResultWriter": (
        RESULT_WRITER,
        "Stretto writes no results to S3. Remove ResultWriter, and they are the state's result.",
    ),
}


class MapPlan(Struct, frozen=True):
    inputs: list[Any]
    # 0 is no limit.
    max_concurrency: int
    tolerated_count: int | None
    tolerated_percentage: float | None
    # With batches, how many items each has. The tolerances count items.
    sizes: list[int] | None = None


def plan_map(state: MapState, raw: Any, env: Env) -> Work[MapPlan]:
    if state.unsupported:
        raise StateFailed(*UNSUPPORTED[state.unsupported])
    data = selected_input(state, raw, env)
    items, concurrency, count, percentage = yield from settle(
        [state.items, state.max_concurrency, state.tolerated_count, state.tolerated_percentage],
        data,
        env,
    )
    if items is None and not isinstance(items := data, list):
        name, field = (QUERY, "Items") if state.is_jsonata else (RUNTIME, "ItemsPath")
        raise StateFailed(name, f"The input is {kind_of(data)}. Name an array with {field}.")
    if state.item_selector:
        items = yield from _select(state.item_selector, items, data, env)
    if not state.batcher:
        return MapPlan(items, concurrency or 0, count, percentage)
    batches = yield from _batch(state.batcher, items, data, env)
    sizes = [len(each["Items"]) for each in batches]
    return MapPlan(batches, concurrency or 0, count, percentage, sizes)


def _select(selector: Template, items: list[Any], data: Any, env: Env) -> Work[list[Any]]:
    env.counted(selector.filled([None] * len(selector.queries or selector.paths)), len(items))
    if selector.queries:
        rows = yield from queries.evaluate_for_items(selector.queries, {"input": data}, env, items)
        return [selector.filled([*map(env.counted, row)]) for row in rows]
    inner = Env(
        env.variables, env.context, f"{env.draw():x}", env.now_ms, given=env.given, pace=env.pace
    )
    selected = []
    for index, item in enumerate(items):
        inner.context = env.context | {"Map": {"Item": {"Index": index, "Value": item}}}
        selected.append((yield from selector.from_paths(data, inner)))
        if inner.needs_a_pause(1):
            yield None
    return selected


def _batch(batcher: Batcher, items: list[Any], data: Any, env: Env) -> Work[list[dict[str, Any]]]:
    most_items, most_bytes = yield from settle([batcher.max_items, batcher.max_bytes], data, env)
    shared = {}
    if batcher.batch_input:
        (shared["BatchInput"],) = yield from fill([batcher.batch_input], data, env, input=data)
    # Each item is counted with a comma, which the first does not have.
    empty = len(encode(shared | {"Items": []})) - 1
    batches: list[list[Any]] = []
    size = 0
    for index, item in enumerate(items):
        weight = len(encode(item)) + 1 if most_bytes else 0
        if most_bytes and empty + weight > most_bytes:
            raise StateFailed(
                RUNTIME, f"Item {index} alone makes a batch of more than {most_bytes:,} bytes."
            )
        is_full = most_bytes and size + weight > most_bytes
        if not batches or is_full or len(batches[-1]) == most_items:
            batches.append([])
            size = empty
        batches[-1].append(item)
        size += weight
    env.counted(shared, len(batches))
    return [shared | {"Items": each} for each in batches]
