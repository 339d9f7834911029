// Work that a view waits for, and shows the failure of.

import { redraw } from "./dom.js";

export class Task {
  isBusy = false;
  /** @type {Error | null} */
  error = null;

  /**
   * Does nothing while earlier work goes on, so that a second click repeats nothing.
   * @param {() => Promise<unknown>} work
   */
  async run(work) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.error = null;
    redraw();
    try {
      await work();
    } catch (error) {
      this.error = error instanceof Error ? error : new Error(String(error));
    }
    this.isBusy = false;
    redraw();
  }
}

/**
 * A value that is fetched. It keeps the last good one while it is fetched again.
 * @template T
 */
export class Fetched {
  /** @type {T | null} */
  value = null;
  /** @type {Error | null} */
  error = null;
  #latest = 0;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.fetch = fetch;
  }

  async load() {
    const turn = ++this.#latest;
    const [outcome] = await Promise.allSettled([this.fetch()]);
    if (turn !== this.#latest) return;
    if (outcome.status === "fulfilled") this.value = outcome.value;
    this.error = outcome.status === "rejected" ? outcome.reason : null;
    redraw();
  }
}
