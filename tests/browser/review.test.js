// What a run did, and what runs cost.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { zhHans } from "../../supervisor/console/i18n/zh-hans.js";
import { find, press, sees, startRun } from "./page.js";
import { calls, delegate, scenario } from "./world.js";

/** @import { AddressInfo } from "node:net" */

const EDIT = calls(["edit", { new_text: "let a = 2;", old_text: "let a = 1;", path: "a.js" }]);

scenario("an edit is a diff, and an answer is Markdown that loads nothing", async (world) => {
  world.config('[approvals]\nedit = "ask"');
  world.write("shop/a.js", "let a = 1;\n");
  const text = "- **Done**\n- ![plot](https://example.test/a.png) [go](javascript:alert(1))";
  world.script({ "": [EDIT, { text }] });
  const page = await world.open();
  const log = page.getByRole("log");
  await startRun(page, "Change it");
  for (const place of [page.getByRole("article"), log]) {
    await place.locator("mark").first().waitFor();
    assert.deepEqual(await place.locator(".line").allTextContents(), [
      "-let a = 1;",
      "+let a = 2;",
    ]);
    assert.deepEqual(await place.locator("mark").allTextContents(), ["1", "2"]);
  }
  await press(page, "Allow once");
  await sees(log, "It gave its answer.");
  await log.locator(".items li strong").waitFor();
  assert.deepEqual(await log.getByRole("link").allTextContents(), ["plot"]);
  assert.equal(await log.locator("img").count(), 0);
  await press(page, "Changes");
  await sees(find(page, "list", "Changed files"), "a.js");
});

scenario("a write is shown as what it changes, and a list keeps its numbers", async (world) => {
  world.config('[approvals]\nwrite = "ask"');
  world.write("shop/a.js", "one\ntwo\n");
  const write = calls(["write", { path: "a.js", content: "one\ntwa\n" }]);
  world.script({ "": [write, { text: "1. a\n2. b\n5. c" }] });
  const page = await world.open();
  await startRun(page, "Change it");
  const card = page.getByRole("article");
  await card.locator("mark").first().waitFor();
  assert.deepEqual(await card.locator(".line").allTextContents(), [" one", "-two", "+twa"]);
  await press(page, "Allow once");
  const log = page.getByRole("log");
  await sees(log.locator("li[value='5']"), "c");
  await log.locator("mark").first().waitFor();
  assert.deepEqual(await log.locator(".line").allTextContents(), [" one", "-two", "+twa"]);
});

