// What a run changed. Work in a checkout of its own is applied or discarded here.

import { number } from "../i18n/format.js";
import { language, t } from "../i18n/index.js";
import { isEdit } from "../render/renderer.js";
import { shown } from "../ui/arguments.js";
import { button, failure, progress } from "../ui/controls.js";
import { h, memo } from "../ui/dom.js";
import { Fetched, Task } from "../ui/task.js";
import { itemsOf } from "./transcript-items.js";

/** @import { Applied, Worktree } from "brood" */
/** @import { Renderer } from "../render/renderer.js" */
/** @import { Feed } from "./feed.js" */
/** @import { KnownRun, RunStore } from "./store.js" */

const FILES_AT_ONCE = 50;

export class Changes {
  #action = new Task();
  /** @type {Applied | null} */
  #applied = null;
  /** The state of the run that the patch was asked for in. */
  #loadedFor = "";
  #shown = FILES_AT_ONCE;
  #body = memo();

  /**
   * @param {Feed} feed
   * @param {RunStore} store
   * @param {Renderer} renderer
   */
  constructor(feed, store, renderer) {
    this.feed = feed;
    this.store = store;
    this.renderer = renderer;
    this.patch = new Fetched(() =>
      store.fleet.call("run/diff", { runId: feed.runId, rendered: true }),
    );
  }

  /** @param {KnownRun} run */
  view(run) {
    return h(
      "div.transcript.changes",
      { key: "changes", role: "group", "aria-label": t("run.changes"), tabindex: 0 },
      run.worktree ? this.#inWorktree(run, run.worktree) : this.#inPlace(run),
    );
  }

  /** @param {KnownRun} run */
  #inPlace({ changedFiles = [] }) {
    const { entries, events } = this.feed;
    const inputs = [entries.length, events.length, changedFiles.length, ...this.#looks()];
    return this.#body(inputs, () => {
      const edits = itemsOf(entries, events)
        .filter((it) => it.kind === "call")
        .filter((it) => isEdit(it.tool) && it.output?.isError === false);
      if (edits.length + changedFiles.length === 0) return h("p.empty", {}, t("changes.none"));
      return h(
        "div.items",
        {},
        h("p.hint", {}, t("changes.inPlace")),
        h(
          "ul.steps",
          { "aria-label": t("changes.files") },
          changedFiles.slice(0, this.#shown).map((it) => h("li", {}, h("code", {}, shown(it)))),
        ),
        edits
          .slice(0, this.#shown)
          .map((it) => this.renderer.arguments(it.tool, it.arguments, it.output?.overwrite)),
        this.#more(Math.max(edits.length, changedFiles.length)),
      );
    });
  }

  /**
   * @param {KnownRun} run
   * @param {Worktree} worktree
   */
  #inWorktree(run, { commits, path, discarded, applied }) {
    if (run.status && commits === 0 && !path) {
      const words = discarded ? t("changes.discarded", { commit: discarded }) : t("changes.noWork");
      return [this.#outcome(), h("p.empty", {}, words)];
    }
    const state = [run.endedAt, run.usage.tree.requests].join();
    if (state !== this.#loadedFor) void this.patch.load();
    this.#loadedFor = state;
    const files = this.patch.value?.diffs;
    const hint = !run.status ? "changes.live" : applied ? "changes.wasApplied" : "changes.hint";
    const cannot = { "aria-disabled": !run.status || this.#action.isBusy };
    return [
      h(
        "div.heading",
        {},
        h("p.hint", {}, t(hint)),
        h(
          "div.actions",
          {},
          button(t("changes.discard"), () => run.status && this.#discard(), {
            "data-kind": "danger",
            ...cannot,
          }),
          button(t("changes.apply"), () => run.status && this.#apply(false), {
            "data-kind": "primary",
            ...cannot,
          }),
        ),
      ),
      failure(this.#action.error),
      this.#outcome(),
      progress(this.patch),
      files &&
        this.#body([files, null, null, ...this.#looks()], () =>
          h(
            "div.items",
            {},
            files.length === 0 && h("p.empty", {}, t("changes.none")),
            files.slice(0, this.#shown).map((file) => this.renderer.diff(file)),
            this.#more(files.length),
          ),
        ),
    ];
  }

  #looks() {
    return [this.#shown, this.renderer.version, language];
  }

  /** @param {number} all */
  #more(all) {
    const count = number(all - this.#shown);
    return all > this.#shown && button(t("showMore", { count }), () => (this.#shown *= 2));
  }

  #outcome() {
    if (!this.#applied) return null;
    const { outcome, checkout } = this.#applied;
    const files = this.#applied.files.map(shown).join(t("comma"));
    const words = t(files ? `changes.${outcome}` : "changes.nothingNew", { checkout, files });
    return h(
      outcome === "applied" ? "div.output" : "div.notice",
      { role: "status" },
      words,
      outcome === "protected" && button(t("changes.applyAnyway"), () => this.#apply(true)),
    );
  }

  /** @param {boolean} allowProtected */
  #apply(allowProtected) {
    const { runId } = this.feed;
    return this.#action.run(async () => {
      this.#applied = await this.store.fleet.call("run/apply", { runId, allowProtected });
      await this.store.reload(runId);
    });
  }

  #discard() {
    const { runId } = this.feed;
    return this.#action.run(async () => {
      if (!confirm(t("changes.confirmDiscard"))) return;
      await this.store.fleet.call("run/discard", { runId });
      this.#applied = null;
      await this.store.reload(runId);
    });
  }
}
