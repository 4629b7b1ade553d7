"""The five ways to reach a server. A job has the same method in each that offers it.

A method that reads gives what it read as text, so that one check serves every interface.
"""

import asyncio
import html
import json
import os
import re
import runpy
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

from local_cluster.process import STRETTO
from stretto import BlockingClient, Client, Schedule, WorkflowFailed
from ticking.embedded import DevServer

PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.01
_BULK_RUNS, _PAGE_BULK_RUNS, _SEARCH_HITS = 1000, 50, 5000


class WrongResult(Exception):
    """A call was refused, or did not do what it should."""


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise WrongResult(f"Waited {PATIENCE_SECONDS} s until {what}.")
        time.sleep(_POLL_SECONDS)


class Blocking:
    """A call's answer passes through `_do`, where the asyncio client awaits it."""

    def __init__(self, server: DevServer, namespace: str, stack: ExitStack) -> None:
        self._client: Any = stack.enter_context(BlockingClient(server.address, namespace=namespace))
        self._client.queues()

    def _do(self, answer: Any) -> Any:
        return answer

    def register(self, file: Path) -> None:
        self._do(self._client.register(json.loads(file.read_text())))

    def compile_typed(self, file: Path) -> str:
        return json.dumps(runpy.run_path(str(file))["flow"].definition)

    def register_typed(self, file: Path) -> None:
        self._do(self._client.register(runpy.run_path(str(file))["flow"]))

    def execute(self, name: str, input: object) -> str:
        run = self._do(self._client.start(name, input))
        with suppress(WorkflowFailed):
            self._do(run.result())
        return run.id

    def status(self, run: str) -> str:
        return self._do(self._client.run(run).info()).status

    def remaining(self, run: str) -> str:
        return str(self._do(self._client.run(run).remaining()))

    def tasks(self, run: str) -> str:
        return " ".join(each.task_id for each in self._client.run(run).tasks())

    def task(self, task: str) -> str:
        return str(self._do(self._client.task(task)))

    def signal(self, run: str, ref: str) -> None:
        self._do(self._client.run(run).signal({}, ref=ref))

    def cancel(self, run: str) -> None:
        self._do(self._client.run(run).cancel())

    def plan_upgrade(self, run: str) -> str:
        return str(self._do(self._client.run(run).upgrade(dry_run=True)))

    def mend(self, run: str) -> None:
        self._do(self._client.run(run).upgrade())
        self._do(self._client.run(run).retry())

    def search(self, query: str) -> str:
        return str(self._do(self._client.search(query, size=50)))

    def command_all(self, query: str, *commands: str) -> None:
        hits = self._do(self._client.search(query, size=_SEARCH_HITS)).hits
        for command in commands:
            self._do(self._client.bulk(command, [hit.workflow_id for hit in hits]))

    def definitions(self) -> str:
        return str(self._do(self._client.definitions()))

    def definition(self, name: str) -> str:
        return str(self._do(self._client.definition(name)))

    def create_schedule(self, name: str, workflow: str, cron: str) -> None:
        self._do(self._client.create_schedule(Schedule(name, cron=cron), workflow))

    def schedules(self) -> str:
        return str(self._do(self._client.schedules()))

    def backfill(self, name: str, start: datetime, end: datetime, at_once: int) -> None:
        self._do(self._client.backfill_schedule(name, start, end, concurrency=at_once))

    def history(self, name: str, size: int) -> str:
        return str(self._do(self._client.schedule_history(name, size)))

    def set_secret(self, name: str, value: str) -> None:
        self._do(self._client.set_secret(name, value))

    def secrets(self) -> str:
        return str(self._do(self._client.secrets()))


class Sdk(Blocking):
    def __init__(self, server: DevServer, namespace: str, stack: ExitStack) -> None:
        self._runner = stack.enter_context(asyncio.Runner())
        self._client = Client(server.address, namespace=namespace)
        stack.callback(lambda: self._do(self._client.close()))
        self._do(self._client.queues())

    def _do(self, answer: Any) -> Any:
        return self._runner.run(answer)

    def tasks(self, run: str) -> str:
        async def listed() -> str:
            return " ".join([each.task_id async for each in self._client.run(run).tasks()])

        return self._do(listed())


class _Http:
    def __init__(self, server: DevServer, namespace: str, stack: ExitStack) -> None:
        client = httpx.Client(
            base_url=f"http://{server.http_address}",
            headers={"x-stretto-namespace": namespace},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            verify=False,
        )
        self._client = stack.enter_context(client)
        self._get("/health")

    def _send(self, method: str, path: str, body: object = None, /, **query: Any) -> str:
        answer = self._client.request(method, path, json=body, params=query)
        if not answer.is_success:
            raise WrongResult(f"{method} {path} answered {answer.status_code}: {answer.text[:500]}")
        return answer.text

    def _get(self, path: str, /, **query: Any) -> str:
        return self._send("GET", path, **query)


