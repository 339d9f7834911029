import assert from "node:assert/strict";
import { drawn, find, press, sees, startRun } from "./page.js";
import { calls, delegate, scenario } from "./world.js";

const ASK_LS = '[approvals]\nls = "ask"';
const LS = calls(["ls", { path: "." }]);

scenario("a run is started, streams, is cancelled, and resumes on another model", async (world) => {
  world.config(ASK_LS);
  world.write("shop/cart.js", "");
  world.script({ "": [LS, { text: "Halfway there", hang: true }, { text: "All done" }] });
  const page = await world.open();
  const log = page.getByRole("log");
  await startRun(page, "Look around");
  await find(page, "treeitem", /waiting for approval of ls/).waitFor();

  await find(page, "textbox", "A message for its next turn").fill("Be brief");
  await press(page, "Steer");
  await sees(log, "Not read yet: Be brief");
  await press(page, "Allow once");
  await sees(log, "Halfway there");
  await log.getByText("Told:Be brief").waitFor();
  await find(page, "treeitem", /\$0\.0\d+.*waiting for its model.*small/).waitFor();
  await press(log, /^ls \. succeeded/);
  await sees(log, "cart.js");

  await press(page, "Cancel run");
  await sees(log, "It was stopped on request.");
  assert.equal(await log.getByText("Halfway there").count(), 1);
  await press(page, "Change model");
  await press(page, "Model: Default (test/small)");
  await press(page, "test/large");
  await press(page, "Use from the next turn");
  await sees(log, "The model is now test/large.");
  await find(page, "textbox", "A follow-up, if any").fill("Go on");
  await press(page, "Resume");
  await sees(log, "All done");
  await find(page, "treeitem", /Completed.*large/).waitFor();
});

