import assert from "node:assert/strict";
import fs from "node:fs";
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
    await page.getByText("Saved", { exact: true }).waitFor();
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
    await press(page, "Reload it and keep my changes");
    await page.getByRole("alert").waitFor({ state: "detached" });
    await drawn(page);
    await save(page);
    assert.match(world.read("brood/roles/writer.md") ?? "", /max_turns: 3\n---\n+Mine\./);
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

scenario(
  "a global role with the name of the project's is the one that is edited",
  async (world) => {
    world.role("local", "", "shop/.brood/roles");
    const page = await world.open();
    await find(page, "link", "Review them").click();
    await press(page, "Trust all of these");
    await sees(page.locator("pre"), "- local:");
    await find(page, "link", "New role").click();
    await find(page, "textbox", "Name").fill("local");
    await find(page, "textbox", "Description").fill("Mine.");
    await find(page, "textbox", "Runner").fill("codex");
    await press(page, "Save");
    await find(page, "link", /^local Global Shadowed On codex/).waitFor();
    await press(page, "Delete");
    await press(page, "Save");
    await find(page, "link", /^local Global/).waitFor({ state: "detached" });
    assert.equal(world.read("brood/roles/local.md"), null);
    assert(world.read("shop/.brood/roles/local.md"));
  },
);

scenario("a copy is not saved from an original that has changed, or is gone", async (world) => {
  world.role("writer", "tools: read");
  const page = await world.open();
  await openRole(page, "writer");
  await find(page, "textbox", "Prompt").fill("Mine.");
  await press(page, "Copy");
  await find(page, "textbox", "Name").waitFor();
  world.role("writer", "tools: read, bash");
  await press(page, "Save");
  await press(page, "Reload it and keep my changes");
  await find(page, "checkbox", "bash").and(page.locator(":checked")).waitFor();
  assert.equal(world.read("brood/roles/writer-copy.md"), null);

  await openRole(page, "writer");
  fs.rmSync(`${world.root}/brood/roles/writer.md`);
  await press(page, "Save");
  await find(page, "button", "Keep my draft as a new role").waitFor();
  await press(page, "Discard");
  await find(page, "link", /^writer/).waitFor({ state: "detached" });
});

scenario("a change that takes no effect is not just called saved", async (world) => {
  world.write("brood/mcp.json", '{"docs": {"command": "true"}}');
  world.role("writer", "tools: read\ndisallowed_tools: bash");
  world.role("helper", "name: helper\ntools: Read, mcp__docs__find", "home/.claude/agents");
  const page = await world.open();
  const saves = async (/** @type {string} */ note) => {
    await press(page, "Save");
    await sees(page, "Saved, but not all of it takes effect.");
    await sees(page.getByRole("alert"), note);
  };
  await openRole(page, "writer");
  await find(page, "checkbox", "bash").check();
  await saves("It does not get bash");
  await find(page, "textbox", "Other tools").fill("raed");
  await saves("no counterpart to raed");
  await press(page, "Model: Default");
  await find(page, "searchbox", "Search models").fill("test/lagre");
  await page.keyboard.press("Enter");
  await saves("lagre");
  await press(find(page, "group", "MCP servers"), "Choose");
  await find(page, "checkbox", /^docs/).check();
  await press(page, "Switch MCP on");
  assert(await find(page, "switch", "MCP").isChecked());

  await openRole(page, "helper");
  await press(find(page, "group", "MCP servers"), "Choose");
  await find(page, "checkbox", /^docs/).uncheck();
  await save(page);
  assert.deepEqual(
    JSON.parse(await world.brood("roles", "show", "helper", "--json")).mcpServers,
    [],
  );
});

scenario(
  "a config with a typo is not offered for trust, and refusals are translated",
  async (world) => {
    world.write("shop/.brood/config.toml", "[limits]\nmax_dept = 2");
    const page = await world.open({ locale: "zh-CN" });
    await page.locator(".notice a").click();
    await sees(page, "配置有误");
    await find(page, "button", "重新检查").waitFor();
    await page.locator("a[href='#new-role']").click();
    await page.locator("#name").fill("no spaces");
    await press(page, "保存");
    await sees(await notesOf(page.locator("#name")), "名称只能包含");
  },
);

scenario("a change that `permission` or a wait for trust undoes says so", async (world) => {
  world.role("careful", "tools: read\npermission:\n  bash: deny");
  world.role("local", "", "shop/.brood/roles");
  const page = await world.open();
  await openRole(page, "careful");
  await find(page, "checkbox", "bash").check();
  await press(page, "Save");
  await sees(page.getByRole("alert"), "It does not get bash");

  await openRole(page, "local");
  await find(page, "textbox", "Prompt").fill("Mine.");
  await press(page, "Save");
  await sees(page, "Saved, but not all of it takes effect.");

  world.write("shop/.brood/config.toml", '[roles.local]\nmodel = "test/large"');
  await world.brood("trust", "--yes");
  world.write("shop/.brood/config.toml", '[roles.local]\nmodel = "test/plain"');
  await page.reload();
  await press(page, /^Model: /);
  await press(page, "test/small");
  await press(page, "Save");
  await sees(page, "Saved, but not all of it takes effect.");
});

scenario("a picker's rows stay put as they are ticked", async (world) => {
  for (const name of ["rust", "sql"])
    world.write(`brood/skills/${name}/SKILL.md`, `---\nname: ${name}\ndescription: A.\n---\n`);
  world.role("writer", "skills: [gone]");
  const page = await world.open();
  await openRole(page, "writer");
  await press(find(page, "group", "Skills"), "Choose");
  await find(page, "checkbox", /^sql/).waitFor();
  const rows = () => page.locator(".picker .options .title").allTextContents();
  const before = await rows();
  for (const name of [/^sql/, /^gone/]) {
    await find(page, "checkbox", name).click();
    await drawn(page);
    assert.deepEqual(await rows(), before);
    await find(page, "checkbox", name).and(page.locator(":focus")).waitFor();
  }
});
