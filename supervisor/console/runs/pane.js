// One run: its facts, its transcript or timeline, and what a person can do to it.

import { cost, duration, moment, tokens } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { ModelPicker, NO_PICK } from "../models/picker.js";
import { backLink, button, failure, form, submit, textBox } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { href } from "../ui/route.js";
import { Task } from "../ui/task.js";
import { Feed } from "./feed.js";
import { mark, stateName, titleOf, toneOf, waitOf } from "./state.js";
import { Transcript } from "./transcript.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Pick } from "../models/picker.js" */
/** @import { KnownRun, RunStore } from "./store.js" */
/** @import { Timeline } from "./timeline.js" */

/** What was typed for each run and not sent, kept while a person looks at another. @type {Map<string, string>} */
const unsent = new Map();

export class RunPane {
  /** The model that is being chosen, if one is. @type {Pick | null} */
  #pick = null;
  #opening = new Task();
  #action = new Task();
  #cancelling = new Task();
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
    this.transcript = new Transcript(this.feed);
    this.picker = new ModelPicker(
      (method, params) => this.#host.call(method, params),
      () => {
        const { sessionId = "", cwd } = this.#run ?? {};
        return this.#host.sessions.has(sessionId) ? { sessionId } : { cwd };
      },
    );
    void this.#opening.run(() => store.reload(runId).then(() => this.refresh()));
  }

  get #run() {
    return this.store.runs.get(this.runId);
  }

  get #host() {
    return this.store.fleet.hostOf({ runId: this.runId, sessionId: this.#run?.sessionId ?? "" });
  }

  refresh() {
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
    /** @type {(name: "transcript" | "timeline") => Child} */
    const tab = (name) =>
      h(
        "button",
        {
          "aria-pressed": String(timeline.isShown === (name === "timeline")),
          onclick: () => (timeline.isShown = name === "timeline"),
        },
        t(`run.${name}`),
      );
    return h(
      "section.pane.run",
      { key: this.runId, "aria-label": t("run.label") },
      h(
        "div.about",
        {},
        this.#heading(run),
        facts(run),
        this.#modelForm(run),
        h("div.tabs", {}, tab("transcript"), tab("timeline")),
      ),
      timeline.isShown ? timeline.view(run) : this.transcript.view(run),
      this.#composer(run),
    );
  }

  /** @param {KnownRun} run */
  #heading(run) {
    const ancestors = this.store.lineage(run.parentRunId);
    const choose = () => {
      this.#pick = this.#pick ? null : NO_PICK;
      void this.picker.choices.load();
    };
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
          button(t("run.changeModel"), choose, {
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

  /** @param {KnownRun} run */
  #modelForm(run) {
    const pick = this.#pick;
    if (!pick) return null;
    const apply = async () => {
      await this.#host.call("run/setModel", {
        runId: this.runId,
        model: pick.model ?? run.model,
        thinkingLevel: pick.thinking,
      });
      this.#pick = null;
      focusSoon("#change-model");
    };
    return form(
      "form.card",
      () => this.#act(apply),
      this.picker.view({ pick, change: (pick) => (this.#pick = pick), fallback: run.model }),
      h("div.actions", {}, submit(t("run.applyModel"), !this.#action.isBusy)),
    );
  }

  /** @param {KnownRun} run */
  #composer({ runId, status, cwd }) {
    const { fleet } = this.store;
    const message = unsent.get(runId) ?? "";
    const isBlank = message.trim() === "";
    const isReady = Boolean(status) || !isBlank;
    const send = async () => {
      if (status) {
        const sessionId = await fleet.session(cwd);
        await fleet.call("run/resume", {
          sessionId,
          runId,
          prompt: isBlank ? null : message,
          approved: true,
        });
      } else {
        await this.#host.call("run/steer", { runId, message });
      }
      if (unsent.get(runId) === message) unsent.delete(runId);
    };
    const label = t(status ? "run.resumeWith" : "run.steerWith");
    return form(
      "form.composer",
      () => isReady && this.#act(send),
      failure(this.#action.error),
      textBox("textarea", message, (text) => unsent.set(runId, text), {
        rows: 1,
        "aria-label": label,
        placeholder: label,
      }),
      submit(t(status ? "run.resume" : "run.steer"), isReady && !this.#action.isBusy),
    );
  }

  /** @param {() => Promise<void>} action */
  #act(action) {
    return this.#action.run(async () => {
      await action();
      await this.store.reload(this.runId);
      this.refresh();
    });
  }
}

/** @param {KnownRun} run */
function facts(run) {
  const { own, tree } = run.usage;
  /** @type {(usage: typeof own) => string} */
  const spend = (usage) => [cost(usage), tokens(usage)].filter(Boolean).join(" · ");
  /** @type {(name: string, ...value: Child[]) => Child} */
  const fact = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  const model = [run.model, run.thinking && ` · ${t(`thinking.${run.thinking}`)}`];
  return h(
    "dl.facts",
    {},
    fact(
      t("run.state"),
      mark(toneOf(run)),
      h("span", { role: "status" }, stateName(run)),
      waitOf(run) && ` · ${waitOf(run)}`,
    ),
    fact(t("start.role"), run.role),
    fact(t("model.label"), model, h("span.hint", {}, ` · ${t(`modelSource.${run.modelSource}`)}`)),
    fact(t("run.spend"), spend(own)),
    tree.requests > own.requests && fact(t("run.treeSpend"), spend(tree)),
    fact(
      t("run.time"),
      `${moment(run.createdAt)} · ${duration((run.endedAt ?? Date.now()) - run.createdAt)}`,
    ),
  );
}
