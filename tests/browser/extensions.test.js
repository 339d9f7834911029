import assert from "node:assert/strict";
import { assertAccessible, find, press, sees, startRun } from "./page.js";
import { calls, scenario } from "./world.js";

const EXTENSION = `export default (brood) => {
  brood.on("start", ({ tools }) => tools.find({ pattern: "*" }));
  brood.registerTool({
    name: "poll",
    description: "Asks.",
    parameters: { type: "object" },
    async run(_, { ask, tools }) {
      await tools.ls({ path: "." });
      return JSON.stringify([await ask("Which?", ["Red", "Blue"]), await ask("Why?"), await ask("Sure?")]);
    },
  });
};`;

scenario(
  "an extension's questions are answered on their cards, and its own calls are shown",
  async (world) => {
    world.write("brood/extensions/poll.js", EXTENSION);
    world.role("pollster", "extensions: [poll]");
    world.script({ "": [calls(["poll", {}]), { text: "Heard {{results}}" }] });
    const page = await world.open();
    await startRun(page, "Ask me", "pollster");
    const card = (/** @type {string} */ hasText) =>
      find(page, "article", "ext:poll asks").filter({ hasText });
    await find(page, "treeitem", /waiting for.*an answer/).waitFor();
    await press(card("Which?"), "Blue");
    await find(card("Why?"), "textbox", "Your answer").fill("It is calm");
    await assertAccessible(page);
    await press(card("Why?"), "Answer");
    await press(card("Sure?"), "Decline");
    await sees(page, "Not answered: Sure?");
    await find(page, "button", /^find \* succeeded/).waitFor();
    await sees(page, 'Heard ["Blue","It is calm",null]');
    assert.equal(
      await find(page.locator("[data-nested]"), "button", /^ls \. succeeded/).count(),
      1,
    );
  },
);
