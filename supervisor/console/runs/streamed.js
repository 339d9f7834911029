// The reply that is arriving: what there was of it when the page asked, and the deltas since.

/** @import { Event, PendingOutput } from "brood" */

export class StreamedReply {
  /** A time at which it was under way, so its entry is no older. */
  at = 0;
  isWhole = true;
  /** Each with the last `seq` that it holds. @type {{ seq: number, text: string, reasoning: string }[]} */
  #parts = [];
  /** The `seq` of the event that ended the reply before. */
  #endedAt = 0;

  get text() {
    return this.#parts.map((it) => it.text).join("");
  }

  get reasoning() {
    return this.#parts.map((it) => it.reasoning).join("");
  }

  /**
   * @param {PendingOutput} start
   * @param {number} at
   */
  join(start, at) {
    if (start.seq <= this.#endedAt || !(start.text || start.reasoning)) return;
    this.#begin(at);
    this.#parts = [start, ...this.#parts.filter((it) => it.seq > start.seq)];
  }

  /** @param {Event} event */
  take(event) {
    const { seq, at } = event;
    if (seq <= (this.#parts[0]?.seq ?? 0)) return;
    if (event.type === "text/delta" || event.type === "thinking/delta") {
      this.#begin(at);
      const kind = event.type === "text/delta" ? "text" : "reasoning";
      this.#parts.push({ seq, text: "", reasoning: "", [kind]: event.text });
    } else if (["usage", "run/ended", "model/retry"].includes(event.type)) {
      [this.isWhole, this.#endedAt] = [true, seq];
      if (event.type === "model/retry") this.#parts = [];
    }
  }

  /** @param {number} at */
  #begin(at) {
    if (this.isWhole) [this.at, this.isWhole, this.#parts] = [at, false, []];
  }
}
