import assert from "node:assert/strict";
import { find, openRole, press, save, sees } from "./page.js";
import { scenario } from "./world.js";

/** @type {(name: string, body?: string) => string} */
const skill = (name, body = "") => `---\nname: ${name}\ndescription: Knows ${name}.\n---\n${body}`;

scenario(
  "the three-state box selects the enabled catalog, and odd entries stay saved",
  async (world) => {
    for (const name of ["rust", "sql", "twin"])
      world.write(`brood/skills/${name}/SKILL.md`, skill(name));
    world.write("shop/.brood/skills/twin/SKILL.md", skill("twin", "Another text."));
    world.write("brood/skills/broken/SKILL.md", "---\n: [\n---\n");
    await world.brood("trust", "--yes");
    world.write("brood/extensions/lint.js", "");
    world.write("shop/.brood/extensions/fresh.js", "");
    world.role("writer", "skills: [rust, gone, twin, broken]\nextensions: [fresh]");
    const page = await world.open();
    await openRole(page, "writer");
    const [skills, extensions] = [find(page, "group", "Skills"), find(page, "group", "Extensions")];
    await sees(skills, "rust, gone, twin and 1 more");

    await press(extensions, "Choose");
    assert(await find(extensions, "checkbox", /^fresh Project Blocked/).isChecked());
    await press(skills, "Choose");
    for (const name of [/^gone Unknown/, /^twin Ambiguous/, /^broken Global Invalid/]) {
      assert(await find(skills, "checkbox", name).isChecked());
    }
    assert.equal(await page.locator(".picker").count(), 1);
    const all = find(skills, "checkbox", "All enabled");
    assert(await all.evaluate((box) => box.matches(":indeterminate")));
    await find(skills, "searchbox", "Search skills").fill("sql");
    await page.keyboard.press("Enter");
    assert(await find(skills, "checkbox", /^sql/).isChecked());
    await page.keyboard.press("Enter");
    await page.keyboard.press("Escape");
    await find(skills, "button", "Choose").and(page.locator(":focus")).waitFor();
    assert.equal(await page.getByText("Unsaved changes").count(), 0);

    await press(skills, "Choose");
    await find(skills, "searchbox", "Search skills").fill("sql");
    await all.click();
    await save(page);
    const entries = () =>
      /skills: \[(.*)\]/
        .exec(world.read("brood/roles/writer.md") ?? "")?.[1]
        ?.replaceAll('"', "")
        .split(", ")
        .sort();
    assert.deepEqual(entries(), [
      "broken",
      "global:twin",
      "gone",
      "project:twin",
      "rust",
      "sql",
      "twin",
    ]);
    await press(skills, "Choose");
    await all.uncheck();
    await save(page);
    assert.deepEqual(entries(), ["broken", "gone", "twin"]);
    assert.match(world.read("brood/roles/writer.md") ?? "", /extensions: \[fresh\]/);
  },
);

scenario("a picker that could not load is retried, and `true` stays as it is", async (world) => {
  world.write("brood/skills/rust/SKILL.md", skill("rust"));
  world.role("writer", "skills: true");
  const page = await world.open();
  let dropsLists = true;
  await page.routeWebSocket(/connect/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((line) =>
      dropsLists && line.includes("skill/list") ? socket.close() : server.send(line),
    );
  });
  await page.reload();
  await openRole(page, "writer");
  const skills = find(page, "group", "Skills");
  await press(skills, "Choose");
  await sees(skills, "The supervisor cannot be reached.");
  dropsLists = false;
  await press(skills, "Retry");
  assert(await find(skills, "checkbox", /^rust/).isChecked());
  await press(skills, "Close");
  await sees(skills, "All, with any that are added later");
  assert.equal(await page.getByText("Unsaved changes").count(), 0);
});