scenario(
  "other supervisors' runs, past and live, are in the tree and on the timeline",
  async (world) => {
    world.script({
      Survey: [calls(delegate("Quick part"), delegate("Slow part"))],
      Slow: [{ hang: true }],
      "": [{ text: "Done." }],
    });
    await world.run("Yesterday's job");
    const page = await world.open();
    await find(page, "treeitem", /Yesterday's job.*Completed/).waitFor();

    const result = world.run("--max-depth", "2", "Survey it");
    await find(page, "treeitem", /Quick part.*Completed/).waitFor();
    await find(page, "treeitem", /Survey it.*waiting for a child/).click();
    assert.equal(await find(page, "treeitem", /Slow part/).getAttribute("aria-level"), "2");
    await press(page, "Timeline");
    const rows = find(page, "tree", "Timeline").getByRole("treeitem");
    await rows.nth(2).waitFor();
    assert.equal(await rows.count(), 3);
    const [whole, quick] = await Promise.all(
      [/Survey/, /Quick/].map((hasText) => rows.filter({ hasText }).locator(".bar").boundingBox()),
    );
    assert(whole && quick && whole.x < quick.x && quick.x + quick.width < whole.x + whole.width);

    await press(page, "Cancel run");
    assert.equal((await result).status, "cancelled");
    await find(find(page, "tree", "Runs"), "treeitem", /Slow part.*Cancelled/).waitFor();
  },
);

scenario("a workflow shows as a run with its agents below it", async (world) => {
  world.script({ Slow: [{ hang: true }], "": [{ text: "Done." }] });
  world.write(
    "brood/workflows/audit.js",
    `export const meta = { name: "audit", description: "Audits" }
    phase("Look"); log("begun"); await agent("Quick part"); return agent("Slow part")`,
  );
  const page = await world.open();
  world.start("workflow", "run", "audit");
  await find(page, "treeitem", /Quick part.*Completed/).waitFor();
  await find(page, "treeitem", /audit.*waiting for its agents/).click();
  assert.equal(await find(page, "treeitem", /Slow part/).getAttribute("aria-level"), "2");
  await sees(find(page, "group", "Progress"), "1 of 2 done · 1 running");
  await press(page, "Transcript");
  await sees(page.getByRole("log"), "export const meta");
  await press(page, "Cancel run");
  await find(page, "treeitem", /audit.*Cancelled/).waitFor();
});

scenario(
  "a killed supervisor's run shows as interrupted, and a suspended one holds up nothing",
  async (world) => {
    world.script({ Hang: [{ hang: true }], "": [{ text: "Done." }] });
    const page = await world.open();
    const other = world.start("run", "Hang on");
    await find(page, "treeitem", /Hang on.*waiting for its model/).waitFor();
    other.kill("SIGSTOP");
    try {
      await startRun(page, "Meanwhile");
      await find(page, "treeitem", /Meanwhile.*Completed/).waitFor();
    } finally {
      other.kill("SIGKILL");
    }
    await find(page, "treeitem", /Hang on.*Interrupted/).waitFor();
  },
);

scenario("a run outlives a dropped connection, and the page catches up", async (world) => {
  world.config(ASK_LS);
  world.script({ "": [LS, { text: "Finished unseen" }] });
  const page = await world.open();
  /** @type {import("playwright-core").WebSocketRoute[]} */
  const sockets = [];
  let isDown = false;
  await page.routeWebSocket(/connect/, (socket) =>
    isDown ? socket.close() : sockets.push(socket, socket.connectToServer()),
  );
  await page.reload();
  await startRun(page, "Keep going");
  const approval = await page.getByRole("article").getAttribute("aria-labelledby");

  isDown = true;
  await Promise.all(sockets.map((socket) => socket.close()));
  await sees(page, "Reconnecting");
  await world.brood("approve", String(approval));
  isDown = false;
  await sees(page.getByRole("log"), "Finished unseen");
  await find(page, "treeitem", /Keep going.*Completed/).waitFor();
  assert.equal(await page.getByText("ls was allowed.").count(), 1);
  assert.equal(await page.getByText("Reconnecting").or(page.getByRole("article")).count(), 0);

  await startRun(page, "And another");
  await find(page, "treeitem", /And another/).waitFor();
});

scenario(
  "of 1,000 live runs only those in sight are drawn, and the keyboard reaches all",
  async (world) => {
    world.config("[limits]\nmax_depth = 2\nmax_runs = 2000\nmax_running = 2");
    const parts = Array.from({ length: 999 }, (_, index) => [
      "agent",
      { description: `Part ${index + 1}.`, prompt: "Wait", background: true },
    ]);
    world.script({
      Fan: [calls(.../** @type {[string, object][]} */ (parts)), { text: "Waiting" }],
      Wait: [{ hang: true }],
      "": [{ text: "Done." }],
    });
    await world.run("The oldest");
    world.start("run", "Fan out");
    const page = await world.open();
    await sees(page, "1,000 live");
    await page.reload();
    await sees(page, "1,000 live of 1,000");
    await press(page, "Load older runs");
    await sees(page, "1,000 live of 1,001");
    assert((await page.getByRole("treeitem").count()) < 50);

    const tree = page.getByRole("tree");
    await tree.press("End");
    await tree.press("ArrowUp");
    await tree.press("Enter");
    await page.locator('[aria-selected=true][aria-posinset="999"]').waitFor();
    await tree.press("PageUp");
    await drawn(page);
    const place = await page.locator("[data-cursor]").boundingBox();
    world.start("run", "A newcomer");
    await sees(page, "of 1,002");
    assert.deepEqual(await page.locator("[data-cursor]").boundingBox(), place);

    await tree.press("ArrowLeft");
    await tree.press("ArrowLeft");
    await drawn(page);
    assert.equal(await page.getByRole("treeitem").count(), 3);
    await tree.press("ArrowRight");
    await find(page, "searchbox", "Search runs").fill("part 512.");
    await find(page, "treeitem", /Part 512\./).waitFor();
    assert.equal(await page.getByRole("treeitem").count(), 2);
  },
);

scenario("what models and tools say stays text", async (world) => {
  const markup = '<img src="/injected" alt="injected"><b id="injected">bold</b>';
  world.config('[approvals]\nread = "ask"');
  world.write("shop/page.html", markup);
  world.script({
    "": [
      calls(["read", { path: "page.html" }], ["read", { path: "\u202egpj.sh" }]),
      { text: `${markup} {{result:1}}` },
    ],
  });
  const page = await world.open();
  await startRun(page, markup);
  await sees(page.getByRole("article"), "\\u{202e}gpj.sh");
  await find(page, "button", "Allow for session").first().click();
  await sees(page, "It gave its answer.");
  await press(page, /^read page.html/);
  await sees(page.locator(".output"), markup);
  assert.equal(await page.locator("#injected, [alt=injected]").count(), 0);
});

scenario("the secret leaves the address bar, and a tab without it shows nothing", async (world) => {
  await world.run("Private job");
  const page = await world.open();
  await sees(page, "Private job");
  assert.doesNotMatch(page.url(), /token/);

  await page.evaluate(() => sessionStorage.clear());
  await page.reload();
  await sees(page, "This tab lacks the console’s secret.");
  assert.equal(await page.getByText("Private job").count(), 0);
  await page.goto(world.url);
  await sees(page, "Private job");
});

scenario("a reply that was discarded is not shown", async (world) => {
  const discarded = { delay: "1s", text: "<function=ls></function> All done" };
  world.script({ "": [discarded, { text: "Second try", hang: true }] });
  const page = await world.open();
  const log = page.getByRole("log");
  await startRun(page, "Look around");
  await sees(log, "Second try");
  await sees(log, "it wrote a tool call as text");
  assert.equal(await log.getByText("All done").count(), 0);
});
