"""One seed: runs start, a storm rages or not, and then everything must come right."""

import asyncio
import json
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from simulation import audit, contest, schedules, takeover
from simulation.clients import Client
from simulation.cluster import Cluster, Role
from simulation.faults import Storm
from simulation.leaves import ERRAND
from simulation.plans import LATER, POLLED, STREAMED
from simulation.scopes.clients import ScopedClient
from simulation.scopes.workflows import random_scoped_workflow
from simulation.sizes import PATROL_PAUSE_SECONDS, USUAL_SETTINGS, shrink
from simulation.streams import StreamingWorker
from simulation.workers import PollingWorker
from simulation.workflows import TASK_DEFINITIONS, Workflow, random_workflow
from simulation.world import World
from stretto_evaluator.decider.draft import RESEND_MS
from stretto_model.errors import StrettoError
from stretto_model.limits import MAX_STOPPING_SECONDS
from stretto_storage.ports import DefinitionKind

PLAYS = ("cluster", "takeover", "log", "schedules", "scopes")
# A seed's remainder by KINDS gives its kind. All the others have a storm of random faults.
KINDS, HEALTHY, AT_COMMITS = 8, 0, 1
# Far below the long response timeouts, which would otherwise rescue a run that is stuck.
_RECOVERY_SECONDS = 600
_TIDYING_SECONDS = 30
# Longer than any short timer, such as those that repeat a stop or end the wait for a straggler.
_LULL_SECONDS = max(RESEND_MS // 1000, MAX_STOPPING_SECONDS) + 1


@dataclass
class Report:
    seed: int
    violation: str
    # What happened, to show that the seeds reach what they are meant to.
    counts: Counter = field(default_factory=Counter)
    trace: list | None = None
    play: str = "cluster"

    def explain(self, without=None):
        broken = f" --without {without}" if without else ""
        options = f"--play {self.play} --trace{broken}"
        command = f"PYTHONPATH=tests python -m simulation --seed {self.seed} {options}"
        return f"Seed {self.seed} failed {self.violation}\n    Replay it: {command}"


def simulate(seed, *, tracing=False, play="cluster"):
    with World(seed, tracing=tracing).installed() as world:
        counts = Counter()
        # Every other run of KINDS seeds draws scopes. The play "scopes" always does.
        usual = partial(_play, kind=seed % KINDS, scoped=seed // KINDS % 2)
        plays = (usual, takeover.play, contest.play, schedules.play, partial(usual, scoped=True))
        main = world.loop.run(world.guard(partial(plays[PLAYS.index(play)], world, counts)))
        violation = _stray_error(world) or world.violation
        if not (violation or main.done()):
            violation = f"at {world.loop.now:.3f} s: it spins, or waits for nothing."
        counts["callbacks"] = world.loop.callbacks
        return Report(seed, violation, counts, world.trace, play)


async def _play(world, counts, kind, scoped):
    random, large, faults = world.random, world.chance(0.03), kind != HEALTHY
    cluster = Cluster(world, USUAL_SETTINGS if large else shrink(world))
    namespaces = ["red", "blue"][: random.choice([1, 1, 2])]
    task_types = random.choice([[STREAMED], [STREAMED], [STREAMED, POLLED]])
    clients = await _register(cluster, namespaces, task_types, kind, large, scoped)
    hire = partial(_hire, cluster, namespaces)
    for task_type in [*task_types, *[STREAMED] * random.randint(0, 1)]:
        hire(task_type)

    seconds = random.uniform(4, 16)
    playing = _begin(world, {each.key: partial(each.run, seconds / 2) for each in clients})
    if faults:
        await (storm := Storm(cluster)).rage(seconds, at_commits=kind == AT_COMMITS)
        counts += storm.struck
    else:
        await _check_that_waiting_is_free(cluster, seconds)
    if any(f'"{LATER}"' in json.dumps(vars(each.workflow)) for each in clients):
        hire(LATER)
    await _until_ended(cluster, playing)
    await cluster.until_all_are_up()
    # Repair tidies the queues of a namespace only once it has seen that in use.
    latecomers = [Client(cluster, each, Workflow(ERRAND, {}), faults=False) for each in namespaces]
    for latecomer in latecomers:
        await latecomer.start()
    await _until_ended(
        cluster, _begin(world, {each.key: each.check_the_end for each in latecomers})
    )
    await _until_errands_have_ended(cluster)

    # The audit's leap of the clock makes timers late, which is a fault, so this comes before it.
    await asyncio.sleep(0 if faults else 2 * PATROL_PAUSE_SECONDS)
    mended = max(each.plane.repair.mended for role in cluster.planes for each in role.programs)
    if mended and not faults:
        world.fail(f"Repair mended {mended} things though nothing went wrong.")
    await _check_what_is_left(cluster, namespaces, clients)
    for client in clients:
        counts += client.counts
    counts.update(mended=mended, results=len(cluster.ledger.accepted))
    counts["entries"] = sum(len(chain.entries) for chain in cluster.ledger.chains)
    counts["outbid"] = cluster.total(lambda evaluator: evaluator.outbid)


async def _register(cluster, namespaces, task_types, kind, large, scoped):
    # The commit protocol's races need many seeds, and no particular operator.
    random, clients, faults, flat = cluster.world.random, [], kind != HEALTHY, kind == AT_COMMITS
    if not faults:
        task_types = [*task_types * 3, LATER]
    for namespace in namespaces:
        for definition in TASK_DEFINITIONS:
            await cluster.register(namespace, definition, DefinitionKind.TASKS)
        await cluster.register(namespace, ERRAND)
        for number in range(random.randint(1, 3 // len(namespaces))):
            name, client = f"flow_{number}", Client
            if scoped and not (large or flat):
                workflow, client = random_scoped_workflow(random, name, task_types), ScopedClient
            else:
                workflow = random_workflow(random, name, task_types, large=large, flat=flat)
            large = False
            for definition in (*workflow.children, workflow.definition):
                cluster.world.note(namespace, json.dumps(definition))
                await cluster.register(namespace, definition)
            for handler in workflow.handlers:
                await cluster.register(namespace, handler, DefinitionKind.EVENT_HANDLERS)
            clients.append(client(cluster, namespace, workflow, faults=faults))
    return clients


def _begin(world, work):
    return {key: asyncio.create_task(world.guard(each)) for key, each in work.items()}


async def _until_ended(cluster, playing):
    await asyncio.wait(playing.values(), timeout=_RECOVERY_SECONDS)
    if stuck := [key for key, client in playing.items() if not client.done()]:
        left = audit.leftovers(cluster, sorted({key.namespace for key in stuck}))
        cluster.world.fail(f"These never ended: {stuck}. Queued: {left}")


async def _until_errands_have_ended(cluster):
    """No client waits for them, and one whose task was lost needs a patrol."""
    for _ in range(_RECOVERY_SECONDS):
        runs = (cluster.ledger.history.latest(key, "record") for key in cluster.errands)
        if all(run and run.ended_at for run in runs):
            return
        await asyncio.sleep(1)


def _hire(cluster, namespaces, task_type):
    kind = PollingWorker if task_type == POLLED else StreamingWorker
    for namespace in namespaces:
        build = partial(kind, cluster, namespace, task_type)
        cluster.workers.append(Role(cluster.world, f"worker{len(cluster.workers)}", build))


async def _check_that_waiting_is_free(cluster, seconds):
    """By the first lull, each run has ended or waits for a worker that has not come."""

    def work():
        entries = sum(chain.position for chain in cluster.ledger.chains)
        return entries + cluster.total(lambda evaluator: evaluator.evaluations)

    async def evaluations_in(seconds):
        before = work()
        await asyncio.sleep(seconds)
        return work() - before

    await asyncio.sleep(seconds)
    for _ in range(_RECOVERY_SECONDS // _LULL_SECONDS):
        if not await evaluations_in(_LULL_SECONDS):
            break
    if evaluations := await evaluations_in(3 * PATROL_PAUSE_SECONDS):
        cluster.world.fail(f"Runs that only wait were evaluated {evaluations} times.")


async def _check_what_is_left(cluster, namespaces, clients):
    world = cluster.world
    # Timers that outlived their tasks fall due.
    world.epoch += 2 * 86_400
    cluster.cells.synchronize()
    await _until_tidy(cluster, namespaces)
    for client in clients:
        if not client.is_deleted:
            await client.check_the_end()
    await audit.check_tables(cluster)
    cluster.publisher.check()
    await audit.check_errands(cluster)
    await audit.check_erased(cluster)
    await audit.check_results(cluster)
    for _ in range(_TIDYING_SECONDS):
        await _until_tidy(cluster, namespaces)
        if await audit.check_index(cluster):
            return
    world.fail("The logs never came to rest.")


async def _until_tidy(cluster, namespaces):
    for _ in range(_TIDYING_SECONDS):
        if not (left := audit.leftovers(cluster, namespaces)):
            return
        await asyncio.sleep(1)
    cluster.world.fail(f"The queues and logs never emptied: {left}")


def _stray_error(world):
    """A fault in a task that nobody awaited, which is often the cause of whatever else failed."""
    for task in world.loop.tasks:
        error = task.done() and not task.cancelled() and task.exception()
        if error and BaseExceptionGroup("", [error]).split(StrettoError)[1]:
            return "".join(traceback.format_exception(error))
    return ""