class Rest(_Http):
    def register(self, file: Path) -> None:
        self._send("POST", "/api/metadata/workflow", json.loads(file.read_text()))

    def execute(self, name: str, input: object) -> str:
        run = self._send("POST", f"/api/workflow/{name}", input)
        wait_until("the run ended", lambda: json.loads(self.status(run))["status"] != "RUNNING")
        return run

    def status(self, run: str) -> str:
        return self._get(f"/api/workflow/{run}/status")

    def tasks(self, run: str) -> str:
        return self._get(f"/api/workflow/{run}")

    def task(self, task: str) -> str:
        return self._get(f"/api/tasks/{task}")

    def signal(self, run: str, ref: str) -> None:
        self._send("POST", f"/api/tasks/{run}/COMPLETED/signal", {}, ref=ref)

    def cancel(self, run: str) -> None:
        self._send("POST", f"/api/workflow/{run}/cancel")

    def plan_upgrade(self, run: str) -> str:
        return self._send("POST", f"/api/workflow/{run}/upgrade", {}, dryRun=True)

    def mend(self, run: str) -> None:
        self._send("POST", f"/api/workflow/{run}/upgrade", {})
        self._send("POST", f"/api/workflow/{run}/retry")

    def search(self, query: str, size: int = 50) -> str:
        return self._get("/api/workflow/search", query=query, size=size)

    def command_all(self, query: str, *commands: str) -> None:
        ids = [hit["workflowId"] for hit in json.loads(self.search(query, _SEARCH_HITS))["results"]]
        for command in commands:
            for first in range(0, len(ids), _BULK_RUNS):
                self._send("POST", f"/api/workflow/bulk/{command}", ids[first : first + _BULK_RUNS])

    def definitions(self) -> str:
        return self._get("/api/metadata/workflow")

    def definition(self, name: str) -> str:
        return self._get(f"/api/metadata/workflow/{name}")

    def create_schedule(self, name: str, workflow: str, cron: str) -> None:
        body = {"name": name, "cronExpression": cron, "startWorkflowRequest": {"name": workflow}}
        self._send("POST", "/api/scheduler/schedules", body)

    def schedules(self) -> str:
        return self._get("/api/scheduler/schedules")

    def history(self, name: str, size: int) -> str:
        query = f"scheduleName = {name}"
        return self._get("/api/scheduler/search/executions", query=query, size=size)

    def set_secret(self, name: str, value: str) -> None:
        self._send("PUT", f"/api/secrets/{name}", value)

    def secrets(self) -> str:
        return self._get("/api/secrets")


class Pages(_Http):
    """The requests that a browser sends, without the time that it takes to draw."""

    def _post(self, path: str, /, **form: object) -> Any:
        return json.loads(self._send("POST", path, form))

    def _fields(self, path: str, /, **query: Any) -> dict[str, str]:
        return dict(re.findall(r'name="(\w+)" value="([^"]*)"', self._get(path, **query)))

    def register(self, file: Path) -> None:
        self._post("/definitions/workflow/register", text=file.read_text())

    def check_machine(self, file: Path) -> str:
        return self._send("POST", "/definitions/workflow/check", {"text": file.read_text()})

    def execute(self, name: str, input: object) -> str:
        run = self._post("/start", name=name, input=json.dumps(input))["go"].split("/")[-1]
        wait_until(
            "the run ended",
            lambda: self._post("/bulk/statuses", ids=[run])["runs"][run][0] != "RUNNING",
        )
        return run

    def status(self, run: str) -> str:
        return self._get(f"/runs/{run}/data").upper()

    def remaining(self, run: str) -> str:
        return self._get(f"/runs/{run}")

    def tasks(self, run: str) -> str:
        return self._get(f"/runs/{run}/tasks")

    def task(self, task: str) -> str:
        return self._get(f"/tasks/{task}")

    def cancel(self, run: str) -> None:
        self._post("/steer/cancel", runs=run)

    def plan_upgrade(self, run: str) -> str:
        return self._get(f"/runs/{run}/upgrade", check=1)

    def mend(self, run: str) -> None:
        shown = self._fields(f"/runs/{run}/upgrade", check=1)
        form = {name: shown[name] for name in ("version", "older", "newer")}
        self._post(f"/runs/{run}/upgrade", **form, retry="1")

    def search(self, query: str) -> str:
        return self._get("/", q=query)

    def command_all(self, query: str, *commands: str) -> None:
        question = self._get("/bulk", q=query, verb=commands[0])
        runs = json.loads(html.unescape(re.findall(r'data-runs="([^"]*)"', question)[0]))
        for command in commands:
            for first in range(0, len(runs), _PAGE_BULK_RUNS):
                self._post(f"/bulk/{command}", runs=runs[first : first + _PAGE_BULK_RUNS])

    def overview(self) -> str:
        return self._get("/overview", waited=0)

    def definitions(self) -> str:
        return self._get("/definitions")

    def definition(self, name: str) -> str:
        return self._get("/definitions/workflow/view", name=name)

    def create_schedule(self, name: str, workflow: str, cron: str) -> None:
        self._post("/schedule/save", name=name, workflow=workflow, crons=cron)

    def schedules(self) -> str:
        return self._get("/schedules")

    def backfill(self, name: str, start: datetime, end: datetime, at_once: int) -> None:
        shown = self._fields("/schedule", name=name)["shown"]
        times = {"start": start.isoformat(), "end": end.isoformat(), "zone": "UTC"}
        self._post("/schedule/backfill", name=name, shown=shown, concurrency=str(at_once), **times)

    def history(self, name: str, size: int) -> str:
        return self._get("/schedule", name=name)

    def set_secret(self, name: str, value: str) -> None:
        self._post("/secrets/set", name=name, value=value)

    def secrets(self) -> str:
        return self._get("/secrets")


