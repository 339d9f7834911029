// Every live supervisor. Each look takes their whole state, so a dropped connection loses nothing.

import { redraw } from "../ui/dom.js";
import { disconnected, hasCode } from "./connection.js";
import { listSupervisors } from "./server.js";
import { Supervisor } from "./supervisor.js";

const PAUSE_MS = 400;
const IDLE_PAUSE_MS = 1500;
/** The page rests this many times as long as a look took, to leave a busy machine to its runs. */
const REST_RATIO = 2;
/** A supervisor that is suspended, as by Ctrl-Z, must not hold up the others. */
const PATIENCE_MS = 2000;

/** @param {number} ms */
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

export class Fleet {
  /** @type {"connecting" | "online" | "offline" | "locked"} */
  state = "connecting";
  /** @type {Map<string, Supervisor>} */
  supervisors = new Map();
  /** The console's directory, whose project the page starts runs in and edits. */
  cwd = "";
  #own = "";
  /** Cuts the present pause short. */
  hurry = () => {};

  /** The console's own supervisor. */
  get own() {
    const own = this.supervisors.get(this.#own);
    if (!own) throw disconnected();
    return own;
  }

  /** @type {Supervisor["call"]} */
  call = async (method, params) => this.own.call(method, params);

  /**
   * The supervisor in which a run is live or its session open, or else the console's own.
   * @param {{ runId: string, sessionId: string }} run
   */
  hostOf({ runId, sessionId }) {
    const all = [...this.supervisors.values()];
    return (
      all.find((it) => it.runs.has(runId)) ??
      all.find((it) => it.sessions.has(sessionId)) ??
      this.own
    );
  }

  /**
   * Takes over this tab's session for a directory. It is detached, so its runs outlive the page.
   * @param {string} cwd
   * @returns {Promise<string>}
   */
  async session(cwd) {
    const key = `session ${cwd}`;
    const known = sessionStorage.getItem(key);
    try {
      const { sessionId } = await this.call("session/open", {
        cwd,
        detached: true,
        sessionId: known,
      });
      sessionStorage.setItem(key, sessionId);
      return sessionId;
    } catch (error) {
      if (!known || !(hasCode(error, "unknown_session") || hasCode(error, "not_owner")))
        throw error;
      sessionStorage.removeItem(key);
      return this.session(cwd);
    }
  }

  /** @param {() => Promise<void>} looked Follows each look. */
  async watch(looked) {
    while (this.state !== "locked") {
      const began = performance.now();
      const hurried = new Promise((wake) => (this.hurry = () => wake(null)));
      this.state = await this.#look().catch(() => /** @type {const} */ ("offline"));
      await looked().catch((error) => hasCode(error, "disconnected") || reportError(error));
      redraw();
      const pause = document.hidden || this.state === "offline" ? IDLE_PAUSE_MS : PAUSE_MS;
      const rest = Math.min(REST_RATIO * (performance.now() - began), IDLE_PAUSE_MS);
      await Promise.race([hurried, sleep(Math.max(pause, rest))]);
    }
  }

  /** @returns {Promise<Fleet["state"]>} */
  async #look() {
    const listed = await listSupervisors();
    if (!listed) return "locked";
    ({ own: this.#own, cwd: this.cwd } = listed);
    for (const [socket, { connection }] of this.supervisors) {
      if (!listed.sockets.includes(socket)) connection.close();
    }
    this.supervisors = new Map(
      listed.sockets.map((it) => [it, this.supervisors.get(it) ?? new Supervisor(it)]),
    );
    const looks = [...this.supervisors.values()]
      .filter((it) => !it.isLooking)
      .map((it) => it.look());
    await Promise.race([Promise.allSettled(looks), sleep(PATIENCE_MS)]);
    return this.own.connection.isClosed ? "offline" : "online";
  }
}
