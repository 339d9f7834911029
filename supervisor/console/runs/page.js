// The list of every run, beside the run that is open or the form that starts one.

import { cost, number, tokens } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { button, checkbox, failure, fits, searchBox } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { href, route } from "../ui/route.js";
import { Task } from "../ui/task.js";
import { RunPane } from "./pane.js";
import { rowsOf } from "./rows.js";
import { StartForm } from "./start.js";
import { mark, stateName, titleOf, toneOf, waitOf } from "./state.js";
import { RunStore } from "./store.js";
import { Timeline } from "./timeline.js";
import { RunTree } from "./tree.js";

/** @import { Fleet } from "../client/fleet.js" */
/** @import { Route } from "../ui/route.js" */
/** @import { Row } from "./rows.js" */

export class RunsPage {
  /** @type {RunPane | null} */
  #pane = null;
  #tree = new RunTree(56);
  #older = new Task();
  #query = "";
  #liveOnly = false;

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.store = new RunStore(fleet);
    this.start = new StartForm(this.store);
    this.timeline = new Timeline(this.store);
  }

  /** @param {Route} route */
  enter({ page, id }) {
    if (id !== this.#pane?.runId) {
      this.#pane?.close();
      this.#pane = id ? new RunPane(id, this.store, this.timeline) : null;
    }
    if (!id) this.start.load();
    if (page === "new-run") focusSoon("#prompt");
  }

  async refresh() {
    await this.store.refresh();
    this.#pane?.refresh();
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
    const { store } = this;
    const rows = rowsOf(
      store,
      store.children.get("")?.toReversed() ?? [],
      this.#tree.folded,
      (run) =>
        !(this.#liveOnly && run.status) &&
        (!this.#query ||
          fits(this.#query, run.description, run.role, run.model, run.runId, stateName(run))),
    );
    const live = [...store.runs.values()].filter((it) => !it.status).length;
    const empty = !store.isLoaded ? "loading" : store.runs.size ? "noMatch" : "runs.none";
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
      h(
        "div.filters",
        {},
        searchBox(t("runs.search"), this.#query, (query) => (this.#query = query)),
        h(
          "label.check",
          {},
          checkbox(this.#liveOnly, (on) => (this.#liveOnly = on)),
          t("runs.liveOnly"),
        ),
      ),
      rows.length
        ? this.#tree.view(t("nav.runs"), rows, selected, summary)
        : h("p.empty", {}, t(empty)),
      failure(this.#older.error),
      store.olderCursor !== null &&
        button(t("runs.older"), () => this.#older.run(() => store.loadOlder()), {
          "data-kind": "quiet",
        }),
    );
  }
}

/** @param {Row} row */
function summary({ run }) {
  const [wait, { tree }] = [waitOf(run), run.usage];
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
        h("span.aside", { title: run.model }, run.model.split("/").at(-1)),
      ),
    ),
  ];
}
