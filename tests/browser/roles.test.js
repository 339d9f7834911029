import assert from "node:assert/strict";
import { drawn, find, openRole, press, save, sees } from "./page.js";
import { scenario } from "./world.js";

/** @param {import("playwright-core").Locator} control */
const notesOf = async (control) =>
  control.page().locator(`#${await control.getAttribute("aria-describedby")}`);

scenario(
  "a role is added, with errors at their fields, and is then copied, disabled and deleted",
  async (world) => {
    const page = await world.open();
    await find(page, "link", "Roles").click();
    await find(page, "link", "New role").click();
    const [name, description] = [
      find(page, "textbox", "Name"),
      find(page, "textbox", "Description"),
    ];
    await name.fill("no spaces");
    await press(page, "Save");
    await sees(await notesOf(name), "cannot name a role");
    await name.fill("reviewer");
    await press(page, "Save");
    await (await notesOf(description)).getByRole("alert").waitFor();
    await description.fill("Reviews a change.");
    await find(page, "textbox", "Prompt").fill("Find bugs.");
    await press(page, "Model: Default");
    await press(page, "test/large");
    await find(page, "combobox", "Thinking").selectOption("high");
    await find(page, "switch", "All built-in tools").uncheck();
    for (const tool of ["write", "edit", "bash"]) await find(page, "checkbox", tool).uncheck();
    await find(page, "textbox", "Other tools").pressSequentially("host:a, host:b");
    await find(page, "switch", "Read-only").check();
    await find(page, "combobox", "Network").selectOption("Off");
    await find(page, "combobox", "Depth").selectOption("2");
    assert.equal(world.read("brood/roles/reviewer.md"), null);
    await press(page, "Save");
    await find(page, "heading", "reviewer").waitFor();
    assert.equal(await page.getByText("Unsaved changes").count(), 0);
    const file = world.read("brood/roles/reviewer.md") ?? "";
    for (const line of [
      /model: test\/large/,
      /thinking: high/,
      /read.*grep.*find.*ls.*host:a.*host:b/,
      /read_only: true/,
      /network: false/,
      /max_depth: 2/,
      /Find bugs\./,
    ]) {
      assert.match(file, line);
    }
    assert.doesNotMatch(file, /bash|code_mode|mcp/);

    await press(page, "Copy");
    await find(page, "combobox", "Save in").selectOption("Project");
    await press(page, "Save");
    await find(page, "heading", "reviewer-copy").waitFor();
    assert.equal(world.read("shop/.brood/roles/reviewer-copy.md"), file);
    for (const isEnabled of [false, true]) {
      await find(page, "switch", "Enabled").setChecked(isEnabled);
      await save(page);
      assert.equal((await world.brood("roles", "preview")).includes("reviewer-copy"), isEnabled);
    }
    await press(page, "Delete");
    await sees(page, "Saving deletes this role.");
    assert(world.read("shop/.brood/roles/reviewer-copy.md"));
    await press(page, "Save");
    await find(page, "link", /^reviewer-copy/).waitFor({ state: "detached" });
    assert.equal(world.read("shop/.brood/roles/reviewer-copy.md"), null);
    assert.equal(
      await page.locator("pre").textContent(),
      (await world.brood("roles", "preview")).trimEnd(),
    );
  },
);

scenario(
  "a built-in role changes only through its overlay, and the global depth is set here",
  async (world) => {
    const page = await world.open();
    await openRole(page, "explore");
    assert.equal(await find(page, "textbox", "Prompt").isEditable(), false);
    assert.equal(await find(page, "button", "Delete").count(), 0);
    const readOnly = find(page, "switch", "Read-only");
    await readOnly.uncheck();
    await press(page, "Save");
    await sees(await notesOf(readOnly), "an overlay cannot make a read-only role writable");
    await readOnly.check();
    await press(page, "Model: Default");
    await press(page, "test/large");
    await save(page);
    assert.match(
      world.read("brood/config.toml") ?? "",
      /\[roles\.explore\]\nmodel = "test\/large"/,
    );
    await press(page, "Remove overlay");
    await save(page);
    await find(page, "button", "Model: Default").waitFor();

    await find(page, "link", /^Catalog and depth/).click();
    await find(page, "combobox", "Global depth").selectOption("3");
    await press(page, "Save");
    await sees(page, "In force here: 3.");
    assert.match(world.read("brood/config.toml") ?? "", /max_depth = 3/);
  },
);

scenario(
  "the parent's override is disabled with no model, says why, and keeps its value",
  async (world) => {
    world.role("writer", "model: test/large\nallow_parent_model_override: true");
    const page = await world.open();
    await openRole(page, "writer");
    const override = find(page, "switch", "Allow parent model override");
    assert.equal(await override.isEnabled(), true);
    await press(page, "Model: test/large");
    await press(page, "Default");
    await sees(await notesOf(override), "Pick a model first.");
    await save(page);
    assert.deepEqual([await override.isEnabled(), await override.isChecked()], [false, true]);
    assert.match(
      world.read("brood/roles/writer.md") ?? "",
      /writer\.\nallow_parent_model_override: true/,
    );
  },
);

