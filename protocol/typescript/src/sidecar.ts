import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { abortable, type Abortable } from "./abort.js";
import { BroodError } from "./error.js";
import { lines } from "./wire.js";

const OWN_BINARY = fileURLToPath(new URL("../bin/brood", import.meta.url));
const KEPT_STDERR_CHARS = 8192;
const EXIT_WAIT_MS = 1000;

export interface LaunchOptions extends Abortable {
  /** The binary. By default it is `BROOD_BIN`, this package's own, or `brood` on the `PATH`. */
  bin?: string;
  /** More flags for `brood serve`, such as `["--max-depth", "2"]`. */
  args?: string[];
  /** Its whole environment. By default it is the host's. */
  env?: Record<string, string | undefined>;
  /** Is given what it logs. */
  onStderr?: (text: string) => void;
}

/** A `brood serve` that stops when its stdin closes, and so however the host ends. */
export class Sidecar {
  readonly #child: ChildProcessWithoutNullStreams;
  /** Resolves with how it ended and what it printed. */
  readonly #ended: Promise<string>;

  constructor({
    env = process.env,
    args = [],
    bin = env.BROOD_BIN || (existsSync(OWN_BINARY) ? OWN_BINARY : "brood"),
    onStderr,
  }: LaunchOptions) {
    // Detached, so that a Ctrl-C which the host handles does not end it.
    const child = spawn(bin, ["serve", "--sidecar", ...args], { env, detached: true });
    let printed = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      printed = (printed + text).slice(-KEPT_STDERR_CHARS);
      onStderr?.(text);
    });
    this.#child = child;
    this.#ended = new Promise((resolve) => {
      child.on("error", ({ message }) =>
        resolve(`cannot start ${bin} (${message}); install brood, or set BROOD_BIN`),
      );
      child.on("close", (code, signal) => {
        const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
        resolve(`${bin} ${how}\n${printed}`.trim());
      });
    });
  }

  /** Resolves with its socket's path. */
  async listening(signal: AbortSignal | undefined): Promise<string> {
    const output = lines(this.#child.stdout);
    const { done, value: line } = await abortable(output.next(), signal);
    await output.return();
    if (done) throw new BroodError("disconnected", await this.#ended);
    try {
      return (JSON.parse(line) as { socket: string }).socket;
    } catch {
      throw new BroodError(
        "disconnected",
        `${this.#child.spawnfile} printed this, and no socket: ${line}`,
      );
    }
  }

  /** How it ended, if it has or is just about to. */
  fate(): Promise<string | undefined> {
    return Promise.race([this.#ended, setTimeout(EXIT_WAIT_MS, undefined, { ref: false })]);
  }

  async stop(): Promise<void> {
    this.#child.stdin.destroy();
    await this.#ended;
  }

  /** For one that failed to start, and so may not be watching its stdin. */
  terminate(): Promise<void> {
    if (this.#child.pid) this.#child.kill();
    return this.stop();
  }
}
