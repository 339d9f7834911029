import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { Brood, type api, type HostTool, type Session } from "brood-client";
import { call, ECHO, HANG, next, outcomes, world } from "./world.js";

const clerk = {
  roles: { clerk: { description: "A clerk.", prompt: "File.", tools: ["host:tab"] } },
};
const tab = (execute: HostTool["execute"]) => ({
  name: "tab",
  description: "A tab.",
  inputSchema: { type: "object" },
  execute,
});

test("runs go side by side, and text comes back whole", async (t) => {
  const { session } = await world(t).host([{ text: "{{prompt}}" }]);
  const prompts = ["one\u2028two\n", "é🍐".repeat(15_000), "three"];
  const results = await Promise.all(prompts.map((prompt) => session.run({ prompt })));
  assert.deepEqual(
    results.map((run) => run.text.trim()),
    prompts.map((prompt) => prompt.trim()),
  );
});

test("a workflow runs its agents, for the host and for its model", async (t) => {
  const { session } = await world(t).host([{ text: "{{prompt}}" }]);
  const script = `export const meta = { name: "each", description: "Each" }
    return pipeline(args, (fruit) => agent(fruit))`;
  const run = await session.workflow({ script, args: ["fig", "pear"] });
  const { output, failures } = await run.wait();
  assert.deepEqual([output, failures], [["fig", "pear"], []]);
  assert.match(await session.callAgentToolAsText("workflow", { script, args: ["plum"] }), /plum/);
});

test("a bad call is refused with a code, and the client goes on", async (t) => {
  const { brood, session } = await world(t).host([{ text: "Plums." }]);
  await assert.rejects(session.run({ prompt: "go", role: "nobody" }), {
    code: "unknown_role",
    message: /nobody/,
  });
  await assert.rejects(session.run({ prompt: "x".repeat(2 ** 25) }), { code: "line_too_long" });
  await assert.rejects(brood.events("ses_none"), { code: "unknown_session" });
  // @ts-expect-error The types refuse it too.
  await assert.rejects(brood.call("run/get", { id: 1 }), { code: "invalid_params" });
  assert.equal((await session.run({ prompt: "go" })).text, "Plums.");
});

test("text that was cut inside a character is served", async (t) => {
  const { session } = await world(t).host([{ text: "Plums." }]);
  const run = await session.run({ prompt: "go", description: "a 🍐".slice(0, -1) });
  assert.deepEqual([run.description, run.text], ["a \ufffd", "Plums."]);
});

test("a run is steered, cancelled and resumed", async (t) => {
  const { session } = await world(t).host([HANG, { text: "Pears." }]);
  const events = await session.events();
  const run = await session.spawn({ prompt: "go" });
  await next(events, "text/delta");
  await run.steer("faster");
  assert.deepEqual((await run.cancel()).undeliveredSteers, ["faster"]);
  const resumed = await session.resume({ runId: run.id, prompt: "more" });
  assert.equal((await resumed.wait()).text, "Pears.");
});

const delegations: Record<string, (session: Session, signal: AbortSignal) => Promise<unknown>> = {
  run: (session, signal) => session.run({ prompt: "go", signal }),
  callAgentTool: (session, signal) => session.callAgentTool("agent", { prompt: "go" }, { signal }),
};

for (const [name, delegate] of Object.entries(delegations)) {
  test(`an abort cancels ${name}, whenever it comes`, async (t) => {
    const { brood, session } = await world(t).host([HANG]);
    const events = await session.events();
    await assert.rejects(delegate(session, AbortSignal.abort()), { name: "AbortError" });
    assert.deepEqual(await outcomes(brood), []);

    for (const moment of [() => next(events, "text/delta"), () => "before its id is known"]) {
      const controller = new AbortController();
      const delegating = delegate(session, controller.signal);
      await moment();
      controller.abort(new Error("enough"));
      await assert.rejects(delegating, /enough/);
    }
    assert.deepEqual(await outcomes(brood), ["cancelled", "cancelled"]);
  });
}

test("the host's model delegates, and giving up on a result leaves a background run", async (t) => {
  const { brood, session } = await world(t).host([HANG]);
  assert((await session.agentTools()).some((tool) => tool.name === "agent_stop"));
  assert((await session.callAgentTool("agent", "{broken")).isError);
  const events = await session.events();
  await session.callAgentTool("agent", '{"prompt": "go", "background": true}');
  const about = { run_id: (await next(events, "text/delta")).runId };

  const controller = new AbortController();
  const waiting = session.callAgentTool("agent_result", about, controller);
  controller.abort();
  await assert.rejects(waiting, { name: "AbortError" });
  assert.deepEqual(await outcomes(brood), [null]);
  assert.match(JSON.stringify(await session.callAgentTool("agent_stop", about)), /Half/);
});

