// A fan-out on one time axis.

import { duration } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { rowsOf } from "./rows.js";
import { attemptsOf, mark, stateName, timeSpent, titleOf, toneOf } from "./state.js";
import { RunTree } from "./tree.js";

/** @import { Attempt } from "brood" */
/** @import { KnownRun, RunStore } from "./store.js" */

const TICKS = [0, 0.5, 1];

export class Timeline {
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
    const [top = selected] = store.lineage(selected.runId);
    const roots = (store.children.get("") ?? []).filter(
      (it) => it === top || ranTogether(it, top, now),
    );
    const rows = rowsOf(store, roots, this.#tree.folded, () => true);
    const placeOf = axis(rows.flatMap(({ run }) => attemptsOf(run, now)));
    const span = Math.max(placeOf(Infinity), 1);
    return h(
      "div.timeline",
      { key: "timeline" },
      h(
        "div.axis",
        { "aria-hidden": true },
        TICKS.map((part) => h("span", {}, part && duration(span * part))),
      ),
      this.#tree.view(t("run.timeline"), rows, selected.runId, ({ run }) => {
        const from = placeOf(run.createdAt);
        const bars = attemptsOf(run, now).map(({ startedAt, endedAt }) => ({
          from: placeOf(startedAt) / span,
          length: (endedAt - startedAt) / span,
        }));
        return [
          mark(toneOf(run)),
          h("span.title", {}, titleOf(run)),
          h("span.unseen", {}, t("timeline.row", { state: stateName(run), from: duration(from) })),
          h(
            "span.track",
            {},
            bars.map((vars) => h("span.bar", { vars })),
          ),
          h("span.length", {}, duration(timeSpent(run, now))),
        ];
      }),
    );
  }
}

/** @type {(one: KnownRun, other: KnownRun, now: number) => boolean} */
const ranTogether = (one, other, now) =>
  attemptsOf(one, now).some((its) =>
    attemptsOf(other, now).some(
      ({ sessionId, startedAt, endedAt }) =>
        sessionId === its.sessionId && startedAt <= its.endedAt && endedAt >= its.startedAt,
    ),
  );

/**
 * How far along a time is, on an axis that leaves out the times when nothing ran.
 * @param {Attempt[]} attempts
 * @returns {(time: number) => number}
 */
function axis(attempts) {
  /** @type {{ from: number, to: number }[]} */
  const busy = [];
  for (const it of attempts.toSorted((one, other) => one.startedAt - other.startedAt)) {
    const last = busy.at(-1);
    if (last && it.startedAt <= last.to) last.to = Math.max(last.to, it.endedAt);
    else busy.push({ from: it.startedAt, to: it.endedAt });
  }
  return (time) =>
    busy.reduce((all, { from, to }) => all + Math.max(Math.min(time, to) - from, 0), 0);
}
