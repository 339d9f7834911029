import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Brood } from "brood-client";
import { family, HANG, isAlive, next, pidOf, world } from "./world.js";

const disconnected = (message: RegExp) => ({ name: "BroodError", code: "disconnected", message });

test("brood is found on the PATH", async (t) => {
  const { env, cwd } = world(t);
  symlinkSync(env.BROOD_BIN, join(cwd, "brood"));
  await using brood = await Brood.launch({ env: { ...env, BROOD_BIN: undefined, PATH: cwd } });
  assert(existsSync(brood.socket));
});

test("a failure to start says why", async (t) => {
  const { env, cwd } = world(t);
  await assert.rejects(
    Brood.launch({ env, bin: join(cwd, "none") }),
    disconnected(/cannot start .*none/),
  );
  await assert.rejects(Brood.launch({ env, args: ["--plums"] }), disconnected(/code 2\n.*--plums/));
  await assert.rejects(Brood.launch({ env, bin: "echo" }), disconnected(/no socket: serve/));
  await assert.rejects(Brood.launch({ env, signal: AbortSignal.abort() }), { name: "AbortError" });
  await assert.rejects(Brood.attach(join(cwd, "none")), disconnected(/cannot connect/));
});

test("when the sidecar dies, calls and events fail and say so", async (t) => {
  const { brood, session } = await world(t).host([HANG]);
  const events = await session.events();
  const running = session.run({ prompt: "go" });
  await next(events, "text/delta");
  process.kill(await pidOf(brood), "SIGKILL");
  const killed = disconnected(/was killed by SIGKILL/);
  await assert.rejects(running, killed);
  await assert.rejects(next(events, "run/ended"), killed);
  await assert.rejects(brood.call("status", {}), killed);
});

test("closing interrupts runs, ends events and leaves nothing", async (t) => {
  const { brood, session } = await world(t).host([HANG]);
  const events = await session.events();
  const waiting = (await session.spawn({ prompt: "go" })).wait();
  await next(events, "text/delta");
  const pids = family(await pidOf(brood));
  await brood.close();
  assert.deepEqual(pids.filter(isAlive), []);
  assert.equal((await waiting).status, "interrupted");
  await next(events, "run/ended");
  assert((await events.next()).done);
  await assert.rejects(brood.call("status", {}), disconnected(/closed/));
});

for (const end of ["exits", "is killed"]) {
  test(`the sidecar outlives a Ctrl-C, and nothing is left when the host ${end}`, async (t) => {
    const { env, cwd } = world(t);
    const script = fileURLToPath(new URL("doomed-host.js", import.meta.url));
    const host = spawn(process.execPath, [script], {
      env,
      cwd,
      detached: true,
      stdio: ["pipe", "pipe", "inherit"],
    });
    t.after(() => host.kill("SIGKILL"));
    const said = async () => String(await once(host.stdout, "data")).trim();
    const socket = await said();
    assert(host.pid && existsSync(socket));
    process.kill(-host.pid, "SIGINT");
    assert.equal(await said(), "supervisor");
    const pids = family(host.pid);
    assert(pids.length >= 4);

    if (end === "exits") host.stdin.end();
    else host.kill("SIGKILL");
    // Node cannot wait on a process that is not its child.
    while (pids.some(isAlive)) await setTimeout(10, undefined, { signal: t.signal });
    assert(!existsSync(socket));
  });
}
