import assert from "node:assert/strict";
import { drawn, find, press, sees } from "./page.js";
import { calls, delegate, scenario } from "./world.js";

/** @param {import("playwright-core").Locator} card */
const levels = (card) => find(card, "combobox", "Thinking").getByRole("option").allTextContents();

scenario("a delegation's card picks the model and thinking of that run", async (world) => {
  world.config('[limits]\nmax_depth = 2\n[approvals]\nagent = "ask"');
  world.script({
    Lead: [
      calls(delegate("First look", "explore")),
      calls(delegate("Second look", "explore")),
      { text: "Done." },
    ],
    "": [{ text: "Seen." }],
  });
  const page = await world.open();
  const result = world.run("Lead the work");
  const card = find(page, "article", "Delegate to explore?");
  await card.waitFor();
  assert.deepEqual(await find(card, "list", "Ancestry").getByRole("link").allTextContents(), [
    "Lead the work",
    "First look",
  ]);
  await sees(find(card, "group", "Arguments"), "First look");
  assert.deepEqual(await levels(card), ["Inherit", "Off", "Low"]);

  // The request was made before this pin, so only a refresh can show it.
  await world.brood("models", "pin", "test/plain");
  await press(card, "Model: Default (test/small)");
  await find(find(card, "group", "Pinned"), "button", "test/plain").waitFor();
  await press(card, "Pin test/small");
  await press(find(card, "group", "Pinned"), "Pin test/plain");
  await find(card, "button", "Pin test/plain")
    .and(card.locator("[aria-pressed=false]"))
    .nth(1)
    .waitFor();
  await find(card, "searchbox", "Search models").fill("LAR");
  await drawn(page);
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  await find(card, "button", "Model: test/large").and(page.locator(":focus")).waitFor();
  assert.deepEqual(await levels(card), ["Inherit", "Low", "High", "Max"]);
  await find(card, "combobox", "Thinking").selectOption("max");
  await press(card, "Allow once");

  await sees(card, "Second look");
  await press(card, "Model: Default (test/small)");
  await find(card, "group", "Recent").waitFor();
  assert.deepEqual(await card.locator(".section, .option").allTextContents(), [
    ...["Default (test/small)", "Pinned", "test/small", "Recent", "test/large"],
    ...["All models", "test/large", "test/plain", "test/small"],
  ]);
  await find(card, "searchbox", "Search models").fill("test/absent");
  await press(card, "Use “test/absent”");
  await press(card, "Allow once");
  await sees(card.getByRole("alert"), "absent");
  await press(card, "Deny");

  assert.equal((await result).status, "completed");
  const [second, first] = JSON.parse(await world.brood("runs", "--json")).runs;
  assert.deepEqual(
    [first.model, first.thinking, first.modelSource],
    ["test/large", "max", "override"],
  );
  assert.equal(second.stopReason, "denied");
});

scenario(
  "a tool's card has no picker, and each answer reaches as far as it says",
  async (world) => {
    world.config('[approvals]\nls = "ask"\nwrite = "ask"\nfind = "ask"');
    const [ls, search] = [calls(["ls", { path: "." }]), calls(["find", { pattern: "*" }])];
    world.script({
      "": [
        ls,
        ls,
        search,
        calls(["write", { path: "new.txt", content: "Hello" }]),
        { text: "Done." },
      ],
    });
    const page = await world.open();
    const card = (/** @type {string} */ tool) =>
      find(page, "article", `Let general-purpose use ${tool}?`);

    const first = world.run("Once");
    await card("ls").waitFor();
    assert.equal(await page.title(), "(1) brood");
    assert.deepEqual(await card("ls").getByRole("button").allTextContents(), [
      "Allow once",
      "Allow for session",
      "Always allow",
      "Deny",
    ]);
    await press(card("ls"), "Allow for session");
    await press(card("find"), "Always allow");
    await press(card("write"), "Deny");
    await first;
    assert.equal(world.read("shop/new.txt"), null);

    const second = world.run("Again");
    await press(card("ls"), "Allow for session");
    await press(card("write"), "Allow once");
    await second;
    assert.equal(world.read("shop/new.txt"), "Hello");
  },
);

scenario("a click that comes as a card moves into place answers nothing", async (world) => {
  world.config('[approvals]\nls = "ask"');
  world.script({
    "": [calls(["ls", { path: "." }], ["ls", { path: "." }]), { text: "{{results}}" }],
  });
  world.write("shop/listed", "");
  const page = await world.open();
  const result = world.run("Twice");
  const cards = page.getByRole("article");
  await cards.nth(1).waitFor();
  await page.evaluate(() => {
    const [first, second] = document.querySelectorAll("article");
    const click = () => first?.isConnected || second?.querySelector("button")?.click();
    new MutationObserver(click).observe(first?.parentNode ?? document, { childList: true });
  });
  await press(cards.first(), "Deny");
  await cards.nth(1).waitFor({ state: "detached" });
  await press(cards, "Deny");
  assert.doesNotMatch((await result).text, /listed/);
});

