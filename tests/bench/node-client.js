// Times a warm delegation through the TypeScript client, and in turn over the bare socket.
//
//   npm ci && npm run --prefix protocol/typescript build
//   BROOD_BIN=target/release/brood node tests/bench/node-client.js
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { createConnection } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Brood } from "../../protocol/typescript/dist/index.js";

const WARM_UP = 50;
const ROUNDS = 500;

const home = mkdtempSync(join(tmpdir(), "brood-"));
const cwd = mkdtempSync(join(home, "project-"));
const settings = {
  providers: { test: { api: "scripted", turns: [{ text: "Done." }] } },
  model: "test/any",
};
const { PATH, BROOD_BIN } = process.env;
const brood = await Brood.launch({ env: { PATH, BROOD_BIN, HOME: home, XDG_RUNTIME_DIR: home } });
const session = await brood.open({ cwd, settings });

const socket = createConnection(brood.socket);
const answers = createInterface(socket)[Symbol.asyncIterator]();
/** @type {(method: string, params: object) => Promise<Record<string, unknown>>} */
const bare = async (method, params) => {
  socket.write(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) + "\n");
  return JSON.parse((await answers.next()).value).result;
};
const { sessionId } = await bare("session/open", { cwd, settings });

const ways = Object.entries({
  "bare socket": async () => bare("run/wait", await bare("run/spawn", { sessionId, prompt: "go" })),
  client: () => session.run({ prompt: "go", signal: new AbortController().signal }),
}).map(([name, delegate]) => ({ name, delegate, times: /** @type {number[]} */ ([]), cpuMs: 0 }));

for (let round = -WARM_UP; round < ROUNDS; round++) {
  for (const way of round % 2 ? ways : ways.toReversed()) {
    const [cpu, start] = [process.cpuUsage(), performance.now()];
    assert.equal((await way.delegate()).text, "Done.");
    if (round < 0) continue;
    way.times.push(performance.now() - start);
    const { user, system } = process.cpuUsage(cpu);
    way.cpuMs += (user + system) / 1000 / ROUNDS;
  }
}
for (const { name, times, cpuMs } of ways) {
  times.sort((a, b) => a - b);
  const at = (/** @type {number} */ share) => times[Math.floor(share * ROUNDS)]?.toFixed(2);
  const spread = `p10 ${at(0.1)}  median ${at(0.5)}  p90 ${at(0.9)}`;
  console.log(`${name.padEnd(12)} ${spread}  the host's mean CPU ${cpuMs.toFixed(2)} ms`);
}
socket.end();
await brood.close();
rmSync(home, { recursive: true });
