// The TypeScript SDK as a client of `brood mcp serve`, in the world that test_clients.py sets up.

import assert from "node:assert/strict";
import { copyFile } from "node:fs/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";

const [command = "", home = ""] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
const asked: string[] = [];
client.setRequestHandler(mcp.ElicitRequestSchema, ({ params }) => {
  asked.push(params.message);
  return { action: "accept", content: { decision: "allow-once" } };
});
const args = ["mcp", "serve", "--max-depth", "2"];
await client.connect(new StdioClientTransport({ command, args, env: { BROOD_HOME: home } }));

const delegation = (prompt: string) => ({ name: "agent", arguments: { description: "A task", prompt } });
const tools = async () => JSON.stringify(await client.listTools());

assert.match(await tools(), /agent_result.*agent_steer.*agent_stop/);
assert.match(JSON.stringify(await client.callTool(delegation("ask"))), /plums/);
assert.match(asked.join(), /command: echo plums/);

const stop = new AbortController();
let below = "";
const onprogress = ({ message = "" }: mcp.Progress) => {
  below = /^ +\S+ (run_\w+)/.exec(message)?.[1] ?? below;
  if (below) stop.abort();
};
await assert.rejects(client.callTool(delegation("top"), undefined, { signal: stop.signal, onprogress }));
assert.ok(below);

const changed = new Promise((resolve) => {
  client.setNotificationHandler(mcp.ToolListChangedNotificationSchema, resolve);
});
await copyFile(`${home}/roles/user.md`, `${home}/roles/scout.md`);
await changed;
assert.match(await tools(), /scout/);
await client.close();
