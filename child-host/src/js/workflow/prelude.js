// The globals of a workflow's script. They have no authority: each only posts a message.

/**
 * @typedef {object} Host
 * @property {(json: string) => void} post
 * @property {(file: string, source: string) => Body} evaluate
 * @property {(thrown: unknown) => string} explain
 * @typedef {(args: unknown, workflow: unknown) => Promise<unknown>} Body
 * @typedef {{ file: string, body: string }} Script
 * @typedef {{ script: Script, args?: unknown, budget: number | null }} Start
 * @typedef {{ number: number, value: unknown, error?: string, failure?: string, spent: number }} Answer
 */

const MAX_OPEN_REQUESTS = 100_000;
const MAX_LOG_LINES = 10_000;
const MAX_LOG_CHARACTERS = 2000;

/** @type {Host} */
let host;
/** @type {Map<number, (answer: Answer) => void>} */
const awaited = new Map();
/** The request that each of the supervisor's errors is about. @type {WeakMap<object, number>} */
const refused = new WeakMap();
/** Why the last agent with each label gave null. @type {Map<unknown, string | undefined>} */
const failures = new Map();
/** @type {Map<number, () => void>} */
const timers = new Map();
/** @type {number | null} */
let total = null;
let spent = 0;
let requests = 0;
let logged = 0;
let currentPhase = "";

const { parse, stringify } = JSON;

/** @param {Host} given */
export function install(given) {
  host = given;
  const console = { log, info: log, warn: log, error: log, debug: log };
  const budget = Object.freeze({
    get total() {
      return total;
    },
    spent: () => spent,
    remaining: () => (total === null ? Infinity : Math.max(0, total - spent)),
  });
  Object.assign(globalThis, { agent, parallel, pipeline, phase, log, budget, console });
  Object.assign(globalThis, { agentError, ask, diff, apply, setTimeout, clearTimeout });
  forbidChance();
  return receive;
}

/** @param {Start | Answer} message */
function receive(message) {
  if ("script" in message) {
    total = message.budget;
    run(message.script, message.args, workflow)
      .then((value) => {
        if (typeof value === "function") throw new TypeError("a script cannot return a function");
        post({ returned: { value: copy(value) } });
      })
      .catch(fail);
  } else {
    spent = message.spent;
    awaited.get(message.number)?.(message);
    awaited.delete(message.number);
  }
}

/**
 * @param {Script} script
 * @param {unknown} args
 * @param {unknown} workflow
 */
async function run({ file, body }, args, workflow) {
  // All on the first line, so that the script's lines keep their numbers.
  const source = `(function (args, workflow) { return (async function () {${body}\n})(); })`;
  return host.evaluate(file, source)(args, workflow);
}

/** @param {object} message */
function post(message) {
  // Slicing text can leave half a character, which UTF-8 cannot hold.
  host.post(stringify(message, (_, it) => (typeof it === "string" ? it.toWellFormed() : it)));
}

/** @param {unknown} thrown */
function fail(thrown) {
  post({ failed: host.explain(thrown) });
}

/**
 * @param {object} request
 * @param {string} [label] An agent's.
 * @returns {Promise<unknown>}
 */
function send(request, label) {
  if (awaited.size >= MAX_OPEN_REQUESTS) {
    throw new RangeError(`over ${MAX_OPEN_REQUESTS} calls wait at once, as in an endless loop`);
  }
  // Made now, while the stack still shows the caller.
  const error = new Error();
  const number = requests;
  post({ request: { number, request } });
  requests += 1;
  return new Promise((resolve, reject) =>
    awaited.set(number, (answer) => {
      if (label) failures.set(label, answer.failure ?? answer.error);
      if (answer.error === undefined) return resolve(answer.value);
      refused.set(error, number);
      reject(Object.assign(error, { message: answer.error }));
    }),
  );
}

/**
 * A value as plain data, without any `toJSON`.
 * @param {unknown} value
 */
function copy(value) {
  const json = stringify(value, function (key, converted) {
    const own = this[key];
    return typeof own?.toJSON === "function" ? { ...own, toJSON: undefined } : converted;
  });
  return json === undefined ? undefined : parse(json);
}

/** @param {unknown} value */
function optionalText(value) {
  return value === undefined || value === null || value === "" ? undefined : String(value);
}

/** Those of `agent`, and any other that has been named in the log. */
const knownOptions = new Set(
  "agentType base disallowedTools effort isolation label model phase resume schema".split(" "),
);

/**
 * @param {unknown} prompt
 * @param {Record<string, unknown> | null} [options]
 */
function agent(prompt, options) {
  const { label, phase, schema, model, effort, agentType, isolation } = options ?? {};
  const { disallowedTools, base, resume } = options ?? {};
  for (const name of Object.keys(options ?? {})) {
    if (!knownOptions.has(name)) log(`agent() has no option ${stringify(name)}, so that is ignored`);
    knownOptions.add(name);
  }
  const task = {
    prompt: String(prompt),
    schema: schema ?? undefined,
    model: optionalText(model),
    effort: optionalText(effort),
    role: optionalText(agentType),
    hasWorktree: isolation === "worktree",
    disallowedTools: disallowedTools ?? undefined,
    base: optionalText(base),
    resume: optionalText(resume),
  };
  const shown = { label: optionalText(label), phase: optionalText(phase) ?? currentPhase };
  return send({ agent: { task, ...shown } }, shown.label);
}

