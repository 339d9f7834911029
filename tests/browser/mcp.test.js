import assert from "node:assert/strict";
import path from "node:path";
import { find, openRole, press, save, sees, startRun } from "./page.js";
import { calls, scenario } from "./world.js";

const SERVER = path.join(import.meta.dirname, "../e2e/mcp/server.py");

scenario(
  "MCP and Code mode are separate switches, and the MCP picker only chooses",
  async (world) => {
    const server = { command: "touch", args: [`${world.root}/started`], env: { TOKEN: "hunter2" } };
    world.write(
      "brood/mcp.json",
      JSON.stringify({ docs: server, tickets: { ...server, disabled: true } }),
    );
    world.role("writer", "mcp_servers: [{scope: project, name: gone, tools: [one]}]");
    const page = await world.open();
    await openRole(page, "writer");
    const [mcp, code, servers] = [
      find(page, "switch", "MCP"),
      find(page, "switch", "Code mode"),
      find(page, "group", "MCP servers"),
    ];
    assert.deepEqual([await mcp.isChecked(), await code.isChecked()], [false, false]);
    await mcp.check();
    await press(servers, "Choose");
    await find(servers, "checkbox", "docs Global").check();
    await find(servers, "checkbox", /^tickets Global Disabled/).waitFor();
    assert(await find(servers, "checkbox", "gone Project Unknown").isChecked());
    assert.deepEqual(await servers.getByRole("button").allTextContents(), ["Choose", "Close"]);
    await save(page);
    assert.doesNotMatch(world.read("brood/roles/writer.md") ?? "", /code_mode/);

    await mcp.uncheck();
    await code.check();
    await save(page);
    const [role] = JSON.parse(await world.brood("roles", "list", "--json")).roles.slice(-1);
    assert.deepEqual([role.loadMcp, role.codeMode], [false, true]);
    assert.deepEqual(
      role.mcpServers.map((/** @type {{ name: string, tools: unknown }} */ it) => [
        it.name,
        it.tools ?? null,
      ]),
      [
        ["gone", ["one"]],
        ["docs", null],
      ],
    );
    assert.doesNotMatch(await page.content(), /hunter2/);
    assert.equal(world.read("started"), null);
  },
);

scenario("the broker's decisions are in the transcript", async (world) => {
  world.write(
    "brood/mcp.json",
    JSON.stringify({ docs: { command: "python3", args: [SERVER, `${world.root}/log`] } }),
  );
  world.config('[approvals]\nmcp__docs__write = "ask"');
  world.role("reader", "load_mcp: true\nmcp_servers: [{scope: global, name: docs}]");
  world.script({
    "": [calls(["mcp__docs__echo", {}]), calls(["mcp__docs__write", {}]), { text: "Done." }],
  });
  const page = await world.open();
  await startRun(page, "Read the docs", "reader");
  await press(page, "Deny");
  await sees(page.getByRole("log"), "The broker allowed global:docs/echo");
  await sees(page.getByRole("log"), "The broker denied global:docs/write");
  await find(page, "button", /^mcp__docs__write.*failed/).waitFor();
});

scenario("a server's form is filled in on its cards", async (world) => {
  const args = [SERVER, `${world.root}/log`, "asks"];
  world.write("brood/mcp.json", JSON.stringify({ docs: { command: "python3", args } }));
  world.role("reader", "load_mcp: true\nmcp_servers: [{scope: global, name: docs}]");
  const properties = { seats: { type: "integer" }, window: { type: "boolean" } };
  const form = { message: "<b>Book</b> it?", requestedSchema: { type: "object", properties } };
  world.script({ "": [calls(["mcp__docs__ask", form]), { text: "Heard {{results}}" }] });
  const page = await world.open();
  await startRun(page, "Book it", "reader");
  const card = (/** @type {string} */ hasText) =>
    find(page, "article", "mcp__docs asks").filter({ hasText });
  await find(card("<b>Book</b> it? 1/2 seats"), "textbox", "Your answer").fill("2");
  await press(card("1/2 seats"), "Answer");
  await press(card("2/2 window"), "yes");
  await sees(page, 'Heard {"action": "accept", "content": {"seats": 2, "window": true}}');
});
