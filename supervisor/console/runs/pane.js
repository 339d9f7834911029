// One run: its facts, its transcript or timeline, and what a person can do to it.

import { ApiError } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { ModelPicker, NO_PICK } from "../models/picker.js";
import { Renderer } from "../render/renderer.js";
import { backLink, button, failure, form, submit, textBox } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { draft, setDraft } from "../ui/drafts.js";
import { explain } from "../ui/errors.js";
import { href } from "../ui/route.js";
import { Task } from "../ui/task.js";
import { Changes } from "./changes.js";
import { facts } from "./facts.js";
import { Feed } from "./feed.js";
import { isWorkflow, titleOf } from "./state.js";
import { Transcript } from "./transcript.js";
import { WorkflowProgress } from "./workflow.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Pick } from "../models/picker.js" */
/** @import { KnownRun, RunStore } from "./store.js" */
/** @import { Timeline } from "./timeline.js" */

/** @typedef {"progress" | "transcript" | "changes" | "timeline"} Tab */

/** A run may end again so soon after a resume that a repeated press would resume it once more. */
const REPEAT_MS = 700;

export class RunPane {
  /** The one that a person chose. @type {Tab | null} */
  tab = null;
  /** The model that is being chosen, if one is. @type {Pick | null} */
  #pick = null;
  #opening = new Task();
  #action = new Task();
  #changingModel = new Task();
  #cancelling = new Task();
  #resumedAt = 0;
  #isClosed = false;

  /**
   * @param {string} runId
   * @param {RunStore} store
   * @param {Timeline} timeline
   */
  constructor(runId, store, timeline) {
    const { fleet } = store;
    this.runId = runId;
    this.store = store;
    this.timeline = timeline;
    this.feed = new Feed(runId, fleet);
    const renderer = new Renderer(fleet.call);
    this.transcript = new Transcript(this.feed, renderer);
    this.changes = new Changes(this.feed, store, renderer);
    this.progress = new WorkflowProgress();
    this.picker = new ModelPicker(
      (method, params) => this.#host.call(method, params),
      () => {
        const { sessionId = "", cwd } = this.#run ?? {};
        return this.#host.sessions.has(sessionId) ? { sessionId } : { cwd };
      },
    );
    void this.#opening.run(() => store.reload(runId).then(() => this.#follow()));
  }