class CommandLine:
    def __init__(self, server: DevServer, namespace: str, _: ExitStack) -> None:
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("STRETTO_")}
        self._env |= {"STRETTO_SERVER": server.address, "STRETTO_NAMESPACE": namespace}
        self._namespace, self._store = namespace, server.log.with_name("data")

    def _run(self, *arguments: object, input: str = "") -> str:
        command = [STRETTO, *map(str, arguments)]
        ended = subprocess.run(command, input=input, env=self._env, capture_output=True, text=True)
        # The status 1 is for a run that failed, which the case's own check judges.
        if ended.returncode not in (0, 1):
            raise WrongResult(f"`stretto {arguments[0]}` said: {ended.stderr[-500:]}")
        return ended.stdout

    def register(self, file: Path) -> None:
        self._run("register", file)

    def compile_typed(self, file: Path) -> str:
        return self._run("compile", file)

    register_typed, check_machine = register, compile_typed

    def execute(self, name: str, input: object) -> str:
        printed = self._run("start", name, "--wait", "--json", "--input=-", input=json.dumps(input))
        return json.loads(printed)["workflow_id"]

    def status(self, run: str) -> str:
        return self._run("status", run)

    def remaining(self, run: str) -> str:
        return self._run("remaining", run)

    def tasks(self, run: str) -> str:
        return self._run("tasks", run)

    def signal(self, run: str, ref: str) -> None:
        self._run("signal", run, "--ref", ref)

    def cancel(self, run: str) -> None:
        self._run("cancel", run)

    def plan_upgrade(self, run: str) -> str:
        return self._run("upgrade", run, "--dry-run")

    def mend(self, run: str) -> None:
        self._run("upgrade", run)
        self._run("retry", run)

    def search(self, query: str) -> str:
        return self._run("search", query, "--size", 50)

    def command_all(self, query: str, *commands: str) -> None:
        ids = self._run("search", query, "--ids")
        for command in commands:
            self._run(command, "-", input=ids)

    def create_schedule(self, name: str, workflow: str, cron: str) -> None:
        self._run("schedule", "create", name, workflow, "--cron", cron)

    def schedules(self) -> str:
        return self._run("schedule", "list")

    def backfill(self, name: str, start: datetime, end: datetime, at_once: int) -> None:
        times = ("--from", start.isoformat(), "--to", end.isoformat())
        self._run("schedule", "backfill", name, *times, "--concurrency", at_once)

    def history(self, name: str, size: int) -> str:
        return self._run("schedule", "show", name, "--history", size)

    def set_secret(self, name: str, value: str) -> None:
        self._run("secret", "set", name, input=value)

    def secrets(self) -> str:
        return self._run("secret", "list")

    def backup(self, place: Path) -> dict[str, Any]:
        options = ("--store", self._store, "--namespace", self._namespace, "--json")
        return json.loads(self._run("backup", place, *options))

    def restore(self, place: Path, store: Path) -> dict[str, Any]:
        return json.loads(self._run("restore", place, "--store", store, "--json"))


INTERFACES = {"sdk": Sdk, "blocking": Blocking, "rest": Rest, "cli": CommandLine, "pages": Pages}
