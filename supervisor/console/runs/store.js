// The runs that the page knows: stored records, with what live supervisors say laid over them.

import { hasCode } from "../client/connection.js";

/** @import { Run, Wait } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { LiveRun } from "../client/supervisor.js" */
/**
 * A run `isUntracked` if it was live when the page lost its connection.
 * @typedef {Run & { waits?: Wait[], isUntracked?: boolean }} KnownRun
 */

const PAGE_ROWS = 1000;
const NEWS_ROWS = 50;

export class RunStore {
  /** @type {Map<string, Run>} */
  #records = new Map();
  /** @type {Map<string, LiveRun>} */
  #live = new Map();
  /** The first run of the last listing. @type {Run | undefined} */
  #newest;
  /** @type {Map<string, KnownRun>} */
  runs = new Map();
  /** Each run's children, oldest first. Top-level runs are under "". @type {Map<string, KnownRun[]>} */
  children = new Map();
  /** Where the runs that are not loaded begin. @type {number | null} */
  olderCursor = null;
  isLoaded = false;
  /** When the runs were last looked at. */
  asOf = Date.now();

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
  }

  async refresh() {
    const live = new Map([...this.fleet.supervisors.values()].flatMap((it) => [...it.runs]));
    await (this.#newest ? this.#loadNews(this.#newest) : this.#loadPages(null));
    const stale = [...this.#records.values()]
      .filter(({ runId, state }) => live.has(runId) === (state === "ended"))
      .map((it) => it.runId);
    const unknown = [...live.keys()].filter((id) => !this.#records.has(id));
    await Promise.all([...stale, ...unknown].map((id) => this.#fetch(id)));
    this.#live = live;
    this.isLoaded = true;
    this.#index();
  }

  /** @param {string} runId */
  async reread(runId) {
    await this.#fetch(runId);
    this.#index();
  }

  /**
   * The same after a change, which the supervisors are then asked about too.
   * @param {string} runId
   */
  async reload(runId) {
    await this.reread(runId);
    this.fleet.hurry();
  }

  /**
   * Takes in runs from outside the loaded pages, with their ancestors.
   * @param {Run[]} runs
   */
  async include(runs) {
    this.#keep(runs.filter((it) => !this.#records.has(it.runId)));
    const parents = new Set(runs.flatMap((it) => it.parentRunId ?? []));
    const missing = [...parents].filter((id) => !this.#records.has(id));
    await Promise.all(missing.map((id) => this.#fetch(id)));
    this.#index();
  }

  loseTrack() {
    for (const run of this.runs.values()) {
      if (!run.status) Object.assign(run, { isUntracked: true, waits: [] });
    }
  }

  async loadOlder() {
    await this.#loadPages(this.olderCursor);
    this.#index();
  }

  /**
   * From the top of its tree down to the run itself.
   * @param {string | null | undefined} runId
   * @returns {KnownRun[]}
   */
  lineage(runId) {
    const run = this.runs.get(runId ?? "");
    return run ? [...this.lineage(run.parentRunId), run] : [];
  }

  /**
   * Loads a page, and more until every tree in it is whole.
   * @param {number | null} cursor
   */
  async #loadPages(cursor) {
    const { runs, nextCursor } = await this.fleet.call("run/list", { cursor, limit: PAGE_ROWS });
    this.#keep(runs);
    if (cursor === null) this.#newest = runs[0];
    this.olderCursor = nextCursor ?? null;
    const isCut = [...this.#records.values()].some(
      (it) => it.parentRunId && !this.#records.has(it.parentRunId),
    );
    if (isCut && nextCursor) await this.#loadPages(nextCursor);
  }

  /**
   * A run may begin and end between two looks, so only the store can tell of them all.
   * @param {Run} since It may have been pruned.
   */
  async #loadNews(since) {
    const isOld = (/** @type {Run} */ run) =>
      run.runId === since.runId || run.createdAt < since.createdAt;
    let page = await this.fleet.call("run/list", { limit: 1 });
    const news = [...page.runs];
    while (page.nextCursor && !page.runs.some(isOld)) {
      page = await this.fleet.call("run/list", { cursor: page.nextCursor, limit: NEWS_ROWS });
      news.push(...page.runs);
    }
    this.#keep(news);
    this.#newest = news[0];
  }

  /**
   * Oldest first, since that order settles ties between runs of the same millisecond.
   * @param {Run[]} page
   */
  #keep(page) {
    for (const run of page.toReversed()) this.#records.set(run.runId, run);
  }

  /** @param {string} runId */
  async #fetch(runId) {
    try {
      const run = await this.fleet.call("run/get", { runId });
      this.#records.set(runId, run);
      if (run.parentRunId && !this.#records.has(run.parentRunId))
        await this.#fetch(run.parentRunId);
    } catch (error) {
      if (!hasCode(error, "unknown_run")) throw error;
      this.#records.delete(runId);
    }
  }

  #index() {
    this.asOf = Date.now();
    const all = [...this.#records.values()].map((run) => withLive(run, this.#live.get(run.runId)));
    all.sort((one, other) => one.createdAt - other.createdAt);
    this.runs = new Map(all.map((run) => [run.runId, run]));
    this.children = Map.groupBy(all, ({ parentRunId }) =>
      parentRunId && this.runs.has(parentRunId) ? parentRunId : "",
    );
  }
}

/**
 * @param {Run} run
 * @param {LiveRun | undefined} live
 * @returns {KnownRun}
 */
function withLive(run, live) {
  if (!live || run.state === "ended" || live.state === "ended") return { ...run };
  const { state, model, modelSource, thinking, usage, waits, phases } = live;
  return { ...run, state, model, modelSource, thinking, usage, waits, phases };
}
