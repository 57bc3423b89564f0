// Usage: graphile-worker.mjs PACKAGE migrate | work | add LANE | hold
import { setTimeout } from "node:timers/promises";

const [name, command, lane] = process.argv.slice(2);
const { run, makeWorkerUtils } = await import(name);
const options = { connectionString: process.env.DATABASE_URL };

if (command === "work") {
  await run({ ...options, concurrency: 4, pollInterval: 200, taskList: { served: ({ seconds }) => setTimeout(1000 * seconds) } });
} else {
  const utils = await makeWorkerUtils(options);
  if (command === "migrate") await utils.migrate();
  if (command === "add") await utils.addJob(lane, { seconds: 0 });
  if (command === "hold") {
    for (const seconds of [8, 0]) await utils.addJob("served", { seconds }, { queueName: "serial" });
  }
  await utils.release();
}
