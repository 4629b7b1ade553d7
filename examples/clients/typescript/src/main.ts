// Registers a workflow, serves its task, runs it once and prints its output.

import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { type Client, createClient } from "@connectrpc/connect";

import { connect, retry } from "./connection.js";
import { DefinitionService } from "./gen/stretto_proto/v1/definitions_pb.js";
import { WorkflowStatus } from "./gen/stretto_proto/v1/records_pb.js";
import { TaskService } from "./gen/stretto_proto/v1/tasks_pb.js";
import { WorkflowService } from "./gen/stretto_proto/v1/workflows_pb.js";
import { Worker } from "./worker.js";

async function greet(inputJson: string, canceled: AbortSignal): Promise<object> {
  const { name, pauseMs } = JSON.parse(inputJson);
  if (!name) throw new Error("the input needs a name");
  await sleep(pauseMs ?? 0, undefined, { signal: canceled });
  return { greeting: `Hello, ${name}, from TypeScript!` };
}

async function execute(workflows: Client<typeof WorkflowService>, name: string, inputJson: string) {
  // Every try carries the same request id, so the workflow starts once.
  const start = { name, inputJson, requestId: randomUUID() };
  const { workflowId } = await retry(() => workflows.startWorkflow(start));
  console.error(`Started ${workflowId}`);

  const get = { workflowId, wait: true, includeOutput: true };
  const { workflow } = await retry(() => workflows.getWorkflow(get));
  if (workflow?.status !== WorkflowStatus.COMPLETED) {
    throw new Error(`the workflow did not complete: ${workflow?.reason}`);
  }
  return workflow.outputJson;
}

async function main(inputJson = '{"name": "world"}'): Promise<void> {
  const definitionJson = await readFile("../greeting.json", "utf8");
  const transport = connect();
  // Tried once, so that a wrong address is reported at once.
  const definitions = createClient(DefinitionService, transport);
  const { name } = await definitions.registerWorkflowDefinition({ definitionJson });

  const worker = new Worker(createClient(TaskService, transport), "greet", greet);
  const serving = worker.run();
  try {
    const executing = execute(createClient(WorkflowService, transport), name, inputJson);
    console.log(await Promise.race([executing, serving]));
  } finally {
    worker.stop();
    await serving;
  }
}

main(process.argv[2]).catch((error) => {
  console.error(String(error));
  process.exit(1);
});