test("an attached client answers an approval, and leaves the supervisor running", async (t) => {
  const { brood, session } = await world(t).host([call("ls"), ECHO], { approvals: { ls: "ask" } });
  const run = await session.spawn({ prompt: "go" });
  {
    await using other = await Brood.attach(brood.socket);
    for await (const event of await other.events(session.id)) {
      if (event.type !== "approval/requested") continue;
      await other.decide(event.approvalId, "deny", { reason: "Not today." });
      break;
    }
  }
  assert.match((await run.wait()).text, /Not today/);
});

test("events end with their session or an abort, and can be replayed", async (t) => {
  const { session } = await world(t).host([{ text: "Plums." }]);
  const events = await session.events();
  await session.run({ prompt: "go" });

  const controller = new AbortController();
  const replay = await session.events({ after: 1, signal: controller.signal });
  assert.equal((await replay.next()).value?.seq, 2);
  await next(replay, "run/ended");
  const waiting = replay.next();
  controller.abort();
  await assert.rejects(waiting, { name: "AbortError" });

  await session.close();
  await session[Symbol.asyncDispose]();
  assert.equal((await next(events, "text/delta")).text, "Plums.");
  await next(events, "run/ended");
  assert((await events.next()).done);
});

test("a slow reader's backlog stays with brood, and holds up no call", async (t) => {
  const chunk = (choice: object) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`;
  const reply =
    chunk({ delta: { content: "a" } }).repeat(30_000) + chunk({ delta: {}, finish_reason: "stop" });
  const model = createServer((request, response) => {
    request.resume();
    response.setHeader("content-type", "text/event-stream").end(reply + "data: [DONE]\n\n");
  }).listen(0, "127.0.0.1");
  await once(model, "listening");
  t.after(() => model.close());
  const baseUrl = `http://127.0.0.1:${(model.address() as AddressInfo).port}`;
  const { session } = await world(t).host([], {
    providers: { test: { api: "openai-chat", baseUrl, models: ["any"] } },
  });
  const events = await session.events();
  assert.equal((await session.run({ prompt: "go" })).status, "completed");
  const seen = new Set<string>();
  for await (const { type } of events) {
    seen.add(type);
    if (type === "run/ended") break;
  }
  assert(seen.has("events/lost"));
});

test("a host tool's answer or failure reaches the model", async (t) => {
  const { session } = await world(t).host([call("tab", { tab: 7 }), ECHO], clerk);
  const cases: [HostTool["execute"], RegExp][] = [
    [({ tab }: { tab: number }) => `Tab ${tab}.`, /Tab 7/],
    [async () => ({ content: [{ text: "Whole." }], isError: false }), /Whole/],
    [() => Promise.reject(new Error("No such tab.")), /No such tab/],
    [() => ({}) as api.ToolOutput, /content/],
    [() => "x".repeat(2 ** 25), /32 MiB/],
  ];
  for (const [execute, expected] of cases) {
    await session.register([tab(execute)]);
    assert.match((await session.run({ prompt: "go", role: "clerk" })).text, expected);
  }
});

test("a host tool is aborted when its run stops", async (t) => {
  const { session } = await world(t).host([call("tab")], clerk);
  const controller = new AbortController();
  let aborted: Promise<unknown> | undefined;
  await session.register([
    tab((_, { signal }) => {
      aborted = once(signal, "abort");
      controller.abort();
      return aborted.then(() => "Too late.");
    }),
  ]);
  await assert.rejects(session.run({ prompt: "go", role: "clerk", signal: controller.signal }));
  assert(await aborted);
});

test("a worktree's work comes back", async (t) => {
  const place = world(t);
  const commit = "git -c user.name=T -c user.email=t@example.com commit -qm one --allow-empty";
  execSync(`git init -q && ${commit}`, { cwd: place.cwd, env: place.env });
  const { session } = await place.host([call("write", { path: "new", content: "work\n" }), ECHO]);
  const run = await session.spawn({ prompt: "go", isolation: "worktree" });
  assert.deepEqual((await run.wait()).changedFiles, ["new"]);
  assert.match((await run.diff()).patch, /\+work/);
  assert.equal((await run.apply()).outcome, "applied");
  assert.equal((await run.discard()).worktree?.path, null);
  assert.equal(readFileSync(`${place.cwd}/new`, "utf8"), "work\n");
});
