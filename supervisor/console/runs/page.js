// The list of every run, beside the run that is open or the form that starts one.

import { RunFilters } from "../history/filters.js";
import { cost, number, tokens } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { button, failure } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { href, route } from "../ui/route.js";
import { Task } from "../ui/task.js";
import { RunPane } from "./pane.js";
import { rowsOf } from "./rows.js";
import { StartForm } from "./start.js";
import { isWorkflow, mark, stateName, titleOf, toneOf, waitOf } from "./state.js";
import { RunStore } from "./store.js";
import { Timeline } from "./timeline.js";
import { RunTree } from "./tree.js";
import { agentCount } from "./workflow.js";

/** @import { Fleet } from "../client/fleet.js" */
/** @import { Route } from "../ui/route.js" */
/** @import { Row } from "./rows.js" */

export class RunsPage {
  /** @type {RunPane | null} */
  #pane = null;
  #tree = new RunTree(56);
  #older = new Task();
  /** What is folded among the runs that a filter found, which all start out in sight. */
  #foundTree = new RunTree(56);

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.store = new RunStore(fleet);
    this.start = new StartForm(this.store);
    this.filters = new RunFilters(this.store);
    this.timeline = new Timeline(this.store);
  }

  /** @param {Route} route */
  enter({ page, id }) {
    if (id !== this.#pane?.runId) {
      // The timeline is a way to get from run to run, so it stays.
      const isOnTimeline = this.#pane?.tab === "timeline";
      this.#pane?.close();
      this.#pane = id ? new RunPane(id, this.store, this.timeline) : null;
      if (this.#pane && isOnTimeline) this.#pane.tab = "timeline";
    }
    if (!id) this.start.load();
    if (page === "new-run") focusSoon("#prompt");
  }

  async refresh() {
    await this.store.refresh();
    this.filters.refresh();
    await this.#pane?.refresh();
  }

  view() {
    const { page, id } = route();
    return h(
      "div.split",
      { key: "runs", "data-shows": id || page === "new-run" ? "pane" : "list" },
      this.#list(id),
      this.#pane?.view() ?? this.start.view(),
    );
  }

  /** @param {string} selected */
  #list(selected) {
    const { store, filters } = this;
    const tree = filters.isActive ? this.#foundTree : this.#tree;
    if (filters.isLoading) tree.folded.clear();
    const roots = store.children.get("")?.toReversed() ?? [];
    const rows = rowsOf(store, roots, tree.folded, filters.admits);
    const live = [...store.runs.values()].filter((it) => !it.status).length;
    const isLoading = !store.isLoaded || filters.isLoading;
    const empty = isLoading ? "loading" : store.runs.size ? "noMatch" : "runs.none";
    return h(
      "section.list",
      { "aria-label": t("nav.runs") },
      h(
        "div.heading",
        {},
        h("h2", {}, t("nav.runs")),
        h("span.hint", {}, t("runs.count", { live: number(live), all: number(store.runs.size) })),
        h("a.button", { href: href("new-run") }, icon("plus"), t("start.title")),
      ),
      filters.view(),
      rows.length ? tree.view(t("nav.runs"), rows, selected, summary) : h("p.empty", {}, t(empty)),
      failure(this.#older.error),
      filters.isActive
        ? filters.older()
        : store.olderCursor !== null &&
            button(t("runs.older"), () => this.#older.run(() => store.loadOlder()), {
              "data-kind": "quiet",
            }),
    );
  }
}

/** @param {Row} row */
function summary({ run }) {
  const [wait, { tree }] = [waitOf(run), run.usage];
  const engine = [run.runner, run.cluster, run.model.split("/").at(-1)].filter(Boolean).join(" · ");
  return [
    mark(toneOf(run)),
    h(
      "div.summary",
      {},
      h(
        "div",
        {},
        h("span.title", {}, titleOf(run)),
        h("span.aside", {}, tree.requests > 0 && (cost(tree) || tokens(tree))),
      ),
      h(
        "div.hint",
        {},
        h("span", { title: wait }, run.role, " · ", h("span.state", {}, wait || stateName(run))),
        h("span.aside", { title: run.model }, isWorkflow(run) ? agentCount(run) : engine),
      ),
    ),
  ];
}