scenario("a click that comes as a card's picker closes answers nothing", async (world) => {
  world.config('[limits]\nmax_depth = 2\n[approvals]\nagent = "ask"');
  world.script({ Lead: [calls(delegate("Look")), { text: "Done." }], "": [{ text: "Seen." }] });
  const page = await world.open();
  const result = world.run("Lead the work");
  await press(page, "Model: Default (test/small)");
  await find(page, "button", "Always allow").click({ trial: true });
  await page.evaluate(() => {
    const picker = document.querySelector(".picker");
    const allow = /** @type {HTMLElement} */ (document.querySelector(".decisions button"));
    const click = () => picker?.isConnected || allow.click();
    new MutationObserver(click).observe(picker?.parentNode ?? document, { childList: true });
  });
  await press(page, "test/large");
  await press(page, "Deny");
  await result;
  assert.equal(JSON.parse(await world.brood("runs", "--json")).runs[0].stopReason, "denied");
});

scenario("a card says what is out of sight, and how far a grant reaches", async (world) => {
  world.config('[approvals]\nwrite = "ask"');
  const content = `Hello${"\n".repeat(60)}Hidden`;
  world.script({ "": [calls(["write", { content, path: "new.txt" }]), { text: "Done." }] });
  const page = await world.open();
  const result = world.run("Write");
  const card = page.getByRole("article");
  await sees(card, "Scroll the arguments");
  await sees(card, /every call of write in the project at \/.*\/shop/);
  await sees(card.locator("figcaption"), /new\.txtwhole file\+61/);
  await press(card, "Deny");
  await result;
});

scenario("a denial has a reason, and a grant names its project and is revoked", async (world) => {
  world.config('[approvals]\nls = "ask"\nfind = "ask"');
  world.script({
    "": [calls(["ls", {}]), calls(["find", { pattern: "*" }]), { text: "{{results}}" }],
  });
  world.write("shop/src/a.js", "");
  world.commit();
  world.cwd = "shop/src";
  const page = await world.open();
  const result = world.run("Look");
  await sees(page.getByRole("article"), /in the project at \S*\/shop, /);
  await press(page, "Always allow");
  const card = find(page, "article", /use find/);
  await card.getByRole("textbox").fill("Too broad");
  await press(card, "Deny");
  assert.match((await result).text, /denied it: Too broad/);

  await find(page, "link", "Grants").click();
  await press(find(page, "group", "ls"), "Revoke");
  await sees(page, "There are no grants.");
});

scenario(
  "a card keeps its pick through another's grant, and follows its run's model",
  async (world) => {
    world.config('[limits]\nmax_depth = 2\n[approvals]\nagent = "ask"');
    world.script({
      Lead: [calls(delegate("Part A"), delegate("Part B")), { text: "Done." }],
      "": [{ text: "Seen." }],
    });
    const page = await world.open();
    const result = world.run("Lead the work");
    const card = (/** @type {string} */ hasText) => page.getByRole("article").filter({ hasText });
    await find(card("Part A"), "link", "Part A").click();
    await press(page, "Change model");
    await press(page.getByRole("main"), "Model: Default (test/small)");
    await press(page, "test/plain");
    await press(page, "Use from the next turn");
    await find(card("Part A"), "button", "Model: Default (test/plain)").waitFor();

    await press(card("Part B"), "Model: Default (test/small)");
    await find(card("Part B"), "button", "test/large").click();
    await press(card("Part A"), "Allow for session");
    await find(page, "treeitem", /Part A.*Completed.*plain/).waitFor();
    await press(card("Part B"), "Allow once");
    await result;
    await find(page, "treeitem", /Part B.*Completed.*large/).waitFor();
  },
);

scenario("each of 25 requests can be reached, and a late denial says so", async (world) => {
  world.config('[approvals]\nls = "ask"');
  const many = Array.from({ length: 25 }, () => /** @type {[string, object]} */ (["ls", {}]));
  world.script({ "": [calls(...many), { text: "Done." }] });
  const page = await world.open();
  world.start("run", "Look");
  const [cards, queue] = [page.getByRole("article"), page.getByRole("complementary")];
  await press(queue, "Show more (5 left)");
  await press(cards.nth(22), "Deny");
  await cards.nth(24).waitFor({ state: "detached" });
  assert((await queue.evaluate((it) => it.scrollTop)) > 1000);

  // While this request is held, the page learns nothing new.
  await new Promise((held) => void page.route("**/api/supervisors", held));
  await world.brood("approve", String(await cards.last().getAttribute("aria-labelledby")));
  await press(cards.last(), "Deny");
  await sees(page.getByRole("alert"), "came too late");
});

scenario("a delegation's card says which runner or cluster would do the work", async (world) => {
  world.config(`[limits]\nmax_depth = 2\n[approvals]\nagent = "ask"
    [runners.mine]\ncommand = ["true"]\n[clusters.farm]\ncontext = "farm"\nimage = "none"`);
  world.role("outsider", "runner: mine");
  world.role("builder", "cluster: farm");
  world.script({ Lead: [calls(delegate("Ask", "outsider"), delegate("Build", "builder"))] });
  world.write("shop/a.js", "");
  world.commit();
  const page = await world.open();
  world.start("run", "Lead");
  await sees(find(page, "article", /outsider/), "On mine");
  await sees(find(page, "article", /builder/), "In farm");
  const listed = await world.brood("approve");
  assert.match(listed, /outsider \S+ \(mine\) needs approval/);
  assert.match(listed, /builder \S+ \(in cluster farm\) needs approval/);
});