scenario("a run shows its runner, and the hosts that it reached", async (world) => {
  const server = http.createServer((_, response) => response.end("Hello"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.closers.push(() => server.close().closeAllConnections());
  const host = `localhost:${/** @type {AddressInfo} */ (server.address()).port}`;
  const agent = new URL("../e2e/runners/agent.py", import.meta.url);
  world.write("agent/agent.py", fs.readFileSync(agent, "utf8"));
  const turn = `say(urllib.request.urlopen("http://${host}").read().decode())`;
  world.write("agent/turns.json", JSON.stringify([turn]));
  const command = ["python3", `${world.root}/agent/agent.py`, `${world.root}/agent/turns.json`];
  world.config(`[runners.mine]\ncommand = ${JSON.stringify(command)}`);
  const run = await world.run("--runner", "mine", "--allow-host", host, "Fetch it");
  assert.equal(run.text, "Hello", JSON.stringify(run));
  const page = await world.open();
  await find(page, "treeitem", /Fetch it/).click();
  const fact = (/** @type {string} */ name) => page.locator(".facts div", { hasText: name });
  await sees(fact("Runner"), "mine");
  await sees(fact("Hosts"), host);
});

scenario("a run shows its cluster, and why its Pod waits", async (world) => {
  const message = "pods is forbidden: exceeded quota: small";
  const server = http.createServer(({ method }, response) => {
    const code = method === "POST" ? 403 : 404;
    response.writeHead(code).end(JSON.stringify({ status: "Failure", code, message }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.closers.push(() => server.close().closeAllConnections());
  const { port } = /** @type {AddressInfo} */ (server.address());
  const kubeconfig = {
    "current-context": "farm",
    contexts: [{ name: "farm", context: { cluster: "farm" } }],
    clusters: [{ name: "farm", cluster: { server: `http://127.0.0.1:${port}` } }],
  };
  world.write("home/.kube/config", JSON.stringify(kubeconfig));
  world.config('[clusters.farm]\nimage = "none"');
  world.write("shop/a.js", "");
  world.commit();
  const page = await world.open();
  world.start("run", "--cluster", "farm", "Build it");
  await find(page, "treeitem", /^Build it.*exceeded quota: small.*farm/).click();
  const fact = (/** @type {string} */ name) => page.locator(".facts div", { hasText: name });
  await sees(fact("State"), /Pod brood-\w+: exceeded quota: small/);
  await sees(fact("Cluster"), "farm");
  await press(page, "Cancel run");
  await find(page, "treeitem", /^Build it.*Cancelled/).waitFor();
});

scenario("the chart has today's spend, whatever the browser's time zone", async (world) => {
  await world.run("Spend");
  // At any hour, one of these is on another day than the supervisor.
  for (const timezoneId of ["Etc/GMT+12", "Etc/GMT-14"]) {
    const page = await world.open({ timezoneId });
    await find(page, "link", "Usage").click();
    await sees(page.locator(".chart li").last(), /\$0\.000[1-9]/);
    await find(page, "combobox", "Group by").selectOption("By day");
    const today = new Date().toLocaleDateString("sv", { timeZone: timezoneId });
    await find(page, "rowheader", today).waitFor();
  }
});

scenario("a notice is translated, and keeps its English under Details", async (world) => {
  world.config('[approvals]\nls = "ask"');
  world.script({ "": [calls(["ls", {}]), { text: "Done." }] });
  await world.run("--on-ask", "deny", "Look");
  const page = await world.open({ locale: "zh-CN" });
  await find(page, "treeitem", /^Look/).click();
  const note = page.locator(".note", { hasText: zhHans["notice.nobodyAsked"] });
  const english = note.getByText("`ls` needs approval");
  await note.waitFor();
  assert.equal(await english.isVisible(), false);
  await note.getByText(zhHans["error.details"]).click();
  await english.waitFor();
});

scenario("a role's cluster is set in its editor, and shown in the list", async (world) => {
  world.role("builder");
  const page = await world.open();
  await find(page, "link", "Roles").click();
  await find(page, "link", /^builder/).click();
  await find(page, "textbox", "Cluster").fill("farm");
  await press(page, "Save");
  await sees(find(page, "link", /^builder/), "In farm");
  assert.match(world.read("brood/roles/builder.md") ?? "", /^cluster: farm$/m);
  assert.match(await world.brood("roles"), /builder .* in cluster farm/);
});

scenario("a model whose levels are unknown is not offered Off", async (world) => {
  world.config('[limits]\nmax_depth = 2\n[approvals]\nagent = "ask"');
  world.role("plain", "model: test/plain");
  world.script({ Lead: [calls(delegate("Helper", "plain"))] });
  const page = await world.open();
  await startRun(page, "Lead");
  const menu = find(page.getByRole("article"), "combobox", "Thinking");
  await menu.waitFor();
  assert.deepEqual(await menu.locator("option").allTextContents(), [
    "Inherit",
    "Low",
    "Medium",
    "High",
  ]);
});

scenario("a worktree's work is shown, applied and discarded", async (world) => {
  world.write("shop/a.js", "let a = 1;\n");
  world.commit();
  world.script({ "": [EDIT, { text: "Done." }] });
  await world.run("--worktree", "Change it");
  const page = await world.open();
  await find(page, "treeitem", /Change it/).click();
  await sees(page, "Files changed in its worktree: 1.");
  await press(page, "Changes");
  await sees(find(page, "group", "Changes"), "+let a = 2;");

  world.write("shop/a.js", "let a = 3;\n");
  await press(page, "Apply");
  await sees(page, "These conflict with your checkout: a.js");
  world.write("shop/a.js", "let a = 1;\n");
  await press(page, "Apply");
  await sees(page, /Applied to .*shop: a\.js/);
  assert.equal(world.read("shop/a.js"), "let a = 2;\n");
  page.once("dialog", (dialog) => void dialog.accept());
  await press(page, "Discard");
  await sees(page, "Its worktree is gone");
});

scenario("a running command shows its output, and a cancel keeps it", async (world) => {
  world.script({ "": [calls(["bash", { command: "echo ripe$((1+1)); sleep 600" }])] });
  const page = await world.open();
  await startRun(page, "Wait");
  await sees(page, "ripe2");
  await press(page, "Cancel run");
  await press(page, /^bash .* failed/);
  await sees(page, /ripe2\s+This call was interrupted/);
});

scenario("filters reach folded runs and answers, and usage adds them up", async (world) => {
  world.script({
    Lead: [calls(delegate("Helper", "explore")), { text: "Done." }],
    Helper: [{ text: "A zebra." }],
    Plant: [calls(["write", { path: "tree.txt", content: "" }]), { fail: "Too dry" }],
  });
  const lead = await world.run("--max-depth", "2", "Lead");
  await world.run("--model", "test/plain", "Plant");
  const page = await world.open();
  const rows = page.getByRole("treeitem");
  await find(page, "treeitem", /^Lead/).click();
  await find(page, "link", "Open run").click();
  await find(page, "heading", "Helper").waitFor();

  await find(page, "treeitem", /^Lead/).locator(".fold").click();
  const search = find(page, "searchbox", "Search runs");
  await search.fill("ZEBRA");
  await find(page, "treeitem", /^Helper/).waitFor();
  assert.equal(await rows.count(), 2);
  await search.fill("");
  await press(page, "Filters");
  await find(page, "searchbox", "Changed file").fill("tree.txt");
  await find(page, "treeitem", /^Lead/).waitFor({ state: "detached" });
  await find(page, "treeitem", /^Plant/).waitFor();
  await find(page, "combobox", "State").selectOption("Completed");
  await sees(page, "Nothing matches.");

  await find(page, "link", "Usage").click();
  const cost = `$${lead.usage.tree.cost?.toFixed(4)}`;
  await sees(find(page, "row", /^test\/small 2 /), cost);
  await sees(find(page, "row", /^test\/plain 1 /), "No known price");
  await sees(find(page, "list", "Spend by day"), `at least ${cost}`);
  await find(page, "combobox", "Group by").selectOption("By role");
  await find(page, "row", /^explore 1 /).waitFor();
});

scenario(
  "a workflow of 1,000 agents shows its phases, failures and reused agents",
  async (world) => {
    world.config("[limits]\nmax_runs = 2000");
    world.script({ Bad: [{ fail: "Too dry" }], "": [{ text: "Done." }] });
    world.write(
      "brood/workflows/audit.js",
      `export const meta = { name: "audit", description: "Audits" }
    phase("Look"); await parallel(Array.from({ length: 999 }, (_, n) => () => agent("Part " + n)))
    phase("Judge"); log("halfway"); return agent("Bad part")`,
    );
    const page = await world.open();
    const first = world.brood("workflow", "run", "audit");
    await find(page, "treeitem", /^audit/).click();
    await first;
    const progress = find(page, "group", "Progress");
    await sees(progress, "999 of 999 done");
    await sees(progress, "0 of 1 done · 1 failed");
    await sees(find(progress, "list", "Failed agents"), "Too dry");
    await sees(progress, "halfway");

    await press(page, "Resume");
    await sees(progress, "999 of 999 done · 999 reused");
    await find(progress, "list", "Reused agents").waitFor();
    assert((await page.locator("*").count()) < 2000);
  },
);

scenario("once the console stops, nothing looks live, and its grants are gone", async (world) => {
  world.config('[approvals]\nls = "ask"\nfind = "ask"');
  world.script({ "": [calls(["ls", {}]), calls(["find", { pattern: "*" }])] });
  const page = await world.open();
  await startRun(page, "Look");
  await press(page, "Allow for session");
  await find(page, "article", /use find/).waitFor();
  await world.stopConsole();
  await sees(page, "Reconnecting");
  assert.equal(
    await page.locator("[data-icon=working], .decisions :not([aria-disabled])").count(),
    0,
  );

  await world.startConsole("--port", new URL(world.url).port);
  await Promise.all([page.waitForEvent("load"), page.goto(world.url)]);
  await startRun(page, "Look again");
  await find(page, "article", /use ls/).waitFor();
});
