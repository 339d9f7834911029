import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { Brood, type api } from "brood-client";

export const HANG = { text: "Half", hang: true };
export const ECHO = { text: "{{results}}" };
export const call = (name: string, input: object = {}) => ({ calls: [{ name, arguments: input }] });

export const scripted = (turns: object[], more: object = {}) => ({
  providers: { test: { api: "scripted", turns } },
  model: "test/any",
  ...more,
});

/** A scratch home and project. Its teardown closes what it launched. */
export function world(t: TestContext) {
  const root = mkdtempSync(join(tmpdir(), "brood-"));
  const folder = (name: string) =>
    mkdirSync(join(root, name), { recursive: true, mode: 0o700 }) as string;
  const { PATH, BROOD_BIN } = process.env;
  assert(BROOD_BIN, "set BROOD_BIN");
  const env = {
    PATH,
    BROOD_BIN,
    HOME: folder("home"),
    XDG_RUNTIME_DIR: folder("run"),
    TMPDIR: folder("tmp"),
  };
  const cwd = folder("project");
  const launched: Brood[] = [];
  t.after(async () => {
    await Promise.all(launched.map((brood) => brood.close()));
    rmSync(root, { recursive: true });
  });
  async function host(turns: object[], more?: object) {
    const brood = await Brood.launch({ env });
    launched.push(brood);
    return { brood, session: await brood.open({ cwd, settings: scripted(turns, more) }) };
  }
  return { env, cwd, host };
}

export async function next<T extends api.Event["type"]>(
  events: AsyncIterator<api.Event, void>,
  type: T,
) {
  for (;;) {
    const { value } = await events.next();
    assert(value, `the events ended before ${type}`);
    if (value.type === type) return value as api.Event & { type: T };
  }
}

export async function outcomes(brood: Brood) {
  return (await brood.call("run/list", {})).runs.map((run) => run.status);
}

export async function pidOf(brood: Brood): Promise<number> {
  const root = await brood.call("status", {});
  assert(root.kind === "supervisor");
  return root.pid;
}

/** A process and all below it. */
export function family(pid: number): number[] {
  const threads = readdirSync(`/proc/${pid}/task`);
  const children = threads.flatMap(
    (id) => stateFile(`/proc/${pid}/task/${id}/children`).match(/\d+/g) ?? [],
  );
  return [pid, ...children.flatMap((child) => family(Number(child)))];
}

export const isAlive = (pid: number) => /^State:\s+[^ZX\s]/m.test(stateFile(`/proc/${pid}/status`));

function stateFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
