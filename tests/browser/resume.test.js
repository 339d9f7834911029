// Models, steers and resumes, as they reach a provider's API.

import assert from "node:assert/strict";
import { find, press, sees, startRun } from "./page.js";
import { provider } from "./provider.js";
import { scenario } from "./world.js";

scenario(
  "a pick, a change of model and a resume with no prompt reach the provider",
  async (world) => {
    const api = await provider(world);
    const page = await world.open();
    const log = page.getByRole("log");
    const thinking = find(page, "combobox", "Thinking");
    await find(page, "textbox", "Task").fill("Count the plums");
    await page.reload();
    await thinking.getByText("Max").waitFor({ state: "detached" });
    await press(page, "Model: Default");
    await sees(page, "Models of slow may be missing");
    await find(page, "heading", "New run").click();
    await page.locator(".picker").waitFor({ state: "detached" });
    await press(page, "Model: Default");
    await find(page, "button", "wire/one").waitFor();
    await find(page, "searchbox", "Search models").fill("wire on");
    await page.keyboard.press("Enter");
    assert.deepEqual(await thinking.getByRole("option").allTextContents(), [
      "Inherit",
      "Low",
      "High",
    ]);
    await thinking.selectOption("high");
    await press(page, "Start");
    const first = await api.next();
    assert.deepEqual([first.body.model, first.body.reasoning_effort], ["one", "high"]);
    assert.match(JSON.stringify(first.body.messages), /Count the plums/);

    first.say("There are ");
    await sees(log, "There are");
    await page.reload();
    await sees(log, "There are");
    first.say("**nine**");
    await sees(log, "There are nine");
    await press(page, "Change model");
    await press(page, "Model: Default (wire/one)");
    await press(page, "wire/two");
    await press(page, "Use from the next turn");
    await sees(log, "The model is now wire/two.");
    const steer = async (/** @type {string} */ message) => {
      await find(page, "textbox", "A message for its next turn").fill(message);
      await press(page, "Steer");
      await sees(log, `Not read yet: ${message}`);
    };
    await steer("And pears");
    first.finish(".");
    assert.equal((await api.next()).body.model, "two");
    await sees(log, /There are nine\.The model is now wire\/two\./);

    await steer("And figs");
    await press(page, "Cancel run");
    await sees(log, "It will read this when it is resumed: And figs");
    await press(page, "Resume");
    const resumed = await api.next();
    assert.equal(resumed.body.model, "two");
    assert.match(JSON.stringify(resumed.body.messages.at(-1)), /And figs/);
    resumed.finish("Two figs.");
    await sees(log, "It gave its answer.");
  },
);

scenario("a resume keeps the failure, counts no idle time, and is paid for once", async (world) => {
  const api = await provider(world);
  const failing = world.run("--model", "wire/one", "Count");
  (await api.next()).refuse("No such orchard");
  const { runId, createdAt, endedAt } = await failing;
  const page = await world.open();
  const log = page.getByRole("log");
  await find(page, "treeitem", /Count/).click();
  await sees(page, runId);
  await sees(page.locator(".facts"), "shop");

  await world.brood("set-model", "last", "wire/two");
  await sees(page.locator(".facts"), "wire/two");
  await press(page, "Change model");
  await find(page, "combobox", "Thinking").selectOption("low");
  await press(page, "Use from the next turn");
  await sees(page.locator(".facts"), "wire/two · Low");

  await find(page, "button", "Resume").click();
  (await api.next()).finish("Nine.");
  await sees(log, "It gave its answer.");
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.reload();
  await sees(log, "Nine.");
  const failure = log.locator(".ending", { hasText: "Failed" });
  assert.match(await failure.innerText(), /HTTP 404 No such orchard\nDetails$/);
  assert.equal(api.requests.length, 2);

  await press(page, "Timeline");
  const bars = page.locator(".bar");
  await bars.nth(1).waitFor();
  const [before, after] = await Promise.all([0, 1].map((it) => bars.nth(it).boundingBox()));
  assert(before && after && after.x <= before.x + before.width + 1);
  const [run] = JSON.parse(await world.brood("runs", "--json")).runs;
  assert.deepEqual(
    [run.earlierAttempts[0].startedAt, run.earlierAttempts[0].endedAt],
    [createdAt, endedAt],
  );
});

scenario("a resume keeps its notices, and its timeline leaves out other runs", async (world) => {
  world.role("writer", "skills: [gone]");
  world.script({ "": [{ text: "First." }, { text: "Second." }, { text: "Third." }] });
  const page = await world.open();
  const log = page.getByRole("log");
  await startRun(page, "Write", "writer");
  await sees(log, "It gave its answer.");
  await startRun(page, "Unrelated");
  await find(page, "treeitem", /^Unrelated.*Completed/).waitFor();

  world.role("writer");
  await find(page, "treeitem", /^Write/).click();
  await find(page, "button", "Resume").dblclick();
  await sees(log, "Second.");
  await find(page, "treeitem", /^Write.*Completed/).waitFor();
  assert.match(await log.innerText(), /`gone` is not selected.*First\..*Second\./s);
  await press(page, "Timeline");
  const rows = find(page, "tree", "Timeline").getByRole("treeitem");
  await rows.locator(".bar").nth(1).waitFor();
  assert.equal(await rows.count(), 1);
  const { runs } = JSON.parse(await world.brood("runs", "--role", "writer", "--json"));
  assert.equal(runs[0].earlierAttempts.length, 1);
});
