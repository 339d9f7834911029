// A loopback server that speaks OpenAI's chat API, and whose replies a test writes.

import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { PATIENCE_MS } from "./world.js";

/** @import { AddressInfo } from "node:net" */
/** @import { World } from "./world.js" */
/**
 * @typedef {object} Request
 * @property {{ model: string, reasoning_effort?: string, messages: { role: string, content: unknown }[] }} body
 * @property {(text: string) => void} say
 * @property {(text: string) => void} finish
 * @property {(message: string) => void} refuse
 */

/**
 * Adds the provider `wire`, and `slow`, which never lists its models.
 * @param {World} world
 */
export async function provider(world) {
  /** @type {Request[]} */
  const requests = [];
  const server = http.createServer(async (request, response) => {
    if (request.url?.startsWith("/slow")) return;
    if (request.method === "GET")
      return void response.end(JSON.stringify({ data: [{ id: "one" }, { id: "two" }] }));
    /** @type {(content: string, reason: string | null) => void} */
    const send = (content, reason) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      const choices = [{ index: 0, delta: { content }, finish_reason: reason }];
      response.write(`data: ${JSON.stringify({ choices })}\n\n`);
    };
    requests.push({
      body: /** @type {Request["body"]} */ (await json(request)),
      say: (text) => send(text, null),
      finish: (text) => {
        send(text, "stop");
        response.end("data: [DONE]\n\n");
      },
      refuse: (message) => response.writeHead(404).end(JSON.stringify({ error: { message } })),
    });
    server.emit("asked");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.closers.push(() => server.close().closeAllConnections());
  const { port } = /** @type {AddressInfo} */ (server.address());
  const table = (/** @type {string} */ name) =>
    `[providers.${name}]\napi = "openai-chat"\nbase_url = "http://127.0.0.1:${port}/${name}"\n`;
  world.config(`${table("wire")}${table("slow")}[models."wire/one"]\nthinking = ["low", "high"]`);
  let taken = 0;
  return {
    requests,
    async next() {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      while (requests.length === taken) await once(server, "asked", { signal });
      return /** @type {Request} */ (requests[taken++]);
    },
  };
}
