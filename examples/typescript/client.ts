// Enqueues a job for handler.ts through the HTTP API, and waits for its result. Node.js 24 runs it as it is.
//
//     export CANARYQ_API_URL=http://127.0.0.1:9470 CANARYQ_PRODUCER_TOKEN=...
//     node client.ts Ada

import { randomUUID } from "node:crypto";

const url = process.env.CANARYQ_API_URL ?? "http://127.0.0.1:9470";
const token = process.env.CANARYQ_PRODUCER_TOKEN ?? process.env.CANARYQ_ADMIN_TOKEN;
const queue = process.env.CANARYQ_QUEUE ?? "default";

type Job<Result> =
  | { id: string; state: "done"; result: Result }
  | { id: string; state: "waiting" | "scheduled" | "ready" | "running" | "dead" | "cancelled" };

async function send<Answer>(request: Request): Promise<Answer> {
  request.headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(request, { signal: AbortSignal.timeout(60_000) });
  if (!reply.ok) throw new Error(`canaryq answered ${reply.status}: ${await reply.text()}`);
  return (await reply.json()) as Answer;
}

/** Returns the job's id. With the same key, it is safe to call again after a timeout. */
async function enqueue<Payload>(kind: string, payload: Payload, key: string): Promise<string> {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const body = JSON.stringify({ kind, payload, queue });
  return (await send<{ id: string }>(new Request(`${url}/v1/jobs`, { method: "POST", headers, body }))).id;
}

async function wait<Result>(id: string): Promise<Job<Result>> {
  for (;;) {
    const job = await send<Job<Result>>(new Request(`${url}/v1/jobs/${id}?wait=30s`));
    if (["done", "dead", "cancelled"].includes(job.state)) return job;
  }
}

const job = await wait<{ greeting: string }>(await enqueue("greet", { name: process.argv[2] }, randomUUID()));
if (job.state !== "done") throw new Error(`job ${job.id} is ${job.state}`);
console.log(`job ${job.id} is done: ${job.result.greeting}`);