  get #run() {
    return this.store.runs.get(this.runId);
  }

  get #host() {
    return this.store.fleet.hostOf({ runId: this.runId, sessionId: this.#run?.sessionId ?? "" });
  }

  async refresh() {
    // No event tells of a change to an ended run, such as another command's `set-model`.
    if (this.#run?.status) await this.store.reread(this.runId);
    this.#follow();
  }

  #follow() {
    if (this.#run && !this.#isClosed) this.feed.follow(this.#run);
  }

  close() {
    this.#isClosed = true;
    this.feed.close();
  }

  view() {
    const [run, { timeline }] = [this.#run, this];
    if (!run) {
      const why = t(this.#opening.isBusy ? "loading" : "run.unknown");
      return h(
        "section.pane",
        {},
        h(
          "div.sheet",
          {},
          backLink(href("runs")),
          failure(this.#opening.error) ?? h("p.empty", {}, why),
        ),
      );
    }
    /** @type {Tab[]} */
    const tabs = ["transcript", "changes", "timeline"];
    if (isWorkflow(run)) tabs.unshift("progress");
    const shown = this.tab ?? (isWorkflow(run) ? "progress" : "transcript");
    /** @type {(name: Tab) => Child} */
    const tab = (name) =>
      h(
        "button",
        { "aria-pressed": String(name === shown), onclick: () => (this.tab = name) },
        t(`run.${name}`),
      );
    const bodies = {
      progress: () => this.progress.view(run, this.feed.events),
      transcript: () => this.transcript.view(run, this.store.children.get(run.runId) ?? []),
      changes: () => this.changes.view(run),
      timeline: () => timeline.view(run),
    };
    return h(
      "section.pane.run",
      { key: this.runId, "aria-label": t("run.label") },
      h(
        "div.about",
        {},
        this.#heading(run),
        facts(run, this.feed.events, this.store.asOf),
        this.#modelForm(run),
        h("div.tabs", {}, tabs.map(tab), h("code.id", { title: t("run.id") }, run.runId)),
      ),
      bodies[shown](),
      this.#composer(run),
    );
  }

  /** @param {KnownRun} run */
  #heading(run) {
    const ancestors = this.store.lineage(run.parentRunId);
    const cancel = async () => {
      await this.#host.call("run/cancel", { runId: this.runId });
      await this.store.reload(this.runId);
      focusSoon("#change-model");
    };
    return [
      ancestors.length > 0 &&
        h(
          "ol.ancestry",
          { "aria-label": t("ancestry") },
          ancestors.map((it) => h("li", {}, h("a", { href: href("runs", it.runId) }, titleOf(it)))),
        ),
      h(
        "div.heading",
        {},
        backLink(href("runs")),
        h("h2", { title: titleOf(run) }, titleOf(run)),
        h(
          "div.actions",
          {},
          button(t("run.changeModel"), () => this.#chooseModel(!this.#pick), {
            id: "change-model",
            "aria-expanded": String(this.#pick !== null),
          }),
          !run.status &&
            button(t("run.cancel"), () => this.#cancelling.run(cancel), { "data-kind": "danger" }),
        ),
      ),
      failure(this.#cancelling.error),
    ];
  }

  /** @param {boolean} isOpen */
  #chooseModel(isOpen) {
    this.#pick = isOpen ? NO_PICK : null;
    this.#changingModel.error = null;
    void this.picker.load();
  }

  /** @param {KnownRun} run */
  #modelForm(run) {
    const pick = this.#pick;
    if (!pick) return null;
    const apply = async () => {
      await this.#host.call("run/setModel", {
        runId: this.runId,
        model: pick.model ?? "inherit",
        thinkingLevel: pick.thinking,
      });
      this.#pick = this.#action.error = null;
      focusSoon("#change-model");
    };
    const { error, isBusy } = this.#changingModel;
    return form(
      "form.card",
      () => this.#act(this.#changingModel, apply),
      this.picker.view({
        pick,
        change: (pick) => (this.#pick = pick),
        fallback: run.model,
        errors: { model: error && explain(error) },
      }),
      h("div.actions", {}, submit(t("run.applyModel"), !isBusy)),
    );
  }

  /** @param {KnownRun} run */
  #composer(run) {
    const [{ runId, status, cwd }, { fleet }] = [run, this.store];
    if (isWorkflow(run) && !status) return null;
    const message = draft(runId);
    const isBlank = message.trim() === "";
    const isReady = Boolean(status) || !isBlank;
    const isRepeat = () => isBlank && Date.now() - this.#resumedAt < REPEAT_MS;
    const send = async () => {
      if (status) {
        const sessionId = await fleet.session(cwd);
        await fleet.call("run/resume", {
          sessionId,
          runId,
          prompt: isBlank ? null : message,
          approved: true,
        });
        this.#resumedAt = Date.now();
      } else {
        await this.#host.call("run/steer", { runId, message });
      }
      if (draft(runId) === message) setDraft(runId, "");
    };
    const label = t(status ? "run.resumeWith" : "run.steerWith");
    const { error } = this.#action;
    const needsModel = error instanceof ApiError && error.field === "model";
    return form(
      "form.composer",
      () => isReady && !isRepeat() && this.#act(this.#action, send),
      failure(error, needsModel && button(t("run.pickModel"), () => this.#chooseModel(true))),
      !isWorkflow(run) &&
        textBox("textarea", message, (text) => setDraft(runId, text), {
          rows: 1,
          "aria-label": label,
          placeholder: label,
        }),
      submit(t(status ? "run.resume" : "run.steer"), isReady && !this.#action.isBusy),
    );
  }

  /**
   * @param {Task} task
   * @param {() => Promise<void>} action
   */
  #act(task, action) {
    return task.run(async () => {
      await action();
      await this.store.reload(this.runId);
      this.#follow();
    });
  }
}
