// Usage: pg-boss.mjs PACKAGE migrate | work | add LANE | hold
import { setTimeout } from "node:timers/promises";

const [name, command, lane] = process.argv.slice(2);
const library = await import(name);
const working = command === "work";
// The intervals are short so that a key which a worker remembers as active is soon forgotten.
const intervals = { superviseIntervalSeconds: 1, monitorIntervalSeconds: 1, queueCacheIntervalSeconds: 5 };
const boss = new (library.PgBoss ?? library.default)({
  connectionString: process.env.DATABASE_URL, supervise: working, schedule: working, migrate: command === "migrate", ...intervals,
});
boss.on("error", (error) => console.error(error.message));
await boss.start();

if (command === "migrate") {
  await boss.createQueue("served");
  await boss.createQueue("forgotten");
  await boss.createQueue("single", { policy: "singleton" });
}
if (command === "add") await boss.send(lane, { seconds: 0 });
if (command === "hold") {
  for (const [seconds, singletonKey] of [[8, "k"], [0, "k"], [0, "other"]]) await boss.send("single", { seconds }, { singletonKey });
}
if (working) {
  for (const queue of ["served", "single", "single"]) {
    await boss.work(queue, { pollingIntervalSeconds: 0.5 }, ([job]) => setTimeout(1000 * job.data.seconds));
  }
} else {
  await boss.stop({ graceful: false });
  process.exit(0);
}
