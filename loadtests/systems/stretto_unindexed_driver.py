"""Embedded Stretto without its search index, which shows what indexing costs."""

from contextlib import AbstractAsyncContextManager

from processes import Processes
from results import Workload
from systems import stretto_driver
from workloads import Driver


def started(processes: Processes, workload: Workload) -> AbstractAsyncContextManager[Driver]:
    return stretto_driver.started(processes, workload, "--no-index")
