"""A client starts one run, may steer it, and checks all that it is told.

To add a command, give `Client.moves` a method that sends it and amends `expected`.
"""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from itertools import count

from stretto_control_plane.starts import StartRequest
from stretto_model.errors import WrongState
from stretto_model.keys import RunKey, run_id_for
from stretto_model.records import Kind
from stretto_model.statuses import OPEN_RUN, WorkflowStatus

_WAIT_SECONDS = 40


class Client:
    def __init__(self, cluster, namespace, workflow, expected):
        name = workflow.definition["name"]
        # Runs of one name in two namespaces share their id, and nothing else.
        self.key = RunKey(namespace, run_id_for(name))
        self.workflow = workflow
        self.expected = expected
        self.status = None
        self.moves = {self._pause_and_resume: 3, self._terminate: 1, self._start: 1}
        self.moves[self._resume_in_vain] = 2
        self._cluster = cluster
        self._world = cluster.world
        self._call = cluster.call
        self._request_ids = (f"request-{number}" for number in count())

    async def run(self, within_seconds):
        random = self._world.random
        await asyncio.sleep(random.uniform(0, within_seconds))
        await self._start()
        weights = list(self.moves.values())
        for move in random.choices(list(self.moves), weights, k=random.choice([0, 0, 1, 2])):
            await asyncio.sleep(random.choice([0, 0.02, 0.3, 1]) * random.random())
            await move()
        await self.check_the_end()

    async def check_the_end(self):
        key, expected = self.key, self.expected
        details = await self._call(
            lambda plane: plane.queries.run(key, with_output=True, wait=True), _WAIT_SECONDS
        )
        status, reason = details.run.status, details.run.reason
        self._world.note(key, "ended", status, reason)
        self._require(self.status in (None, status), f"was {self.status}, and is now {status}")
        self._require(
            status in expected.statuses, f"is {status} ({reason}), not {expected.statuses}"
        )
        self._require("could not be evaluated" not in reason, reason)
        rows = await self._rows()
        self._require(all(row.sealed for row in rows), f"is {status} with an open task")
        ended = [row for row in rows if row.task.kind is Kind.WORKER and not row.sealed.retried]
        twice = [ref for ref, times in Counter(row.task.ref for row in ended).items() if times > 1]
        self._require(not twice, f"ended {twice} twice")
        counted = self._cluster.ledger.finished_tasks(key)
        self._require(counted == len(ended), f"counted {counted} tasks, and {len(ended)} ended")
        if status is WorkflowStatus.COMPLETED:
            self._check_completed(json.loads(details.output), ended)
        self.status = status

    def _check_completed(self, output, ended):
        expected = self.expected
        self._require(output == expected.output, f"has the wrong output {str(output)[:300]}")
        endings = {row.task.ref: row.sealed.status for row in ended}
        self._require(endings.keys() == expected.endings.keys(), f"ran the tasks {list(endings)}")
        for ref, status in endings.items():
            self._require(status in expected.endings[ref], f"has {ref} as {status}")

    async def _start(self):
        name = self.workflow.definition["name"]
        request = StartRequest(name, None, json.dumps(self.workflow.input).encode(), name)
        answer = await self._call(lambda plane: plane.starts.start(self.key.namespace, request))
        self._require(answer == (self.key, True), f"was started as {answer}")
        await self._status()

    async def _pause_and_resume(self):
        if not await self._command("pause"):
            return
        scheduled = len(await self._rows())
        await asyncio.sleep(self._world.random.uniform(0, 2))
        status, rows = await self._status(), await self._rows()
        held = status is WorkflowStatus.PAUSED and len(rows) == scheduled
        self._require(held or status is WorkflowStatus.TIMED_OUT, f"went on while paused: {status}")
        if await self._command("resume"):
            self._require(await self._status() is not WorkflowStatus.PAUSED, "is still paused")

    async def _resume_in_vain(self):
        """A refusal is final: the same request must not take effect once the run is paused."""
        request = (self.key, next(self._request_ids))
        with suppress(WrongState):
            await self._call(lambda plane: plane.commands.resume(*request))
            self._require(False, "was resumed though it was not paused")
        await self._pause_and_resume()

    async def _terminate(self):
        if await self._command("terminate", "told to"):
            self.expected.statuses = {WorkflowStatus.TERMINATED}
            self._require(await self._status() not in OPEN_RUN, "is open though terminated")

    async def _command(self, name, *args):
        """False if it was refused, which only a run that is ending may do."""
        request = (self.key, next(self._request_ids), *args)
        self._world.note(name, *request)
        try:
            await self._call(lambda plane: getattr(plane.commands, name)(*request))
        except WrongState as refusal:
            self._require(not any(f"is {s}," in str(refusal) for s in OPEN_RUN), str(refusal))
            return False
        return True

    async def _status(self):
        return (await self._call(lambda plane: plane.queries.run(self.key))).run.status

    async def _rows(self):
        rows, token = [], "0"
        while token:
            page, token = await self._call(
                lambda plane, at=token: plane.queries.tasks(self.key, 1000, at, with_payloads=False)
            )
            rows += [each.row for each in page]
        return rows

    def _require(self, holds, complaint):
        if not holds:
            self._world.fail(f"{self.key} {complaint}.")
