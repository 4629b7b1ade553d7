"""The REST API as a test calls it."""

import httpx

from support.flows import simple
from support.waiting import eventually


def wait(ref, **inputs):
    return simple(ref, inputs, type="WAIT")


def noop(ref):
    return simple(ref, type="NOOP")


def child(ref, definition):
    call = {"name": definition["name"], "workflowDefinition": definition}
    return simple(ref, type="SUB_WORKFLOW", subWorkflowParam=call)


def statuses(workflow):
    return [(task["referenceTaskName"], task["status"]) for task in workflow["tasks"]]


class Caller(httpx.AsyncClient):
    def __init__(self, address, namespace):
        super().__init__(
            base_url=f"http://{address}/api",
            headers={"x-stretto-namespace": namespace},
            timeout=60,
            trust_env=False,
            # Loading certificates is slow, and there is no TLS here.
            verify=False,
        )

    async def __call__(self, request, body=None, code=200, **query):
        """Checks the status, and gives the body as its content type says."""
        method, path = request.split(" ")
        response = await self.request(method, path, json=body, params=query or None)
        assert response.status_code == code, response.text
        is_json = response.headers.get("content-type") == "application/json"
        return response.json() if is_json else response.text

    async def start(self, definition, input=None, **fields):
        request = {"name": definition["name"], "workflowDef": definition, "input": input}
        return await self("POST /workflow", request | fields)

    async def execute(self, definition, input=None, **query):
        body = {"workflowDef": definition, "input": input}
        query = {"waitForSeconds": 50} | query
        return await self(f"POST /workflow/execute/{definition['name']}/1", body, **query)

    async def take(self, task_type, **query):
        path = f"GET /tasks/poll/batch/{task_type}"
        [task] = await eventually(lambda: self(path, timeout=1000, **query))
        return task

    async def report(self, task, output=None, status="COMPLETED", **fields):
        return await self("POST /tasks", result(task, output, status, **fields))

    async def work(self, task_type, output=None, status="COMPLETED", **fields):
        await self.report(task := await self.take(task_type), output, status, **fields)
        return task

    async def until(self, workflow_id, status):
        async def reached():
            workflow = await self(f"GET /workflow/{workflow_id}")
            assert workflow["status"] == status
            return workflow

        return await eventually(reached)


def result(task, output=None, status="COMPLETED", **fields):
    ids = {key: task[key] for key in ("taskId", "workflowInstanceId")}
    return ids | {"status": status, "outputData": output} | fields