/** @param {unknown} label */
function agentError(label) {
  return failures.get(String(label)) ?? null;
}

/**
 * What `work` gives, or null if it throws. That is never passed over in silence.
 * @param {() => unknown} work
 */
async function orNull(work) {
  try {
    return await work();
  } catch (thrown) {
    const number = refused.get(/** @type {object} */ (thrown));
    if (thrown instanceof Error && thrown.message === "out of memory") fail(thrown);
    else if (number === undefined) log(`an item became null: ${host.explain(thrown)}`);
    else post({ dropped: number });
    return null;
  }
}

/** @param {unknown} tasks */
async function parallel(tasks) {
  if (!Array.isArray(tasks) || tasks.some((task) => typeof task !== "function")) {
    throw new TypeError("parallel() takes a list of functions, such as () => agent(prompt)");
  }
  return copy(await Promise.all(tasks.map(orNull)));
}

/**
 * @param {unknown} items
 * @param {((value: unknown, item: unknown, index: number) => unknown)[]} stages
 */
async function pipeline(items, ...stages) {
  if (!Array.isArray(items) || stages.some((stage) => typeof stage !== "function")) {
    throw new TypeError("pipeline() takes a list of items, and then a function for each stage");
  }
  /** @type {(item: unknown, index: number) => Promise<unknown>} */
  const advance = async (item, index) => {
    let value = await item;
    for (const stage of stages) {
      if (value === null) break;
      value = await stage(value, item, index);
    }
    return value;
  };
  return copy(await Promise.all(items.map((item, index) => orNull(() => advance(item, index)))));
}

/**
 * @param {string | { name?: string, scriptPath?: string }} which
 * @param {unknown} args
 */
async function workflow(which, args) {
  const { name, scriptPath } = typeof which === "object" ? which : { name: which };
  const load = scriptPath ? { path: String(scriptPath) } : { name: String(name) };
  const nested = async () => {
    throw new Error("a workflow that another one runs cannot run a third");
  };
  return copy(await run(/** @type {Script} */ (await send({ load })), copy(args), nested));
}

/**
 * @param {unknown} text
 * @param {unknown[] | { choices?: unknown[], fallback?: unknown }} [options]
 */
async function ask(text, options = {}) {
  const { choices = [], fallback } = Array.isArray(options) ? { choices: options } : options;
  const question = { text: String(text), choices: choices.map(String) };
  return (await send({ ask: { question, isOptional: fallback !== undefined } })) ?? fallback;
}

/** @param {unknown} label */
function diff(label) {
  return send({ diff: String(label) });
}

/** @param {unknown} label */
function apply(label) {
  return send({ apply: String(label) });
}

/** @param {unknown} title */
function phase(title) {
  currentPhase = asText(title);
  if (logged++ < MAX_LOG_LINES) post({ phase: currentPhase });
}

/** @param {unknown[]} values */
function log(...values) {
  if (logged === MAX_LOG_LINES) post({ log: "The rest is not logged." });
  if (logged++ >= MAX_LOG_LINES) return;
  post({ log: values.map(asText).join(" ").slice(0, MAX_LOG_CHARACTERS) });
}

/** @param {unknown} value */
function asText(value) {
  try {
    return typeof value === "object" && !(value instanceof Error) ? stringify(value) : String(value);
  } catch {
    return "[object]";
  }
}

/**
 * @param {(...values: unknown[]) => void} callback
 * @param {unknown} delay
 * @param {unknown[]} values
 */
function setTimeout(callback, delay, ...values) {
  const id = requests + 1;
  timers.set(id, () => callback(...values));
  send({ sleep: Math.max(0, Number(delay) | 0) })
    .then(() => {
      timers.get(id)?.();
      timers.delete(id);
    })
    .catch(fail);
  return id;
}

/** @param {number} id */
function clearTimeout(id) {
  timers.delete(id);
}

/** A resume runs the script again, and it must then ask for the same things. */
function forbidChance() {
  /** @param {string} what */
  const forbidden = (what) => () => {
    throw new Error(`${what} would differ on a resume; pass such a value in \`args\``);
  };
  const clock = forbidden("The time");
  Math.random = forbidden("Math.random()");
  Date.now = clock;
  globalThis.Date = new Proxy(Date, {
    apply: clock,
    construct: (date, parts, target) =>
      parts.length > 0 ? Reflect.construct(date, parts, target) : clock(),
  });
  Reflect.deleteProperty(globalThis, "performance");

  // As in Claude Code, so that a script which runs here runs there too.
  const noCode = () => {
    throw new EvalError("a script cannot make code from text");
  };
  globalThis.eval = noCode;
  globalThis.Function = new Proxy(Function, { apply: noCode, construct: noCode });
}
