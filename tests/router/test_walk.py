"""Walks every RPC, REST route, page and form, as the descriptors and the tables list them.

A new call needs no edit here, only its role in `stretto_control_plane.admission.roles`.
"""

import re
from contextlib import AsyncExitStack
from typing import get_origin

import grpc
import pytest
from google.protobuf import message_factory

from rest.caller import Caller
from stretto_access.roles import Role
from stretto_control_plane.admission import roles
from stretto_control_plane.api.rest.refusals import REFUSALS
from stretto_control_plane.api.rest.routes import ROUTES
from stretto_model.limits import DEFAULT_BLOB_THRESHOLD
from stretto_router.kinds import described_rpcs
from stretto_server.cluster import serve_evaluator
from stretto_server.config import Config, ControlPlaneSettings, EvaluatorSettings
from stretto_server.embedded import embedded_backends
from stretto_ui.app import PAGES, role_for
from stretto_ui.pages.definitions import NOUNS
from support.flows import flow, simple
from support.routers import bearer, http_client, issue, issue_credential
from support.tenancy import guarded_server, routed_server
from support.waiting import once_indexed

OPEN = {"GET /health", "GET /api/health", "POST /api/token"}
EVALUATOR_RPCS = {k: v for k, v in described_rpcs().items() if ".EvaluatorService/" in k}
RPCS = {k: v for k, v in described_rpcs().items() if k not in EVALUATOR_RPCS}
REQUESTS = {f"{each.method} {each.path}": each for each in ROUTES}
API = [*RPCS, *(name for name in REQUESTS if name not in OPEN)]
# Each value of a page's variable is another page.
VARIANTS = {
    "/runs/{run_id}/download/{part}": ("input", "definition"),
    "/tasks/{task_id}/download/{part}": ("input", "output", "log"),
    "{kind}": tuple(NOUNS),
    "{verb}": ("pause", "resume", "cancel", "terminate", "retry", "restart"),
}
PAGE_ROLES = {
    re.sub("{(part|kind|verb)}", variant, name): role_for(name)
    for name in PAGES
    for variant in next((each for key, each in VARIANTS.items() if key in name), [""])
}
CALLS = [*API, *PAGE_ROLES]
# In everything that the owner stores, and in no request of the walk.
SECRET = "owner-only"
NO_TOKEN, FORBIDDEN = {"UNAUTHENTICATED", 401}, {"PERMISSION_DENIED", 403}


class Walker:
    """Makes any call, with `ids` in the fields and parameters that are named so."""

    def __init__(self, channel, http, ids=None):
        self.channel, self.http, self.ids = channel, http, ids or {}

    async def __call__(self, call, headers):
        """Gives the status and the answer's bytes."""
        if call in PAGE_ROLES:
            return await self._page(call, headers)
        return await (self._rpc if call.startswith("/") else self._request)(call, headers)

    async def statuses(self, calls, headers):
        return {call: (await self(call, headers))[0] for call in calls}

    async def _rpc(self, path, headers):
        method = (RPCS | EVALUATOR_RPCS)[path]
        request = self._filled(message_factory.GetMessageClass(method.input_type)())
        # On the wire, one message and any number of answers fit a call of any shape.
        stream = self.channel.unary_stream(path)(
            request.SerializeToString(), metadata=headers, timeout=20
        )
        try:
            answer = await stream.read()
            return "OK", b"" if answer is grpc.aio.EOF else answer
        except grpc.aio.AioRpcError as error:
            return error.code().name, error.details().encode()
        finally:
            stream.cancel()

    def _filled(self, message):
        for field in message.DESCRIPTOR.fields:
            if field.containing_oneof and message.WhichOneof(field.containing_oneof.name):
                continue
            value = self.ids.get(field.json_name.removesuffix("s"))
            if field.type == field.TYPE_STRING and value:
                message.MergeFrom(
                    type(message)(**{field.name: [value] if field.is_repeated else value})
                )
            elif field.name == "status" and field.enum_type and not field.is_repeated:
                completed = (v.number for v in field.enum_type.values if "COMPLETED" in v.name)
                message.status = next(completed, 0)
            elif field.is_repeated:
                continue
            elif field.message_type:
                getattr(message, field.name).SetInParent()
                self._filled(getattr(message, field.name))
            elif field.name.startswith("include_") or field.name in ("version", "count"):
                setattr(message, field.name, True if field.type == field.TYPE_BOOL else 1)
        return message

    async def _request(self, name, headers):
        method, path = name.split(" ")
        path = re.sub(r"{(\w+).*?}", lambda variable: self.ids.get(variable[1], "1"), path)
        kind = name in REQUESTS and REQUESTS[name].body
        body = None
        if self.ids and get_origin(kind) is list:
            body = [self.ids["workflowId"]]
        elif self.ids and kind:
            known = {each.lower() for each in getattr(kind, "__struct_encode_fields__", ["name"])}
            body = {key: value for key, value in self.ids.items() if key.lower() in known}
        query = {"taskType": self.ids["taskType"]} if "/queue/" in path and self.ids else None
        if path.endswith("remove"):
            query = {"archiveWorkflow": "false"}
        answer = await self.http.request(method, path, headers=headers, json=body, params=query)
        return answer.status_code, answer.content

    async def _page(self, name, headers):
        run, task = self.ids.get("workflowId", "1"), self.ids.get("taskId", "1")
        method, path = name.format(run_id=run, task_id=task, name="work").split(" ")
        forms = {
            "/start": {"name": "work"},
            "/steer/": {"runs": run},
            "/skip": {"ref": "work"},
            "/definitions/": {"text": "{}"},
        }
        form = next((each for key, each in forms.items() if key in path), {"task_id": task})
        answer = await self.http.request(
            *(method, path),
            headers=headers,
            params={"name": "work"},
            json=form if method == "POST" else None,
        )
        return answer.status_code, answer.content