scenario(
  "a draft outlasts a look elsewhere, and does not overwrite another's edit",
  async (world) => {
    world.role("writer");
    const page = await world.open();
    await openRole(page, "writer");
    const prompt = find(page, "textbox", "Prompt");
    await prompt.fill("Mine.");
    await openRole(page, "plan");
    world.role("writer", "max_turns: 3");
    await openRole(page, "writer");
    await press(page, "Save");
    await sees(page.getByRole("alert"), "changed");
    assert.equal(await prompt.inputValue(), "Mine.");
    assert.doesNotMatch(world.read("brood/roles/writer.md") ?? "", /Mine/);
    await press(page, "Discard");
    await page.getByText("Unsaved changes").waitFor({ state: "detached" });
    await prompt.fill("Ours.");
    await save(page);
    assert.match(world.read("brood/roles/writer.md") ?? "", /max_turns: 3\n---\n+Ours\./);
  },
);

scenario(
  "a change goes where it takes effect, and widens nothing in another tool's file",
  async (world) => {
    world.config('[roles.helper]\nmodel = "test/large"');
    world.role("helper", "name: helper\ntools: Read, Bash(git add:*, ls)", "home/.claude/agents");
    const page = await world.open();
    await openRole(page, "helper");
    await find(page, "checkbox", "grep").check();
    await press(page, "Model: test/large");
    await press(page, "test/plain");
    await save(page);
    assert.match(world.read("brood/config.toml") ?? "", /\[roles\.helper\]\nmodel = "test\/plain"/);
    assert.match(
      world.read("home/.claude/agents/helper.md") ?? "",
      /Read.*Bash\(git add:\*, ls\).*Grep/,
    );
    assert.equal(await find(page, "checkbox", "bash").isChecked(), false);
  },
);

scenario("a project's role is blocked until it is trusted", async (world) => {
  world.role("local", "", "shop/.brood/roles");
  const page = await world.open();
  await find(page, "link", "Review them").click();
  await find(page, "link", /^local Project Blocked/).waitFor();
  await press(page, "Trust all of these");
  await sees(page.locator("pre"), "- local: Works as local.");
  assert.match(await world.brood("roles", "preview"), /local/);
});

scenario("a model that cannot be bound is shown at its field", async (world) => {
  world.role("writer", "model: test/absent");
  const page = await world.open();
  await openRole(page, "writer");
  await (await notesOf(find(page, "button", "Model: test/absent"))).getByRole("alert").waitFor();
});

scenario("an edit of the tools keeps the entries that it is not about", async (world) => {
  world.role("writer", "tools: read bash host:open");
  const page = await world.open();
  await openRole(page, "writer");
  const tools = () => /tools:(.*)\n---/s.exec(world.read("brood/roles/writer.md") ?? "")?.[1];
  const others = find(page, "textbox", "Other tools");
  await find(page, "checkbox", "bash").uncheck();
  await others.press("End");
  for (const key of ", read(docs/*)") {
    await page.keyboard.type(key);
    await drawn(page);
  }
  await save(page);
  assert.match(tools() ?? "", /^\W*read\W+host:open\W+read\(docs\/\*\)\W*$/);
  await find(page, "switch", "All built-in tools").check();
  await sees(page, "Unsaved changes");
  await save(page);
  assert.match(tools() ?? "", /^\W*\*\W+host:open\W*$/);
  assert.equal(await others.inputValue(), "host:open");
});

scenario("a copy is denied what the role and its overlay each deny", async (world) => {
  world.config('[roles.writer]\ndisallowed_tools = ["write"]');
  world.role("writer", "disallowed_tools: bash");
  const page = await world.open();
  await openRole(page, "writer");
  await press(page, "Copy");
  await find(page, "textbox", "Name").waitFor();
  await press(page, "Save");
  await find(page, "heading", "writer-copy").waitFor();
  assert.match(world.read("brood/roles/writer-copy.md") ?? "", /disallowed_tools:\W+bash\W+write/);
});

scenario("a new model keeps the thinking that was written with the old one", async (world) => {
  world.role("helper", "model: test/small:low", "home/.pi/agent/agents");
  const page = await world.open();
  await openRole(page, "helper");
  await press(page, "Model: test/small");
  await press(page, "test/large");
  await save(page);
  assert.equal(await find(page, "combobox", "Thinking").inputValue(), "low");
});

scenario("two changes within one frame are both kept", async (world) => {
  world.role("reviewer");
  const page = await world.open();
  await openRole(page, "reviewer");
  await press(page, "Model: Default");
  const menu = await find(page, "combobox", "Thinking").elementHandle();
  await find(page, "button", "test/large").evaluate(async (option, thinking) => {
    /** @type {HTMLElement} */ (option).click();
    await Promise.resolve();
    Object.assign(thinking ?? {}, { value: "high" });
    thinking?.dispatchEvent(new Event("change"));
  }, menu);
  await save(page);
  assert.match(world.read("brood/roles/reviewer.md") ?? "", /model: test\/large\nthinking: high/);
});
