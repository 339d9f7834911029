// What one run has said and done: its stored entries, its events, and the reply that is streaming.

import { Connection } from "../client/connection.js";
import { redraw } from "../ui/dom.js";
import { Task } from "../ui/task.js";
import { StreamedReply } from "./streamed.js";

/** @import { Entry, Event, Run } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Supervisor } from "../client/supervisor.js" */

export class Feed {
  /** @type {Entry[]} */
  entries = [];
  /** All but deltas. @type {Event[]} */
  events = [];
  /** What each running command has printed, by its call's id. @type {Map<string, string>} */
  printed = new Map();
  #reply = new StreamedReply();
  #sessionId = "";
  #peeking = new Task();
  reading = new Task();
  #isStale = false;
  /** @type {Connection | null} */
  #connection = null;
  #source = "";
  /** The last `seq` of each session that the run has been in. @type {Map<string, number>} */
  #seen = new Map();

  /**
   * @param {string} runId
   * @param {Fleet} fleet
   */
  constructor(runId, fleet) {
    this.runId = runId;
    this.fleet = fleet;
  }

  /** The reply that has no entry yet. */
  get streamed() {
    const reply = this.#reply;
    const isStored =
      reply.isWhole && this.entries.some((it) => it.type === "assistant" && it.at >= reply.at);
    return isStored ? null : reply;
  }

  /**
   * Reads what is new, and subscribes where the run is now, from the last event that it saw.
   * @param {Run} run
   */
  follow(run) {
    const { sessionId } = run;
    const host = this.fleet.hostOf(run);
    const source = [host.socket, sessionId, host.sessions.has(sessionId)].join();
    if (sessionId !== this.#sessionId)
      [this.#sessionId, this.#reply] = [sessionId, new StreamedReply()];
    this.#read();
    if (!run.status) void this.#peeking.run(() => this.#peek(host));
    if (source === this.#source && !this.#connection?.isClosed) return;
    this.close();
    const connection = new Connection(host.socket, (event) => this.#take(event));
    [this.#source, this.#connection] = [source, connection];
    connection
      .call("events/subscribe", { sessionId, after: this.#seen.get(sessionId) })
      .catch(() => connection.close());
    // What happened before a resume is among the events of the sessions that it was in then.
    for (const earlier of new Set(run.earlierAttempts?.map((it) => it.sessionId))) {
      if (earlier === sessionId) continue;
      const subscription = { sessionId: earlier, after: this.#seen.get(earlier), deltas: false };
      connection.call("events/subscribe", subscription).catch(() => {});
    }
  }

  /** @param {Supervisor} host */
  async #peek(host) {
    const [reply, askedAt] = [this.#reply, Date.now()];
    const pending = await host.call("run/pending", { runId: this.runId });
    reply.join(pending, askedAt);
    this.printed = new Map(pending.commands.map((it) => [it.callId, it.text]));
  }

  close() {
    this.#connection?.close();
  }

  /** @param {Event} event */
  #take(event) {
    this.#seen.set(event.sessionId, event.seq);
    if (event.runId !== this.runId || event.type === "tool/progress") return;
    const { isWhole } = this.#reply;
    if (event.sessionId === this.#sessionId) this.#reply.take(event);
    if (event.type === "text/delta" || event.type === "thinking/delta") {
      if (isWhole) this.#read();
    } else {
      if (event.type === "run/ended") this.fleet.hurry();
      this.events.push(event);
      this.#read();
    }
    redraw();
  }

  /** Reads the new entries. Asked again meanwhile, it reads once more. */
  #read() {
    this.#isStale = true;
    void this.reading.run(async () => {
      while (this.#isStale) {
        this.#isStale = false;
        const page = await this.fleet.call("run/transcript", {
          runId: this.runId,
          cursor: this.entries.at(-1)?.id,
        });
        this.entries = this.entries.concat(page.entries);
        if (page.nextCursor) this.#isStale = true;
      }
    });
  }
}
