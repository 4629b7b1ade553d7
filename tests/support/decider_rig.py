"""The decider alone, on rows in memory and a clock that moves only when it is told to."""

import json
from hashlib import sha256
from itertools import count
from math import inf
from types import SimpleNamespace

from stretto_blueprint import RunView, compile_blueprint, outputs
from stretto_blueprint.differences import Comparison
from stretto_blueprint.long_paths import LongPaths
from stretto_blueprint.sources import snapshot
from stretto_blueprint.variables import variables
from stretto_evaluator.decider import decode_state
from stretto_evaluator.entities import blueprint_needed, decide
from stretto_model.definition.extensions import Extensions
from stretto_model.definition.validation import check_workflow
from stretto_model.run.commands import Start, Upgrade
from stretto_model.run.keys import RunKey, new_id
from stretto_model.run.messages import RunMessage, Withdrawn
from stretto_model.run.records import Run
from stretto_model.run.reports import ANY_DELIVERY, Result
from stretto_model.run.statuses import TaskStatus, WorkflowStatus
from stretto_model.run.steps import BlueprintRef, NeedBlueprint, NeedTaskDefinitions, NeedThread
from stretto_storage.memory import MemoryRows
from stretto_storage.ports.responses import answer


class Seen:
    """What one message led to, with all the steps that followed from it. Tasks go by their refs."""

    def __init__(self):
        self.rows, self.queued, self.withdrawn, self.refusal = {}, {}, [], ""


class Rig:
    def __init__(self, budget=500):
        self.now = 1_000_000
        self.key = RunKey("default", new_id(self.now))
        self._budget = budget
        self._store = MemoryRows()
        self._sources = {}
        self._timers = {}
        self._undelivered = []
        self._requests = map(str, count())

    async def start(self, definition, input=None):
        found = self._freeze(json.dumps(definition).encode())
        run = Run(found.name, 1, found.digest, WorkflowStatus.RUNNING, "", 0, 0)
        run.root_id = self.key.id
        return await self.command(Start, b"", run, json.dumps(input or {}).encode())

    async def command(self, kind, *fields, **named):
        command = kind(next(self._requests), *fields, **named)
        return await self._deliver([RunMessage(self.key, "", command=command, ask=("", 0))])

    async def upgrade(self, definition):
        older, found = (await self.run()).blueprint, self._freeze(json.dumps(definition).encode())
        comparison = Comparison(self._sources[older], self._sources[found.digest])
        digest = self._keep(comparison.source)
        return await self.command(Upgrade, older, digest, found.version, comparison.difference)

    async def report(self, results, steps=inf):
        """`results` has a status, an output and a reason by ref. They arrive together.

        What is left to do after so many `steps` waits for the next message.
        """
        messages = []
        for ref, (status, output, reason) in results.items():
            key, row = await self.newest(ref)
            result = Result(
                "", ANY_DELIVERY, TaskStatus(status), json.dumps(output).encode(), reason, 0
            )
            messages.append(RunMessage(key, row.task.key, report=result))
        return await self._deliver(messages, steps=steps)

    async def wait(self, seconds):
        seen, end = Seen(), self.now + round(seconds * 1000)
        while self._timers and (due := min(self._timers.values())) <= end:
            self.now = due
            fired = [timer for timer, at in self._timers.items() if at == due]
            for timer in fired:
                del self._timers[timer]
            await self._deliver([RunMessage(*timer) for timer in fired], seen)
        self.now = end
        return seen

    async def erase(self):
        """Removes the run's rows, as its owner would."""
        assert await self._store.erase(self.key, (await self.state()).erasure, 0)

    async def run(self):
        return (await self.state()).run

    async def state(self):
        [head] = await self._store.read_heads([self.key])
        return decode_state(head.state)

    async def output(self):
        return json.loads(await self._read(self.key, outputs.run_output(await self._view())))

    async def variables(self):
        return json.loads(await self._read(self.key, variables(await self._view())))

    async def newest(self, ref):
        """In the run or in any that it has started."""
        found = [
            (key, row)
            async for keys in self._store.all_runs()
            for key in keys
            for row in await self._rows(key)
            if row.task.display_ref == ref
        ]
        return found[-1]

    async def _rows(self, key):
        rows = []
        while page := await self._store.page_tasks(key, rows[-1].task.seq if rows else 0, 100_000):
            rows += page
        return rows

    async def _view(self):
        run = await self.run()
        return RunView(self._blueprint(run.blueprint), run)

    def _freeze(self, definition):
        checked = check_workflow(definition)
        digest = self._keep(snapshot(checked.source, {}, {}, inline=True))
        return BlueprintRef(checked.name, checked.version, digest)

    def _keep(self, source):
        self._sources[digest := sha256(source).hexdigest()] = source
        return digest

    def _blueprint(self, digest):
        return compile_blueprint(self._sources[digest], Extensions()) if digest else None

    async def _deliver(self, messages, seen=None, steps=inf):
        seen, messages = seen or Seen(), [*self._undelivered, *messages]
        while messages and steps:
            steps -= 1
            key = messages[0].run
            batch = [each for each in messages if each.run == key]
            messages = [each for each in messages if each.run != key]
            [head] = await self._store.read_heads([key])
            state = head and head.state
            blueprint = self._blueprint(blueprint_needed(key, state, batch))
            step = await self._read(
                key, decide(key, blueprint, state, batch, self.now, self._budget)
            )
            await self._note(step, seen)
            for subject in step.effects.disarm:
                self._timers.pop((key, subject), None)
            for sent in step.effects.messages:
                if sent.due > self.now:
                    self._timers[sent.run, sent.subject] = sent.due
                else:
                    messages.append(sent)
        self._undelivered = messages
        return seen

    async def _note(self, step, seen):
        if step.writes:
            await self._store.put(0, 0, {step.run: step.writes})
        rows = {r.task.key: r for r in await self._rows(step.run)}
        for key in (*step.writes.tasks, *step.writes.seals) if step.writes else ():
            seen.rows[rows[key].task.display_ref] = str(rows[key].status)
        for row in step.effects.enqueue:
            assert row.task.display_ref not in seen.queued
            seen.queued[row.task.display_ref] = json.loads(row.task.input)
        for notice in step.effects.notices:
            for key in notice.keys if isinstance(notice, Withdrawn) else ():
                # One that came and went depends on how the work was cut into steps.
                if seen.queued.pop(ref := rows[key].task.display_ref, None) is None and (
                    not step.writes or key not in step.writes.tasks
                ):
                    seen.withdrawn.append(ref)
        for _, given in step.effects.answers:
            seen.refusal = seen.refusal or given.error_message

    async def _read(self, key, reading):
        facts = None
        while True:
            try:
                need = reading.send(facts)
            except StopIteration as end:
                return end.value
            if isinstance(need, NeedBlueprint):
                facts = self._freeze(need.definition)
            elif isinstance(need, NeedThread):
                facts = await LongPaths().run("", need.work)
            elif isinstance(need, NeedTaskDefinitions):
                facts = {}
            else:
                facts = await answer(SimpleNamespace(runs=self._store), key, need)


class Metered(Rig):
    """It counts the bytes of notes that are read and written."""

    def __init__(self, budget=2):
        super().__init__(budget)
        self.moved = 0
        read, put = self._store.read_notes, self._store.put

        async def reading(notes):
            values = await read(notes)
            self.moved += sum(map(len, filter(None, values)))
            return values

        async def putting(shard, position, layer):
            self.moved += sum(len(note) for each in layer.values() for note in each.notes.values())
            await put(shard, position, layer)

        self._store.read_notes, self._store.put = reading, putting
