// A fan-out on one time axis.

import { duration } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { rowsOf } from "./rows.js";
import { mark, stateName, titleOf, toneOf } from "./state.js";
import { RunTree } from "./tree.js";

/** @import { KnownRun, RunStore } from "./store.js" */

const TICKS = [0, 0.5, 1];

export class Timeline {
  isShown = false;
  #tree = new RunTree(34);

  /** @param {RunStore} store */
  constructor(store) {
    this.store = store;
  }

  /**
   * Shows the run's whole tree, and the trees that its session ran at the same time.
   * @param {KnownRun} selected
   */
  view(selected) {
    const { store } = this;
    const now = store.asOf;
    const endOf = (/** @type {KnownRun} */ run) => run.endedAt ?? now;
    const [top = selected] = store.lineage(selected.runId);
    const roots = (store.children.get("") ?? []).filter(
      (it) =>
        it === top ||
        (it.sessionId === top.sessionId &&
          it.createdAt <= endOf(top) &&
          endOf(it) >= top.createdAt),
    );
    const rows = rowsOf(store, roots, this.#tree.folded, () => true);
    const start = roots[0]?.createdAt ?? now;
    const span = rows.reduce((most, { run }) => Math.max(most, endOf(run) - start), 1);
    return h(
      "div.timeline",
      { key: "timeline" },
      h(
        "div.axis",
        { "aria-hidden": true },
        TICKS.map((part) => h("span", {}, part && duration(span * part))),
      ),
      this.#tree.view(t("run.timeline"), rows, selected.runId, ({ run }) => {
        const [from, length] = [run.createdAt - start, endOf(run) - run.createdAt];
        return [
          mark(toneOf(run)),
          h("span.title", {}, titleOf(run)),
          h("span.unseen", {}, t("timeline.row", { state: stateName(run), from: duration(from) })),
          h(
            "span.track",
            {},
            h("span.bar", { vars: { from: from / span, length: length / span } }),
          ),
          h("span.length", {}, duration(length)),
        ];
      }),
    );
  }
}
