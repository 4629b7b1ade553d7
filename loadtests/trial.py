"""One measurement: a fresh system, one workload, one result.

A trial is a process of its own because each system's SDK lives in a different venv.
"""

import asyncio
import importlib
import pickle
import subprocess
import sys
import traceback
from pathlib import Path
from typing import assert_never

import uvloop

import workloads
from processes import STARTUP_SECONDS, ProcessError, Processes, bare_environment
from results import Outcome, Result, Trial, Workload
from script import run_folder
from systems import SYSTEMS
from workloads import Driver, Metrics, RefusedError, WrongResultError

SETTLE_SECONDS = 1
TRIAL_FILE = "trial.pickle"
RESULT_FILE = "result.pickle"


def run_in_subprocess(trial: Trial, scratch: Path, env: dict[str, str]) -> Result:
    with run_folder(within=scratch) as folder:
        (folder / TRIAL_FILE).write_bytes(pickle.dumps(trial))
        child = subprocess.run(
            [SYSTEMS[trial.case.system].python, __file__, folder],
            env=bare_environment(folder) | env,
            stdout=sys.stderr,
            # Out of Ctrl-C's reach, so that its servers are still its own when they are ended.
            process_group=0,
        )
        if not (folder / RESULT_FILE).exists():
            return Result(Outcome.FAILED, detail=f"The driver exited with {child.returncode}.")
        result: Result = pickle.loads((folder / RESULT_FILE).read_bytes())
        return result


async def run_workload(trial: Trial, driver: Driver) -> Metrics:
    width = trial.case.width or 0
    match trial.case.workload:
        case Workload.CHAIN:
            return await workloads.chain(driver, trial.chain_seconds)
        case Workload.HOP:
            return await workloads.hop(driver)
        case Workload.WIDE:
            return await workloads.wide(driver, width)
        case Workload.CROWDED:
            return await workloads.crowded(driver, width)
        case unknown:
            assert_never(unknown)


async def measure(trial: Trial, processes: Processes) -> Result:
    system = SYSTEMS[trial.case.system]
    module = importlib.import_module(system.driver_module)
    async with module.started(processes, trial.case.workload) as driver:
        # The first workflow waits for the worker to connect and pays for lazy imports.
        warm_up = workloads.checked_sequence(driver, workloads.CHAIN_LENGTH)
        await asyncio.wait_for(warm_up, STARTUP_SECONDS)
        if trial.warm_up_seconds:
            warming = workloads.chain(driver, trial.warm_up_seconds)
            await asyncio.wait_for(warming, trial.warm_up_seconds + STARTUP_SECONDS)
        await asyncio.sleep(SETTLE_SECONDS)

        cpu_before = processes.cpu_seconds()
        try:
            metrics = await asyncio.wait_for(run_workload(trial, driver), trial.timeout_seconds)
        except TimeoutError:
            detail = f"Not finished after {trial.timeout_seconds:g} s."
            return Result(Outcome.UNFINISHED, detail=f"{detail}\n{processes.log_tails()}".strip())
        for name, seconds in processes.cpu_seconds().items():
            metrics[f"{name}_cpu_seconds"] = seconds - cpu_before[name]
        for name, mebibytes in processes.peak_rss_mib().items():
            metrics[f"{name}_peak_mib"] = mebibytes
        metrics["server_peak_mib"] = metrics[f"{system.judged_process}_peak_mib"]
        metrics["warm_up_seconds"] = trial.warm_up_seconds
        return Result(Outcome.FINISHED, metrics)


async def measure_while_alive(trial: Trial, processes: Processes) -> Result:
    # Clients retry a dead server patiently, which would pass a crash off as slowness.
    measuring = asyncio.create_task(measure(trial, processes))
    watching = asyncio.create_task(processes.raise_when_one_exits())
    await asyncio.wait([measuring, watching], return_when=asyncio.FIRST_COMPLETED)
    try:
        return (measuring if measuring.done() else watching).result()
    except RefusedError as refusal:
        return Result(Outcome.REFUSED, detail=str(refusal))
    except WrongResultError as wrong:
        return Result(Outcome.WRONG, detail=str(wrong))
    except Exception as error:
        cause = str(error) if isinstance(error, ProcessError) else traceback.format_exc()
        return Result(Outcome.FAILED, detail=f"{cause}\n{processes.log_tails()}".strip())


def main(folder: Path) -> None:
    trial: Trial = pickle.loads((folder / TRIAL_FILE).read_bytes())
    with Processes(folder) as processes:
        result = uvloop.run(measure_while_alive(trial, processes))
    (folder / RESULT_FILE).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
