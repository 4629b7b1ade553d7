"""The table of features. A case prepares, makes its calls within `timed`, and checks the result."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from stretto import Schedule, WorkflowFailed
from stretto_model.limits import MAX_SCHEDULE_HISTORY
from timing import definitions, flows, scenes
from timing.definitions import APPROVE, NOTHING, REFUSE, chain
from timing.interfaces import Blocking, CommandLine, WrongResult, wait_until
from timing.scenes import Scene

# A case gets the interface's method, and calls it within the context that measures.
Job = Callable[..., Any]
Timed = AbstractContextManager[None]
Case = Callable[[Scene, Job, Timed], None]

_PAST = datetime(2020, 1, 1, tzinfo=UTC)
_BACKFILL_AT_ONCE = 20


@dataclass(frozen=True)
class Feature:
    name: str
    usual_size: int
    unit: str
    # The method that an interface needs, to offer the feature.
    job: str
    case: Case
    fill: Callable[[Scene], None] = scenes.empty


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"Found {str(found)[:300]} in place of {str(wanted)[:300]}.")


def expect_in(text: str, wanted: str) -> None:
    if wanted not in text:
        raise WrongResult(f"The answer lacks {wanted!r}. It begins: {text[:300]}")


def runs(definition: Any, given: Callable[[int], object], result: Callable[[int], object]) -> Case:
    """The input and the result are functions of the size."""

    def case(scene: Scene, execute: Job, timed: Timed) -> None:
        name, input = scene.client.register(definition).name, given(scene.size)
        with timed:
            run = scene.client.run(execute(name, input))
            # Not every interface follows a chain to its end.
            output = run.result()
        expect(output, {"result": result(scene.size)})

    return case


def reads(wanted: str, arguments: Callable[[Scene], tuple[object, ...]] = lambda _: ()) -> Case:
    def case(scene: Scene, read: Job, timed: Timed) -> None:
        given = arguments(scene)
        with timed:
            text = read(*given)
        expect_in(text, wanted.format(run=scene.run))

    return case


def registers(make: Callable[[str, int], Any]) -> Case:
    def case(scene: Scene, register: Job, timed: Timed) -> None:
        file = scene.file_of(make(name := scene.new_name(), scene.size))
        with timed:
            register(file)
        expect(scene.client.definition(name)["name"], name)

    return case


def cancel(scene: Scene, cancel: Job, timed: Timed) -> None:
    run = scene.client.run(scene.start_approvals())
    with timed, suppress(WorkflowFailed):
        cancel(run.id)
        run.result()
    tidied = [each for each in run.tasks() if each.ref.startswith("tidy")]
    expect([each.status for each in tidied], ["COMPLETED"] * scene.size)


def signal(scene: Scene, signal: Job, timed: Timed) -> None:
    run = scene.client.run(scene.start_approvals())
    with timed:
        signal(run.id, "approve")
    expect(next(each.status for each in run.tasks() if each.ref == "approve__1"), "COMPLETED")


def mend(scene: Scene, mend: Job, timed: Timed) -> None:
    run = scene.client.run(_failed_run(scene))
    with timed:
        mend(run.id)
        run.result()
    expect(run.info().version, 2)


def cancel_all(scene: Scene, command_all: Job, timed: Timed) -> None:
    scene.client.register(chain(name := scene.new_name(), 1, APPROVE))
    scene.start_many(name, [{}] * scene.size)
    scene.wait_for_index(query := f"workflowType = {name}", scene.size)
    with timed:
        command_all(query, "cancel")
    scene.wait_for_index(f"{query} AND status = TERMINATED", scene.size)


def mend_all(scene: Scene, command_all: Job, timed: Timed) -> None:
    scene.client.register(chain(name := scene.new_name(), 1, REFUSE))
    scene.start_many(name, [{}] * scene.size)
    scene.client.register(chain(name, 1, NOTHING, version=2))
    scene.wait_for_index(query := f"workflowType = {name} AND status = FAILED", scene.size)
    with timed:
        command_all(query, "upgrade", "retry")
    scene.wait_for_index(f"workflowType = {name} AND status = COMPLETED", scene.size)


def create_schedule(scene: Scene, create: Job, timed: Timed) -> None:
    with timed:
        create(name := scene.new_name(), "order", scenes.DAILY)
    expect(scene.client.schedule(name).name, name)


def backfill(scene: Scene, backfill: Job, timed: Timed) -> None:
    name = _paused_schedule(scene)
    with timed:
        _backfill(scene, backfill, name)
    history = scene.client.schedule_history(name, MAX_SCHEDULE_HISTORY)
    expect(len({each.workflow_id for each in history}), min(scene.size, MAX_SCHEDULE_HISTORY))


def history(scene: Scene, history: Job, timed: Timed) -> None:
    with timed:
        text = history("minutely", min(scene.size, MAX_SCHEDULE_HISTORY))
    expect_in(text, scene.client.schedule_history("minutely", 1)[0].workflow_id)


def long_history(scene: Scene) -> None:
    interface = Blocking(scene.server, scene.namespace, scene.stack)
    _backfill(scene, interface.backfill, _paused_schedule(scene, "minutely"))


def set_secret(scene: Scene, set_secret: Job, timed: Timed) -> None:
    with timed:
        set_secret(name := scene.new_name(), "value")
    expect_in(str(scene.client.secrets()), name)


def backup(scene: Scene, backup: Job, timed: Timed) -> None:
    with timed:
        report = backup(scene.new_path())
    expect(report["workflows"], scene.size)


def restore(scene: Scene, restore: Job, timed: Timed) -> None:
    CommandLine(scene.server, scene.namespace, scene.stack).backup(place := scene.new_path())
    with timed:
        report = restore(place, scene.new_path())
    expect(report["workflows"], scene.size)


def _failed_run(scene: Scene) -> str:
    """Its workflow has a corrected version."""
    scene.client.register(chain(name := scene.new_name(), scene.size, REFUSE))
    with suppress(WorkflowFailed):
        (run := scene.client.start(name, {"n": 1})).result()
    scene.client.register(chain(name, scene.size, NOTHING, version=2))
    return run.id


def _paused_schedule(scene: Scene, name: str = "") -> str:
    scene.client.register(definitions.ORDER)
    schedule = Schedule(name or scene.new_name(), cron=scenes.MINUTELY, paused=True)
    return scene.client.create_schedule(schedule, "order").name


def _backfill(scene: Scene, begin: Job, name: str) -> None:
    end = _PAST + timedelta(minutes=scene.size, seconds=-1)
    begin(name, _PAST, end, _BACKFILL_AT_ONCE)
    wait_until("the backfill ended", lambda: not scene.client.schedule(name).backfill)


def _numbers(size: int) -> list[int]:
    return list(range(size))


def _doubled(size: int) -> list[int]:
    return list(range(0, 2 * size, 2))


def _items(size: int) -> object:
    return {"items": _numbers(size)}


def _lines(size: int) -> object:
    return {"lines": [{"article": f"a{n % 7}", "price": "0.25"} for n in range(size)]}


def _its_run(scene: Scene) -> tuple[str]:
    return (scene.run,)


def _last_task(scene: Scene) -> tuple[str]:
    return (list(scene.client.run(scene.run).tasks())[-1].task_id,)


def _file(make: Callable[[str, int], Any], scene: Scene) -> tuple[object]:
    return (scene.file_of(make(scene.new_name(), scene.size)),)


def _registered(scene: Scene) -> tuple[str]:
    return (scene.client.register(chain(scene.new_name(), scene.size)).name,)


_typed, _machine = definitions.long_typed, definitions.long_machine
_rounds = runs(definitions.LOOP_MACHINE, lambda size: {"rounds": size}, int)
_successors = runs(flows.count_down, lambda size: {"left": size, "done": 0}, int)
_sum = runs(flows.add_up, _lines, lambda size: f"{size / 4:.2f}")
_at_once = runs(flows.double_at_once, _items, _doubled)
_in_turn = runs(flows.double_in_turn, _items, _doubled)
_secrets = runs(definitions.SECRET_READERS, _items, lambda size: [7] * size)
_plan = reads("nothing", lambda scene: (_failed_run(scene),))
_search = reads("order", lambda _: ("status = FAILED AND input.fate = fail",))

FEATURES = (
    Feature("try", 50, "tries", "execute", runs(definitions.TRY, _items, _numbers)),
    Feature("race", 50, "races", "execute", runs(definitions.RACE, _items, _numbers)),
    Feature("for-each", 200, "items", "execute", runs(definitions.FOR_EACH, _items, _numbers)),
    Feature("continue-as-new", 10, "runs", "execute", _successors),
    Feature("cancel", 100, "open items", "cancel", cancel),
    Feature("signal", 100, "open items", "signal", signal),
    Feature("upgrade-dry-run", 50, "tasks", "plan_upgrade", _plan),
    Feature("upgrade-and-retry", 50, "tasks", "mend", mend),
    Feature("json-register", 100, "tasks", "register", registers(chain)),
    Feature("typed-compile", 10, "ifs", "compile_typed", reads("measure", partial(_file, _typed))),
    Feature("typed-register", 10, "ifs", "register_typed", registers(_typed)),
    Feature("typed-calculation", 500, "records", "execute", _sum),
    Feature("typed-map", 50, "items", "execute", _at_once, scenes.served),
    Feature("typed-loop", 20, "rounds", "execute", _in_turn, scenes.served),
    Feature("machine-check", 50, "states", "check_machine", reads("S0", partial(_file, _machine))),
    Feature("machine-register", 50, "states", "register", registers(_machine)),
    Feature(
        "machine-map", 100, "items", "execute", runs(definitions.MAP_MACHINE, _items, _doubled)
    ),
    Feature("machine-loop", 20, "rounds", "execute", _rounds),
    Feature(
        "schedule-list", 100, "schedules", "schedules", reads("daily_0"), scenes.many_schedules
    ),
    Feature(
        "schedule-create",
        100,
        "schedules",
        "create_schedule",
        create_schedule,
        scenes.many_schedules,
    ),
    Feature("schedule-backfill", 50, "ticks", "backfill", backfill),
    Feature("schedule-history", 100, "ticks", "history", history, long_history),
    Feature("secret-list", 50, "secrets", "secrets", reads("KEY_0"), scenes.many_secrets),
    Feature("secret-set", 50, "secrets", "set_secret", set_secret, scenes.many_secrets),
    Feature("secret-use", 50, "tasks", "execute", _secrets, scenes.served),
    Feature(
        "definition-list", 50, "workflows", "definitions", reads("flow_0"), scenes.many_secrets
    ),
    Feature("definition-show", 100, "tasks", "definition", reads("t0", _registered)),
    Feature("run-status", 300, "items", "status", reads("RUNNING", _its_run), scenes.waiting_run),
    Feature(
        "run-remaining", 300, "items", "remaining", reads("approve", _its_run), scenes.waiting_run
    ),
    Feature("run-tasks", 300, "items", "tasks", reads("{run}.", _its_run), scenes.waiting_run),
    Feature("run-task", 300, "items", "task", reads("{run}.", _last_task), scenes.waiting_run),
    Feature("search", 500, "runs", "search", _search, scenes.many_runs),
    Feature("overview", 500, "runs", "overview", reads("Card # declined"), scenes.many_runs),
    Feature("backup", 500, "runs", "backup", backup, scenes.many_runs),
    Feature("restore", 500, "runs", "restore", restore, scenes.many_runs),
    Feature("bulk-cancel", 50, "runs", "command_all", cancel_all),
    Feature("bulk-upgrade-and-retry", 50, "runs", "command_all", mend_all),
)
