// The JavaScript side of a realm. It has no authority: it only turns messages into calls of an
// extension or a script, and what those ask for into messages.

/** @import { Brood, Context, Hooks, Tool } from "../../../examples/extensions/brood.js" */

/**
 * @typedef {(path: string, source: string) => [Promise<void>, { default?: unknown }]} Evaluate
 * @typedef {{ type: "script", source: string }
 *   | { type: "load", path: string, source: string }
 *   | { type: "tool", name: string, args: Record<string, unknown> }
 *   | { type: "hook", hook: keyof Hooks, position: number, event: unknown }} Job
 * @typedef {{ task: number, job: Job } | { id: number, text: string, isError: boolean }} Message
 */

const HOOKS = ["start", "discover", "toolCall", "toolResult"];
const SCRIPT_START = "(async function () {";

/** @type {string[]} */
const outbox = [];
/** @type {Map<number, (text: string, isError: boolean) => void>} */
const awaited = new Map();
/** @type {Map<string, Tool>} */
const registered = new Map();
/** @type {Record<string, ((...args: unknown[]) => unknown)[]>} */
const handlers = {};
let lastId = 0;
/** The user's code, by the name that a stack gives it. */
let file = { path: "<input>", label: "script", source: "" };

/**
 * @param {Message} message
 * @param {Evaluate} evaluate
 */
export function receive(message, evaluate) {
  // Whatever is here was left by code that was interrupted.
  outbox.length = 0;
  if ("job" in message) {
    const { task, job } = message;
    perform(job, context(task), evaluate)
      .then((value) => post({ done: { task, outcome: { Ok: value ?? null } } }))
      .catch((error) => post({ done: { task, outcome: { Err: explain(error) } } }));
  } else {
    awaited.get(message.id)?.(message.text, message.isError);
    awaited.delete(message.id);
  }
}

export function drain() {
  // A full heap can swallow its own error. This raises it again.
  if (outbox.length === 0) new ArrayBuffer(1 << 16);
  return outbox.splice(0);
}

/** @param {object} message */
function post(message) {
  // Slicing text can leave half a character, which UTF-8 cannot hold.
  outbox.push(JSON.stringify(message, (_, it) => (typeof it === "string" ? it.toWellFormed() : it)));
}

/**
 * @param {Job} job
 * @param {Context} ctx
 * @param {Evaluate} evaluate
 * @returns {Promise<unknown>}
 */
async function perform(job, ctx, evaluate) {
  switch (job.type) {
    case "script":
      Object.assign(globalThis, { tools: ctx.tools, searchTools: ctx.searchTools });
      return asText(await (0, eval)(`${SCRIPT_START}${job.source}\n})`)());
    case "load": {
      file = { path: job.path, label: job.path, source: job.source };
      const [evaluated, module] = evaluate(job.path, job.source);
      await evaluated;
      if (typeof module.default !== "function") {
        throw new TypeError("its default export must be a function, which is given the API");
      }
      return void (await module.default(brood));
    }
    case "tool":
      return asText(await registered.get(job.name)?.run(job.args, ctx));
    case "hook":
      // `condition && { block }` gives false where it has nothing to say.
      return (await handlers[job.hook]?.[job.position]?.(...(job.event ? [job.event, ctx] : [ctx]))) || null;
  }
}

/** @type {Brood} */
const brood = {
  registerTool(tool) {
    const { name, description, parameters = { type: "object", properties: {} } } = tool;
    if (typeof name !== "string" || typeof description !== "string" || typeof tool.run !== "function") {
      throw new TypeError("a tool needs a `name`, a `description` and a `run` function");
    }
    if (registered.has(name)) throw new TypeError(`\`${name}\` is registered already`);
    registered.set(name, /** @type {Tool} */ (tool));
    const spec = { name, description, schema: JSON.stringify(parameters) };
    post({ note: { tool: { spec, place: place(new Error()) } } });
  },
  on(hook, handler) {
    if (!HOOKS.includes(hook) || typeof handler !== "function") {
      throw new TypeError(`\`on\` takes one of ${HOOKS.join(", ")}, and a function`);
    }
    (handlers[hook] ??= []).push(/** @type {() => unknown} */ (handler));
    post({ note: { hook } });
  },
};

/**
 * @param {number} task
 * @returns {Context}
 */
function context(task) {
  /** @type {(name: string, request: object) => Promise<string>} */
  const send = (name, request) => {
    // Made now, while the stack still shows the caller.
    const error = new Error();
    const id = ++lastId;
    post({ request: { task, id, request } });
    return new Promise((resolve, reject) =>
      awaited.set(id, (text, isError) =>
        isError ? reject(Object.assign(error, { message: `${name}: ${text}` })) : resolve(text),
      ),
    );
  };
  /** @type {ProxyHandler<Context["tools"]>} */
  const byName = {
    // With these two, `tools` would pass for a promise, or be called by `JSON.stringify`.
    get: (_, tool) =>
      typeof tool === "string" && tool !== "then" && tool !== "toJSON"
        ? (args = {}) => send(tool, { call: { tool, args } })
        : undefined,
  };
  return {
    tools: new Proxy(/** @type {Context["tools"]} */ ({}), byName),
    searchTools: (query = "") => send("searchTools", { search: String(query) }).then(JSON.parse),
    ask: (text, choices = []) =>
      send("ask", { ask: { text: String(text), choices: choices.map(String) } }).catch(() => null),
  };
}

/** @param {unknown} value */
function asText(value) {
  /** @type {(key: string, it: unknown) => unknown} */
  const plain = (_, it) => {
    if (it instanceof Map) return Object.fromEntries(it);
    if (it instanceof Set) return [...it];
    return it instanceof Error || typeof it === "bigint" ? String(it) : it;
  };
  return typeof value === "string" ? value : JSON.stringify(value, plain);
}

/** @param {unknown} error */
function explain(error) {
  // The engine throws null when it has no room even for an error.
  if (error === null) return `${file.label}: out of memory`;
  return error instanceof Error ? `${place(error)}: ${error}` : `${file.label}: ${asText(error)}`;
}

/**
 * The innermost line of the user's code that led to an error.
 * @param {Error} error
 */
function place({ stack, message }) {
  // A failed import has no stack.
  const imported = /^could not load module '(?:.*\/)?(.*)'/.exec(message)?.[1];
  const imports = (/** @type {string} */ line) => /\b(import|from)\b/.test(line) && line.includes(`${imported}`);
  const line = imported
    ? file.source.split("\n").findIndex(imports) + 1
    : parseInt(stack?.split(`${file.path}:`)[1] ?? "");
  return line ? `${file.label}:${line}` : file.label;
}

const log = (/** @type {unknown[]} */ ...values) => post({ note: { log: values.map(asText).join(" ") } });
Object.assign(globalThis, { console: { log, info: log, warn: log, error: log, debug: log } });