@pytest.fixture
def users(tmp_path):
    return tmp_path / "users.json"


@pytest.fixture
def tokens(users):
    """The owner's, by role, and the admin token of a stranger on the same cluster."""
    return {role: bearer(issue(users, "owner", role)) for role in Role} | {
        "stranger": bearer(issue(users, "stranger"))
    }


@pytest.fixture(params=["direct", "routed"])
async def door(request, tmp_path, users, tokens):
    if request.param == "direct":
        opening = guarded_server(tmp_path, users=users, indexed=True)
    else:
        opening = routed_server(tmp_path, users, ["owner", "stranger"], indexed=True)
    async with opening as opened:
        yield opened


@pytest.fixture
async def walker_at():
    async with AsyncExitStack() as stack:

        async def connect(address, http_address="", ids=None):
            channel = await stack.enter_async_context(grpc.aio.insecure_channel(address))
            return Walker(channel, await stack.enter_async_context(http_client(http_address)), ids)

        yield connect


async def store_secrets(api):
    """Gives the ids of a run with one task taken and one queued, and a way to look at it all."""
    await api("POST /metadata/taskdefs", [{"name": "work", "description": SECRET}])
    definition = flow(simple("work", {"a": SECRET}), name="work", description=SECRET)
    await api("POST /metadata/workflow", definition)
    action = {"action": "start_workflow", "start_workflow": {"name": SECRET}}
    await api("POST /event", {"name": "work", "event": "conductor:work", "actions": [action]})
    schedule = {"name": "work", "cronExpression": "@yearly", "paused": True, "description": SECRET}
    scheduled = {"startWorkflowRequest": {"name": "work", "input": {"a": SECRET}}}
    await api("POST /scheduler/schedules", schedule | scheduled)
    given = {"a": SECRET, "blob": SECRET.ljust(DEFAULT_BLOB_THRESHOLD + 1)}
    start = {"name": "work", "input": given, "correlationId": "work"}
    run = await api("POST /workflow", start)
    task = (await api.take("work", workerid=SECRET))["taskId"]
    await api(f"POST /tasks/{task}/log", SECRET)
    queued = await api("POST /workflow", start)
    paths = [f"/workflow/{run}", f"/workflow/{queued}", f"/tasks/{task}/log", "/event"]
    paths += ["/metadata/workflow", "/metadata/taskdefs", "/workflow/running/work"]
    paths += ["/scheduler/schedules"]

    async def is_indexed():
        found = [await api(f"GET /{kind}/search") for kind in ("workflow", "tasks")]
        return [each["totalHits"] for each in found] == [2, 2]

    await once_indexed(is_indexed)

    async def look():
        return [await api(f"GET {path}") for path in paths]

    ids = dict.fromkeys(("name", "taskType", "ref", "taskRefName", "taskReferenceName"), "work")
    ids |= {"workflowId": run, "workflowInstanceId": run, "taskId": task, "token": "any"}
    ids |= {"event": "conductor:work", "status": "COMPLETED", "correlationId": "work"}
    return ids | {"sessionId": "session-of-the-walk", "workerId": "walker"}, look


def test_every_call_declares_a_role_and_only_a_few_are_open():
    assert roles.OPEN_ROUTES == OPEN
    assert roles.RPCS.keys() | roles.ROUTES.keys() == set(API)
    assert len(RPCS) > 30 and len(REQUESTS) > 60


