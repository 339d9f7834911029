// How far a workflow has come: its phases, the agents that failed or were reused, and its log.

import { number } from "../i18n/format.js";
import { language, t } from "../i18n/index.js";
import { shown } from "../ui/arguments.js";
import { button } from "../ui/controls.js";
import { h, memo } from "../ui/dom.js";
import { explain, explainNotice } from "../ui/errors.js";
import { href } from "../ui/route.js";
import { outcome } from "./transcript.js";

/** @import { Event, Phase } from "brood" */
/** @import { Child } from "../ui/dom.js" */
/** @import { KnownRun } from "./store.js" */

const ROWS_AT_ONCE = 50;
const COUNTS = /** @type {const} */ (["running", "reused", "failed"]);

/** @param {KnownRun} run */
export function agentCount({ phases = [] }) {
  const sum = (/** @type {"done" | "agents"} */ name) =>
    number(phases.reduce((all, it) => all + it[name], 0));
  return t("workflow.done", { done: sum("done"), all: sum("agents") });
}

export class WorkflowProgress {
  #shown = ROWS_AT_ONCE;
  #lists = memo();

  /**
   * @param {KnownRun} run
   * @param {Event[]} events
   */
  view(run, events) {
    const since = run.resumedAt ?? 0;
    return h(
      "div.transcript",
      { key: "progress", role: "group", "aria-label": t("run.progress"), tabindex: 0 },
      run.phases?.length ? run.phases.map(phase) : h("p.hint", {}, t("workflow.noAgents")),
      this.#lists([events.length, since, this.#shown, language], () =>
        this.#steps(events.filter((it) => it.at >= since)),
      ),
      run.status && outcome(run),
      run.status && (run.output ?? null) !== null && h("pre.output", {}, shown(run.output)),
    );
  }

  /** @param {Event[]} events */
  #steps(events) {
    const steps = events.filter((it) => it.type === "workflow/step");
    /** @type {(step: (typeof steps)[number]) => Child} */
    const agent = ({ label, agentRunId, error }) => [
      agentRunId ? h("a", { href: href("runs", agentRunId) }, label) : label,
      error && h("div.error", {}, explain(error)),
    ];
    const lines = events.filter((it) => it.type === "workflow/log" || it.type === "run/notice");
    return h(
      "div.items",
      {},
      this.#list(
        t("workflow.failures"),
        steps.filter((it) => it.error),
        agent,
      ),
      this.#list(
        t("workflow.reusedAgents"),
        steps.filter((it) => it.reused),
        agent,
      ),
      this.#list(t("workflow.log"), lines.reverse(), (it) =>
        h("div.said", {}, it.type === "run/notice" ? explainNotice(it) : it.text),
      ),
    );
  }

  /**
   * @template T
   * @param {string} title
   * @param {T[]} rows
   * @param {(row: T) => Child} content
   */
  #list(title, rows, content) {
    if (rows.length === 0) return null;
    const count = number(rows.length - this.#shown);
    return [
      h("h3", {}, title, " ", h("span.badge", {}, number(rows.length))),
      h(
        "ul.steps",
        { "aria-label": title },
        rows.slice(0, this.#shown).map((row) => h("li", {}, content(row))),
      ),
      rows.length > this.#shown &&
        button(t("showMore", { count }), () => (this.#shown *= 4), { "data-kind": "quiet" }),
    ];
  }
}

/** @param {Phase} phase */
function phase(phase) {
  const { title, agents, done, failed, running } = phase;
  const counts = COUNTS.filter((it) => phase[it] > 0).map((it) =>
    t(`workflow.${it}`, { count: number(phase[it]) }),
  );
  const parts = Object.entries({ done, failed, working: running });
  return h(
    "div.phase",
    {},
    h("b", {}, title || t("workflow.agents")),
    h(
      "span.hint",
      {},
      [t("workflow.done", { done: number(done), all: number(agents) }), ...counts].join(" · "),
    ),
    h(
      "div.meter",
      {},
      parts.map(([tone, count]) =>
        h("span", { "data-tone": tone, vars: { part: count / (agents || 1) } }),
      ),
    ),
  );
}
