"""What must be true once every run has ended and the cluster has had time to tidy up."""

from simulation import engine
from simulation.redis_server import TASKS
from simulation.witness import WitnessedRuns
from stretto_model.run.keys import TaskAddress
from stretto_storage.cassandra import log, open_index
from stretto_storage.cassandra.cells import Table


async def check_tables(cluster):
    """With no owner's help, the tables give the last value of every row."""
    history = cluster.ledger.history
    tables, runs = WitnessedRuns(engine.tables(cluster), history), list(history.runs)
    await tables.read_heads(runs)
    await tables.read_runs(runs)
    await tables.read_tasks([TaskAddress(r, key) for r in runs for key in history.keys(r, "tasks")])
    await tables.read_notes([(run, name) for run in runs for name in history.keys(run, "notes")])
    for run in runs:
        if run not in cluster.ledger.deleted:
            await _check_listings(cluster, run)


async def _check_listings(cluster, run):
    """Whatever is found by its key is also listed."""
    tables, history = engine.tables(cluster), cluster.ledger.history
    rows = await tables.read_tasks([TaskAddress(run, key) for key in history.keys(run, "tasks")])
    names = list(history.keys(run, "notes"))
    values = await tables.read_notes([(run, name) for name in names])
    tasks = {row.task.key for row in rows if row}
    notes = {name for name, value in zip(names, values, strict=True) if value}
    after = 0
    while page := await tables.page_tasks(run, after, 500):
        tasks -= {row.task.key for row in page}
        after = page[-1].task.seq
    async for page in tables.all_notes(run):
        notes -= {name for name, _ in page}
    if tasks or notes:
        cluster.world.fail(f"{run} does not list its tasks {tasks} or its notes {notes}.")


async def check_results(cluster):
    """Each acknowledged result is stored, and is the one that counted unless it came too late."""
    world, ledger = cluster.world, cluster.ledger
    accepted = {at: each for at, each in ledger.accepted.items() if at.run not in ledger.deleted}
    rows = await engine.tables(cluster).read_tasks(list(accepted))
    for (address, sent), row in zip(accepted.items(), rows, strict=True):
        if not row.result or (row.result.status, row.result.output) != (sent.status, sent.output):
            world.fail(f"{address} was acknowledged as {sent.status}, and has {row.result}.")
        elif row.sealed.token and row.sealed.output != sent.output:
            world.fail(f"{address} was sealed with another result than the acknowledged one.")


async def check_errands(cluster):
    runs = await engine.tables(cluster).read_runs([*cluster.errands])
    for key, run in zip(cluster.errands, runs, strict=True):
        if not (run and run.status == "COMPLETED"):
            cluster.world.fail(f"{key} was started on the side, and came to {run}.")


async def check_erased(cluster):
    tables, history = engine.tables(cluster), cluster.ledger.history
    for run in cluster.ledger.deleted:
        rows = await tables.read_tasks([TaskAddress(run, k) for k in history.keys(run, "tasks")])
        notes = await tables.read_notes([(run, name) for name in history.keys(run, "notes")])
        if any(rows) or any(notes) or await tables.page_tasks(run, 0, 1):
            cluster.world.fail(f"{run} was deleted, and its rows are still there.")


def leftovers(cluster, namespaces):
    """What the queues and workers hold, and the logs that are not wholly filed and trimmed."""
    redis, cells, left = cluster.redis, cluster.cells, []
    for shard in redis.exchange.shards:
        left += [*shard.taken.values(), *(each for lane in shard.lanes.values() for each in lane)]
    left += [f"the timer {each}" for each in redis.exchange.timers._due]
    # Nothing tells a polling worker to stop, and its late result is one more entry.
    left += [role.name for role in cluster.workers if role.program and role.program.is_busy]
    for namespace in namespaces:
        queues = redis.serve("", TASKS, "depths", [namespace])
        left += [f"{namespace}: {q}" for q in queues if q.ready or q.delayed or q.running]
    cells.synchronize()
    partitions, current = cells.replicas[0].partitions, set()
    for chain in cluster.ledger.chains:
        stored = log.StoredLog(cells, cluster.shard_map, chain.shard)
        current.add(stored.partition(chain.position + 1))
        table, name, key = stored.own_spot(log.TRIMMED)
        if partitions.get((table, name), {}).get(key, (chain.origin,))[0] != chain.position:
            left.append(f"the tail of shard {chain.shard}")
    return left + [at for at in partitions if at[0] is Table.LOG and at[1] not in current]


async def check_index(cluster):
    """One scan must find nothing, and leave nothing to read but the bucket that is still in use.

    False if it must be done again.
    """
    world, cells, tables = cluster.world, cluster.cells, engine.tables(cluster)
    for chain in cluster.ledger.chains:
        position = chain.position
        if still_open := [run async for page in tables.open_runs(chain.shard) for run in page]:
            world.fail(f"The index still lists {still_open}.")
        if chain.position != position or leftovers(cluster, ()):
            # A new owner has added an entry, and the index is retired only behind the checkpoint.
            return False
        cells.synchronize()
        directory = cluster.shard_map.name(chain.shard)
        bucket = (chain.position + 1) // open_index.POSITIONS_PER_BUCKET
        volume = str(bucket // open_index.BUCKETS_PER_VOLUME)
        for (table, name), rows in cells.replicas[0].partitions.items():
            if table is Table.OPEN_INDEX and name.split("/")[0] == directory:
                listed = [f"{name}/{key}" for key, (_, mark) in rows.items() if mark]
                for path in (each.split("/")[2:] for each in (name, *listed)):
                    if path != [volume, str(bucket)][: len(path)]:
                        world.fail(f"The index never retired {name}: {rows}.")
    return True