async def test_every_call_is_refused_without_its_token_role_and_namespace(door, tokens, walker_at):
    walk = await walker_at(door.address, door.http_address)
    unserved = [f"{each.methods[0]} {each.path}" for each in REFUSALS]
    forged = [("x-stretto-namespace", "owner")]
    [(header, good)] = tokens[Role.ADMIN]

    for headers in (forged, [(header, good[:-1] + "AB"[good.endswith("A")])]):
        statuses = await walk.statuses(CALLS + unserved, headers)
        assert not {call: got for call, got in statuses.items() if got not in NO_TOKEN}

    statuses = await walk.statuses(CALLS, tokens["stranger"] + forged)
    assert not {call: got for call, got in statuses.items() if got not in FORBIDDEN}

    needs = {**roles.RPCS, **roles.ROUTES, **PAGE_ROLES}
    for role in (Role.READ, Role.WORK, Role.WRITE):
        beyond = [call for call in CALLS if needs[call] and not role.allows(needs[call])]
        assert beyond
        for claim in ([], [("x-stretto-role", "admin")]):
            statuses = await walk.statuses(beyond, tokens[role] + claim)
            assert not {call: got for call, got in statuses.items() if got not in FORBIDDEN}


async def test_a_reader_changes_nothing_and_a_stranger_sees_and_changes_nothing(
    door, tokens, walker_at
):
    async with Caller(door.http_address, "owner") as api:
        api.headers.update(tokens[Role.ADMIN])
        ids, look = await store_secrets(api)
        walk, before = await walker_at(door.address, door.http_address, ids), await look()

        # That the owner's reader gets the secrets shows that the walk's requests are good ones.
        read = {call: await walk(call, tokens[Role.READ]) for call in CALLS}
        shown = {call for call, (_, answer) in read.items() if SECRET.encode() in answer}
        assert len(shown & set(API)) >= 26 and len(shown & PAGE_ROLES.keys()) >= 20
        assert {"GET /", "GET /api/workflow/search", "GET /api/tasks/search"} <= shown
        assert await look() == before

        got = {call: await walk(call, tokens["stranger"]) for call in CALLS}
        assert not [call for call, (_, answer) in got.items() if SECRET.encode() in answer]
        assert await look() == before

        # It is told what it would be told of ids that nobody has.
        unused = "0" * 8 + ids["workflowId"][8:]
        walk.ids = {key: value.replace(ids["workflowId"], unused) for key, value in ids.items()}
        assert walk.ids["taskId"] != ids["taskId"]
        by_id = [call for call in CALLS if names_a_run(call)]
        assert {call: got[call][0] for call in by_id} == await walk.statuses(
            by_id, tokens["stranger"]
        )
        assert sum(got[call][0] in ("NOT_FOUND", 404) for call in by_id) >= 55


def names_a_run(call):
    if call in RPCS:
        return bool({"workflow_id", "task_id"} & set(RPCS[call].input_type.fields_by_name))
    return bool(re.search("{(workflowId|taskId|run_id|task_id)}|/steer/|/complete", call))


async def test_a_call_that_declares_no_role_is_refused(
    tmp_path, users, tokens, walker_at, monkeypatch
):
    calls = ["/stretto.v1.TaskService/ListQueues", "GET /api/event"]
    monkeypatch.delitem(roles.RPCS, calls[0])
    monkeypatch.delitem(roles.ROUTES, calls[1])
    async with guarded_server(tmp_path, users=users) as server:
        walk = await walker_at(server.address, server.http_address)
        assert set((await walk.statuses(calls, tokens[Role.ADMIN])).values()) == FORBIDDEN


async def test_no_call_goes_around_the_router(tmp_path, users, tokens, walker_at):
    planes = tmp_path / "planes.json"
    config = Config(
        control_plane=ControlPlaneSettings(evaluator_credential_file=issue_credential(planes)),
        evaluator=EvaluatorSettings(0, token_file=str(planes)),
    )
    async with (
        routed_server(tmp_path, users, ["owner"]) as router,
        embedded_backends(tmp_path / "evaluator", 10) as backends,
        serve_evaluator(config, backends) as evaluator,
    ):
        at_plane = await walker_at(router.behind.address, router.behind.http_address)
        at_evaluator = await walker_at(evaluator)
        for headers in ([("x-stretto-namespace", "owner")], tokens[Role.ADMIN]):
            assert set((await at_plane.statuses(CALLS, headers)).values()) == NO_TOKEN
            statuses = await at_evaluator.statuses(EVALUATOR_RPCS, headers)
            assert set(statuses.values()) == {"UNAUTHENTICATED"}

        at_router = await walker_at(router.address)
        statuses = await at_router.statuses(EVALUATOR_RPCS, tokens[Role.ADMIN])
        assert set(statuses.values()) == {"UNIMPLEMENTED"}
