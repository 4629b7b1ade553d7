"""A client starts one run, steers it, reopens it after its end, and checks all that it is told."""

import asyncio
import json
import re
from collections import Counter
from itertools import count

from simulation import oracle
from simulation.families import complaints, read_family
from simulation.plans import FAILURE_LINK
from simulation.reopenings import REOPENINGS
from simulation.steering import MOVES, delete
from stretto_control_plane.runs.starts import StartRequest
from stretto_model.errors import WrongState
from stretto_model.run.keys import RunKey, TaskAddress, run_id_for

_WAIT_SECONDS = 40


class Client:
    moves, reopenings = MOVES, REOPENINGS
    moves_in_a_turn = (0, 0, 1, 2)

    def __init__(self, cluster, namespace, workflow, *, faults):
        self.name = workflow.definition["name"]
        # Runs of one name in two namespaces share their id, and nothing else.
        self.key = RunKey(namespace, run_id_for(self.name))
        self.workflow = workflow
        self.cluster, self.world, self.call = cluster, cluster.world, cluster.call
        self.playbook = cluster.playbooks[namespace]
        # What its commands have made of the oracle's word.
        self.input = workflow.input
        self.must_be_terminated = self.may_be_terminated = False
        # The one ref that it ever skips, and whether that is in a loop.
        self.to_skip, self.must_skip = (), False
        self.status = None
        # The commands that took effect, and the types of task that completed.
        self.counts = Counter()
        children = {each["name"]: each for each in workflow.children}
        self._circumstances = oracle.Circumstances(self.playbook, children, faults)
        self._checked = {}
        self._request_ids = (f"request-{number}" for number in count())

    async def run(self, within_seconds):
        random = self.world.random
        await asyncio.sleep(random.uniform(0, within_seconds))
        await self.start()
        for reopenings_left in reversed(range(random.choice([1, 2, 2, 3]))):
            how_many = random.choice(self.moves_in_a_turn)
            for move in random.choices([*self.moves], [*self.moves.values()], k=how_many):
                await self._let_it_run()
                await move(self)
                if self.is_deleted:
                    return
            family = await self.check_the_end()
            if reopenings_left:
                [reopen] = random.choices([*self.reopenings], [*self.reopenings.values()])
                if await reopen(self, family):
                    self.status, self.must_be_terminated, self.may_be_terminated = (
                        None,
                        False,
                        False,
                    )
        if self.world.chance(0.1):
            await delete(self)

    @property
    def is_deleted(self):
        return self.key in self.cluster.ledger.deleted

    async def start(self):
        input = json.dumps(self.workflow.input).encode()
        request = StartRequest(self.name, None, input, self.name)
        answer = await self.call(lambda plane: plane.starts.start(self.key.namespace, request))
        self.require(answer == (self.key, True), f"was started as {answer}")
        await self.status_of(self.key)

    async def check_the_end(self):
        await self.until_ended(self.key)
        family = await read_family(self.call, self.key)
        status = family.newest.run.status
        self.world.note(self.key, "ended", status, family.newest.run.reason)
        self.require(self.status in (None, status), f"was {self.status}, and is now {status}")
        self.require(status == "TERMINATED" or not self.must_be_terminated, f"is {status}")
        for complaint in self._complaints(family):
            self.world.fail(f"{self.key.namespace}: {complaint}.")
        if self.status is None:
            await self._check_errands(family)
            self.counts[f"{status} runs"] += 1
            rows = (each.row for member in family.members() for each in member.attempts)
            self.counts.update(row.task.task_type for row in rows if row.status == "COMPLETED")
        self.status = status
        return family

    async def command(self, name, key, *args, **options):
        """Gives the refusal, if it is for the run's status."""
        request = (key, self.request_id(), *args)
        self.world.note(name, *request, options)
        try:
            await self.call(lambda plane: getattr(plane.commands, name)(*request, **options))
        except WrongState as refusal:
            self.world.note("refused:", refusal)
            return str(refusal)
        self.counts[name] += 1
        return ""

    async def status_of(self, key):
        return (await self.call(lambda plane: plane.queries.record(key))).status

    async def until_ended(self, key):
        details = await self.call(lambda plane: plane.queries.run(key, wait=True), _WAIT_SECONDS)
        return details.run.status

    def request_id(self):
        return next(self._request_ids)

    def require(self, holds, complaint):
        if not holds:
            self.world.fail(f"{self.key} {complaint}.")

    async def _let_it_run(self):
        random = self.world.random
        await asyncio.sleep(random.choice([0, 0.02, 0.3, 1]) * random.random())

    def _complaints(self, family):
        skipped = {family.key_of(each) for each in family.attempts if each.row.status == "SKIPPED"}
        refs = {ref for ref, *_ in skipped}
        self.require(
            refs <= {*self.to_skip[:1]} and (refs or not self.must_skip), f"skipped {refs}"
        )
        expected = oracle.expect(self.workflow.definition, self.input, self._circumstances, skipped)
        ledger, checked = self.cluster.ledger, self._checked
        self._checked = {each.key: each.run for each in family.members()}
        return complaints(
            family, expected, ledger, checked, may_be_terminated=self.may_be_terminated
        )

    async def _check_errands(self, family):
        """Each run that was set going on the side exists once, and completes."""
        namespace, ids = self.key.namespace, []
        if "failureWorkflow" in self.workflow.definition:
            link = family.output.get(FAILURE_LINK)
            if family.run.status != "TERMINATED" or not self.may_be_terminated:
                self.require(bool(link) != (family.run.status == "COMPLETED"), f"started {link}")
            ids += [link] if link else []
        for each in (each for member in family.members() for each in member.attempts):
            kind, task_id = each.row.task.task_type, TaskAddress(each.run, each.row.task.key).id
            if each.row.status == "COMPLETED" and kind == "START_WORKFLOW":
                ids.append(json.loads(each.output)["workflowId"])
            elif each.row.status == "COMPLETED" and kind == "EVENT":
                log = await self.call(lambda plane, at=task_id: plane.logs.read(namespace, at))
                started = {run for line in log for run in re.findall(r"started (\S+)", line.text)}
                self.require(len(started) == 1, f"has an event that started {sorted(started)}")
                ids += started
        self.cluster.errands.update(dict.fromkeys(RunKey(namespace, each) for each in ids))
