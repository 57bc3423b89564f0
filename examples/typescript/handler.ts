// An HTTP handler for canaryq that verifies each job's signature, and returns a result. Node.js 24 runs it as it is.
//
//     export CANARYQ_HANDLER_SECRET=whsec_$(openssl rand -base64 32)
//     node handler.ts 8000 &
//     CANARYQ_HANDLER_URL=http://127.0.0.1:8000 canaryq worker

import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer, type IncomingHttpHeaders } from "node:http";
import { buffer } from "node:stream/consumers";

const secret = process.env.CANARYQ_HANDLER_SECRET;
if (!secret) throw new Error("set CANARYQ_HANDLER_SECRET");
const key = Buffer.from(secret.replace(/^whsec_/, ""), "base64");
const oldestSeconds = 300; // Older requests may be replays.

interface Job {
  id: string;
  kind: string;
  attempt: number;
  payload: { name: string };
}

type Reply = [status: number, result: Record<string, string>];

function isSigned(headers: IncomingHttpHeaders, body: Buffer): boolean {
  const timestamp = String(headers["webhook-timestamp"]);
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= oldestSeconds)) return false;
  const digest = createHmac("sha256", key).update(`${headers["webhook-id"]}.${timestamp}.`).update(body).digest("base64");
  const expected = Buffer.from(`v1,${digest}`);
  return String(headers["webhook-signature"])
    .split(" ")
    .map((signature) => Buffer.from(signature))
    .some((offered) => offered.length === expected.length && timingSafeEqual(offered, expected));
}

/** A 2xx is done, 422 is dead, and the rest is retried. */
function run(job: Job): Reply {
  if (job.kind !== "greet") return [422, { error: "unknown kind" }];
  return [200, { greeting: `hello, ${job.payload.name}` }];
}

createServer(async (request, response) => {
  let reply: Reply;
  try {
    const body = await buffer(request);
    reply = isSigned(request.headers, body) ? run(JSON.parse(body.toString()) as Job) : [401, { error: "bad signature" }];
  } catch (error) {
    reply = [500, { error: String(error) }];
  }
  response.writeHead(reply[0], { "content-type": "application/json" }).end(JSON.stringify(reply[1]));
}).listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
