"""Workers that follow each task's plan, and sometimes repeat or contradict their results."""

import asyncio
import json
from typing import NamedTuple

from msgspec import structs

from simulation.plans import Act, failure_output
from stretto_model.errors import NotFound
from stretto_model.run.keys import TaskAddress
from stretto_model.run.reports import Heartbeat, Result, Verdict
from stretto_model.run.statuses import TaskStatus

_POLL_SECONDS = 10
_FAILURES = {Act.FAIL: TaskStatus.FAILED, Act.REFUSE: TaskStatus.FAILED_WITH_TERMINAL_ERROR}


class Job(NamedTuple):
    """What a delivery tells a worker."""

    address: TaskAddress
    token: str
    attempt: int
    input: bytes
    called_back: bool

    @classmethod
    def of(cls, delivery):
        task, progress = delivery.row.task, delivery.row.progress
        called_back = progress.deliveries > 1
        return cls(delivery.address, delivery.token, task.attempt, task.input, called_back)


class Worker:
    """Subclasses fetch jobs, and send `_report` and `_beat`."""

    def __init__(self, cluster, namespace, task_type):
        self._cluster = cluster
        self._world = cluster.world
        self._namespace = namespace
        self._task_type = task_type
        self._playbook = cluster.playbooks[namespace]
        self._running = {}
        # These last until their results are answered.
        self._jobs = []

    @property
    def is_busy(self):
        return not all(job.done() for job in self._jobs)

    def _begin(self, job):
        self._world.note("got", job.address, job.token)
        self._stop(job.address.id)
        work = asyncio.create_task(self._world.guard(lambda: self._work(job)))
        self._running[job.address.id] = work
        self._jobs.append(work)

    def _stop(self, task_id):
        if work := self._running.pop(task_id, None):
            work.cancel()
        return work is not None

    async def _work(self, job):
        world, task_id, input = self._world, job.address.id, json.loads(job.input)
        if job.address.run.namespace != self._namespace:
            world.fail(f"A worker of {self._namespace} got {job.address}.")
        act = self._playbook.act(input, job.attempt)
        if act is Act.GO_SILENT:
            return
        if act is Act.WAVER:
            act = world.random.choice([Act.REFUSE, Act.COMPLETE])
        await asyncio.sleep(world.random.choice([0, 0, 0.01, 0.3]))
        for _ in range(4 if act is Act.LINGER else 0):
            await self._beat(Heartbeat(task_id, job.token))
            await asyncio.sleep(0.6)
        del self._running[task_id]
        if act is Act.HAND_BACK and not job.called_back:
            await self._report(Result(task_id, job.token, TaskStatus.IN_PROGRESS, b"{}", "", 1))
            return
        fields = failure_output(input) if act in _FAILURES else self._playbook.output(input)
        output = json.dumps(fields).encode()
        result = Result(task_id, job.token, _FAILURES.get(act, TaskStatus.COMPLETED), output, "", 0)
        verdict = await self._report(result)
        world.note("reported", job.address, result.status, verdict)
        if verdict is Verdict.UNKNOWN_TASK and job.address.run not in self._cluster.ledger.deleted:
            world.fail(f"{job.address} was delivered, and is now unknown.")
        if verdict is Verdict.ACCEPTED:
            self._cluster.ledger.on_accepted(job.address, result)
            if world.chance(0.1 if "at" in input else 0.01):
                await self._report_again(result)

    async def _report_again(self, result):
        other = structs.replace(result, status=TaskStatus.COMPLETED, output=b'{"value":"other"}')
        again = self._world.random.choice([result, other])
        if await self._update(again) is Verdict.ACCEPTED and again is other:
            self._world.fail(f"A second, different result for {result.task_id} was accepted.")

    async def _update(self, report):
        try:
            return await self._cluster.call(
                lambda plane: plane.dispatcher.update(self._namespace, report)
            )
        except NotFound:
            return Verdict.UNKNOWN_TASK


class PollingWorker(Worker):
    _report = _beat = Worker._update

    async def run(self):
        while True:
            for job in await self._cluster.call(self._poll, _POLL_SECONDS + 1):
                self._begin(job)

    async def _poll(self, plane):
        wait_ms = _POLL_SECONDS * 1000
        deliveries = await plane.dispatcher.poll(self._namespace, self._task_type, "w", 5, wait_ms)
        return [Job.of(each) for each in deliveries]
