// @ts-check
// Runs the workload on graphile-worker, and reports as bench/workload does.
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Logger, run, runMigrations } from "graphile-worker";

/** @typedef {{ n: number, sleep_ms?: number, enqueued_at?: number }} Args */

const { values: flags } = parseArgs({
  options: {
    migrate: { type: "boolean" },
    jobs: { type: "string", default: "0" },
    slots: { type: "string", default: "100" },
    "local-queue": { type: "string", default: "0" },
  },
});
const connectionString = process.env.DATABASE_URL;
const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

const seen = new Uint8Array(Number(flags.jobs));
const report = { ran: 0, repeats: 0, pickups: /** @type {number[]} */ ([]) };

/** @param {Args} args */
async function work(args) {
  if (args.enqueued_at) report.pickups.push(Math.round((performance.timeOrigin + performance.now()) * 1e6 - args.enqueued_at));
  if (args.sleep_ms) await setTimeout(args.sleep_ms);
  if (seen[args.n]) {
    report.repeats++;
  } else if (++report.ran === seen.length) {
    console.log("all ran");
  }
  seen[args.n] = 1;
}

if (flags.migrate) {
  await runMigrations({ connectionString, logger });
} else {
  const size = Number(flags["local-queue"]);
  const batching = size > 0 ? { localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } : {};
  const runner = await run({
    logger,
    noHandleSignals: true,
    taskList: { work: (payload) => work(/** @type {Args} */ (payload)) },
    preset: { worker: { connectionString, concurrentJobs: Number(flags.slots), maxPoolSize: 10, ...batching } },
  });
  process.once("SIGTERM", async () => {
    await runner.stop();
    console.log(JSON.stringify(report));
  });
}
