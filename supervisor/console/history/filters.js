// The filters above the list of runs. The supervisor applies them, so they reach every stored run.

import { t } from "../i18n/index.js";
import { stateName } from "../runs/state.js";
import { button, failure, fits, searchBox, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Fetched } from "../ui/task.js";
import { periodOptions, startOf } from "./period.js";

/** @import { StatusFilter } from "brood" */
/** @import { KnownRun, RunStore } from "../runs/store.js" */
/** @import { Period } from "./period.js" */
/** @typedef {{ search: string, status: StatusFilter | "", role: string, period: Period, file: string }} Values */

/** @type {Values} */
const NONE = { search: "", status: "", role: "", period: "all", file: "" };
const STATUSES = /** @type {const} */ ([
  "running",
  "completed",
  "failed",
  "cancelled",
  "interrupted",
]);
const FOUND_AT_ONCE = 200;
const TYPING_PAUSE_MS = 150;
const REFRESH_MS = 2000;

export class RunFilters {
  #values = NONE;
  #isUnfolded = false;
  #limit = FOUND_AT_ONCE;
  #loadedAt = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pause;

  /** @param {RunStore} store */
  constructor(store) {
    this.store = store;
    this.roles = new Fetched(() => store.fleet.call("usage/get", { by: "role" }));
    this.found = new Fetched(async () => {
      const [values, { cwd }] = [this.#values, store.fleet];
      const { search, status, role, period, file } = values;
      const { runs, nextCursor } = await store.fleet.call("run/list", {
        search,
        status: status || null,
        role: role || null,
        since: startOf(period),
        file: file.trim() ? file.trim().replace(/^(?!\/)/, () => `${cwd}/`) : null,
        limit: this.#limit,
      });
      await store.include(runs);
      return { values, ids: new Set(runs.map((it) => it.runId)), hasMore: Boolean(nextCursor) };
    });
  }

  /** How many filters other than the search are set. */
  get #count() {
    const { status, role, period, file } = this.#values;
    return [status, role, period !== "all", file.trim()].filter(Boolean).length;
  }

  get isActive() {
    return this.#count > 0 || this.#values.search.trim() !== "";
  }

  get isLoading() {
    return this.isActive && !this.found.error && this.found.value?.values !== this.#values;
  }

  /** @param {KnownRun} run */
  admits = (run) => {
    if (!this.isActive || this.found.value?.ids.has(run.runId)) return true;
    const facts = [run.description, run.role, run.model, run.runId, stateName(run)];
    return this.#count === 0 && fits(this.#values.search, ...facts);
  };

  refresh() {
    if (!this.isLoading && Date.now() - this.#loadedAt > REFRESH_MS) this.#load();
  }

  #load() {
    this.#loadedAt = Date.now();
    if (this.isActive) void this.found.load();
    else [this.found.value, this.found.error] = [null, null];
  }

  /** @param {Partial<Values>} changes */
  #set(changes) {
    this.#values = { ...this.#values, ...changes };
    this.#limit = FOUND_AT_ONCE;
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => this.#load(), TYPING_PAUSE_MS);
  }

  view() {
    const unfold = () => {
      this.#isUnfolded = !this.#isUnfolded;
      if (this.#isUnfolded) void this.roles.load();
    };
    return [
      h(
        "div.filters",
        {},
        searchBox(t("runs.search"), this.#values.search, (search) => this.#set({ search })),
        button([t("filter.label"), this.#count > 0 && h("span.badge", {}, this.#count)], unfold, {
          "aria-expanded": String(this.#isUnfolded),
        }),
      ),
      this.#isUnfolded && this.#fields(),
      failure(this.found.error),
    ];
  }

  #fields() {
    const { status, role, period, file } = this.#values;
    const roles = new Set([
      ...(this.roles.value?.rows.map((it) => it.key) ?? []),
      ...[...this.store.runs.values()].map((it) => it.role),
    ]);
    return h(
      "div.filters.more",
      {},
      select(
        status,
        [
          ["", t("filter.anyStatus")],
          ...STATUSES.map((it) => /** @type {const} */ ([it, t(`state.${it}`)])),
        ],
        (status) => this.#set({ status }),
        { "aria-label": t("run.state") },
      ),
      select(
        role,
        [
          ["", t("filter.anyRole")],
          ...[...roles].sort().map((it) => /** @type {const} */ ([it, it])),
        ],
        (role) => this.#set({ role }),
        { "aria-label": t("filter.role") },
      ),
      select(period, periodOptions(), (period) => this.#set({ period }), {
        "aria-label": t("period.label"),
      }),
      searchBox(t("filter.file"), file, (file) => this.#set({ file })),
    );
  }

  /** The button that finds older runs, if there are any. */
  older() {
    const more = () => {
      this.#limit *= 2;
      this.#load();
    };
    return this.found.value?.hasMore && button(t("runs.older"), more, { "data-kind": "quiet" });
  }
}
