import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { PassThrough } from "node:stream";

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError } from "@connectrpc/connect";

import { isTransient, retry } from "./connection.js";
import { TaskStatus } from "./gen/stretto_proto/v1/records_pb.js";
import * as pb from "./gen/stretto_proto/v1/tasks_pb.js";

/** Turns a task's input into its output. The signal fires if the task is canceled. */
export type Handler = (inputJson: string, canceled: AbortSignal) => Promise<object>;

const SLOTS = 4;
const GOODBYE_MS = 5000;

/** Serves one task type. */
export class Worker {
  private readonly sessionId = randomUUID();
  private readonly running = new Map<string, AbortController>();
  private readonly unacknowledged = new Map<string, pb.TaskResult>();
  private readonly hangUp = new AbortController();
  private requests?: PassThrough;
  private leaving = false;

  constructor(
    private readonly tasks: Client<typeof pb.TaskService>,
    private readonly taskType: string,
    private readonly handle: Handler,
  ) {}

  /** Serves tasks until `stop`. It fails if the server turns it away. */
  async run(): Promise<void> {
    try {
      await retry(() => this.stream(), () => !this.leaving);
    } catch (error) {
      if (!isTransient(error)) throw error;
      console.error(`Left without a goodbye: ${error}`);
    }
  }

  stop(): void {
    this.leaving = true;
    this.send({ goodbye: { abandonedTaskIds: [...this.running.keys()] } });
    for (const attempt of this.running.values()) attempt.abort();
    this.running.clear();
    setTimeout(() => this.hangUp.abort(), GOODBYE_MS).unref();
  }

  private async stream(): Promise<void> {
    const requests = (this.requests = new PassThrough({ objectMode: true }));
    this.sendHello();
    for (const result of this.unacknowledged.values()) this.send({ results: [result] });
    if (this.leaving) this.send({ goodbye: {} });
    try {
      const responses = this.tasks.streamTasks(requests, { signal: this.hangUp.signal });
      for await (const response of responses) this.receive(response);
    } finally {
      requests.end();
    }
    if (!this.leaving) throw new ConnectError("The server closed the stream.", Code.Unavailable);
  }

  /** What is sent between two streams is dropped: the next hello makes up for it. */
  private send(request: MessageInitShape<typeof pb.StreamTasksRequestSchema>): void {
    if (this.requests?.writable) this.requests.write(request);
  }

  /** Names every task that this worker holds, so that none is handed out again. */
  private sendHello(): void {
    const reported = [...this.unacknowledged.values()].map((result) => result.taskId);
    const held = [...this.running.keys(), ...reported];
    this.send({
      hello: {
        sessionId: this.sessionId,
        workerId: `${hostname()}:${process.pid}`,
        held: held.map((taskId) => ({ taskId, taskType: this.taskType })),
      },
      credit: { slots: { [this.taskType]: SLOTS }, totalSlots: SLOTS },
    });
  }

  private receive(response: pb.StreamTasksResponse): void {
    for (const { taskId, token, verdict, detail } of response.acknowledgements) {
      this.unacknowledged.delete(`${taskId} ${token}`);
      if (verdict !== pb.Verdict.ACCEPTED) {
        console.error(`The result of ${taskId} did not count: ${pb.Verdict[verdict]} ${detail}`);
      }
    }
    // The goodbye hands back what arrives now.
    if (this.leaving) return;
    for (const delivery of response.deliveries) void this.work(delivery);
    for (const taskId of response.canceledTaskIds) this.running.get(taskId)?.abort();
  }

  private async work(delivery: pb.Delivery): Promise<void> {
    const { taskId, token, responseTimeoutSeconds } = delivery;
    const attempt = new AbortController();
    this.running.get(taskId)?.abort();
    this.running.set(taskId, attempt);
    const beat = () => this.send({ heartbeats: [{ taskId, token }] });
    // Three for each timeout. A timer's delay must fit into 31 bits.
    const beatMs = Math.min((responseTimeoutSeconds * 1000) / 3, 60_000);
    const beating = beatMs ? setInterval(beat, beatMs) : undefined;

    console.error(`Working on ${taskId}`);
    const result = await this.outcome(delivery, attempt.signal);
    clearInterval(beating);
    console.error(`${attempt.signal.aborted ? "Stopped" : "Finished"} ${taskId}`);
    // Abandoned, or replaced by a later delivery.
    if (this.running.get(taskId) !== attempt) return;
    this.running.delete(taskId);
    if (attempt.signal.aborted) return this.send({ releasedTaskIds: [taskId] });
    this.unacknowledged.set(`${taskId} ${token}`, result);
    this.send({ results: [result] });
  }

  private async outcome(delivery: pb.Delivery, canceled: AbortSignal): Promise<pb.TaskResult> {
    const result = create(pb.TaskResultSchema, { taskId: delivery.taskId, token: delivery.token });
    try {
      result.outputJson = JSON.stringify(await this.handle(delivery.inputJson, canceled));
      result.status = TaskStatus.COMPLETED;
    } catch (error) {
      result.reason = String(error);
      result.status = TaskStatus.FAILED;
    }
    return result;
  }
}
