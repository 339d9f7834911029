// A scratch home with a scripted model, a real `brood console` in it, and a tab on that console.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

/** @import { ChildProcess } from "node:child_process" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */

const { PATH = "", BROOD_BIN = "" } = process.env;
assert(BROOD_BIN, "set BROOD_BIN to the binary to test");

const executablePath = PATH.split(":")
  .map((it) => path.join(it, "chromium"))
  .find((it) => fs.existsSync(it));
assert(executablePath, "chromium is not on PATH");
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

const PROVIDER = `
[providers.test]
api = "scripted"
script = "script.json"
models = ["small", "large", "plain"]

[models."test/small"]
thinking = ["off", "low"]
price = { input = 3, output = 15 }

[models."test/large"]
thinking = ["low", "high", "max"]
price = { input = 15, output = 75 }
`;

export class World {
  root = fs.mkdtempSync("/tmp/brood-test-");
  /** @type {ChildProcess[]} */
  #processes = [];
  /** @type {Page[]} */
  #pages = [];
  /** Whatever the page threw, broke its policy with, or asked of another site. @type {string[]} */
  #faults = [];
  url = "";
  /** The console's directory. */
  cwd = "shop";
  /** @type {ChildProcess | undefined} */
  #console;
  /** What is to be closed at the end. @type {(() => unknown)[]} */
  closers = [];

  constructor() {
    for (const name of ["home", "brood", "shop", "run", "tmp"])
      fs.mkdirSync(path.join(this.root, name), { mode: 0o700 });
    this.config("");
    this.script({ "": [{ text: "Done." }] });
  }

  /**
   * @param {string} name Under `brood/` for a global file, or `shop/` for the project's.
   * @param {string} content
   */
  write(name, content) {
    fs.mkdirSync(path.dirname(path.join(this.root, name)), { recursive: true });
    fs.writeFileSync(path.join(this.root, name), content);
  }

  /** @param {string} name */
  read(name) {
    return fs.existsSync(path.join(this.root, name))
      ? fs.readFileSync(path.join(this.root, name), "utf8")
      : null;
  }

  /** @param {string} more */
  config(more) {
    this.write("brood/config.toml", `model = "test/small"\n${more}\n${PROVIDER}`);
  }

  /** @param {Record<string, object[]>} scripts A run plays the first whose key is in its prompt. */
  script(scripts) {
    this.write(
      "brood/script.json",
      JSON.stringify({
        scripts: Object.entries(scripts).map(([match, turns]) => ({ match, turns })),
      }),
    );
  }

  /**
   * @param {string} name
   * @param {string} keys
   */
  role(name, keys = "", folder = "brood/roles") {
    this.write(
      `${folder}/${name}.md`,
      `---\ndescription: Works as ${name}.\n${keys}\n---\nBe a ${name}.\n`,
    );
  }

  /** @param {string[]} args */
  start(...args) {
    const at = (/** @type {string} */ name) => path.join(this.root, name);
    const env = {
      PATH,
      HOME: at("home"),
      BROOD_HOME: at("brood"),
      XDG_RUNTIME_DIR: at("run"),
      TMPDIR: at("tmp"),
    };
    const child = spawn(path.resolve(BROOD_BIN), args, {
      cwd: at(this.cwd),
      env,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.#processes.push(child);
    return child;
  }

  /**
   * What a command prints.
   * @param {string[]} args
   */
  brood(...args) {
    return text(this.start(...args).stdout);
  }

  /**
   * The result of a run in a supervisor of its own.
   * @param {string[]} args
   * @returns {Promise<import("brood").Run>}
   */
  async run(...args) {
    return JSON.parse(await this.brood("run", "--json", ...args));
  }

  /** Makes the project a repository, with all that it holds committed. */
  commit() {
    const git =
      "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a";
    execFileSync("sh", ["-c", git], {
      cwd: path.join(this.root, "shop"),
      env: { PATH, HOME: path.join(this.root, "home") },
    });
  }

  /** @param {string[]} flags */
  async startConsole(...flags) {
    const child = (this.#console = this.start("console", ...flags));
    [this.url] = await once(createInterface(child.stdout), "line");
  }

  async stopConsole() {
    assert(this.#console?.kill("SIGINT"));
    await once(/** @type {ChildProcess} */ (this.#console), "exit");
  }

  /** @param {BrowserContextOptions} options */
  async open(options = {}) {
    if (!this.url) await this.startConsole();
    const page = await browser.newPage({
      viewport: { width: 1360, height: 860 },
      locale: "en-US",
      ...options,
    });
    this.#pages.push(page);
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.#faults.push(String(error.stack)));
    page.on(
      "console",
      (message) =>
        /Content Security|Trusted/.test(message.text()) && this.#faults.push(message.text()),
    );
    page.on(
      "request",
      (request) =>
        new URL(request.url()).origin !== new URL(this.url).origin &&
        this.#faults.push(request.url()),
    );
    await page.goto(this.url);
    return page;
  }

  async end() {
    await Promise.all(this.#pages.map((page) => page.close()));
    const live = this.#processes.filter((it) => it.exitCode === null && it.signalCode === null);
    await Promise.all(live.map((it) => it.kill("SIGINT") && once(it, "exit")));
    for (const close of this.closers) close();
    fs.rmSync(this.root, { recursive: true });
    assert.deepEqual(this.#faults, []);
  }
}

/**
 * @param {string} name
 * @param {(world: World) => Promise<void>} story
 */
export function scenario(name, story) {
  void test(name, { timeout: 300_000 }, async (context) => {
    const world = new World();
    context.after(() => world.end());
    await story(world);
  });
}

/**
 * A scripted turn that makes these calls.
 * @param {[string, object][]} made
 */
export const calls = (...made) => ({
  calls: made.map(([name, given]) => ({ name, arguments: given })),
});

/**
 * @param {string} description It is the prompt too.
 * @returns {[string, object]}
 */
export const delegate = (description, role = "general-purpose") => [
  "agent",
  { description, prompt: description, subagent_type: role },
];
