// A run's transcript on the page. It keeps to the end unless a person has scrolled away.

import { language, t } from "../i18n/index.js";
import { argumentList, gist } from "../ui/arguments.js";
import { failure } from "../ui/controls.js";
import { h, memo } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { mark, stateName, toneOf } from "./state.js";
import { itemsOf, unreadSteers } from "./transcript-items.js";

/** @import { Content } from "brood" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Feed } from "./feed.js" */
/** @import { KnownRun } from "./store.js" */
/** @import { Item } from "./transcript-items.js" */

const END_SLACK_PX = 40;

export class Transcript {
  /** @type {Set<string>} */
  #unfolded = new Set();
  #folds = 0;
  #items = memo();
  #keepsToEnd = true;
  #scrollTop = 0;

  /** @param {Feed} feed */
  constructor(feed) {
    this.feed = feed;
  }

  /** @param {KnownRun} run */
  view(run) {
    const { entries, events, streamed, reading } = this.feed;
    const items = this.#items(
      [entries.length, events.length, run.status, this.#folds, language],
      () =>
        h(
          "div.items",
          {},
          itemsOf(entries, events).map((item) => this.#item(item, run)),
        ),
    );
    return h(
      "div.transcript",
      {
        key: "transcript",
        role: "log",
        // Read out token by token, it would drown everything else.
        "aria-live": "off",
        "aria-label": t("run.transcript"),
        tabindex: 0,
        onscroll: (/** @type {Event} */ { target }) =>
          this.#scrolled(/** @type {Element} */ (target)),
        drawn: (log) => {
          if (this.#keepsToEnd) log.scrollTop = log.scrollHeight;
        },
      },
      items,
      streamed?.reasoning && h("p.said.hint", {}, streamed.reasoning),
      streamed?.text && h("p.said", { "data-streaming": !streamed.isWhole }, streamed.text),
      unreadSteers(events).map((message) =>
        h("p.note", {}, mark("waiting"), t("transcript.steer", { message })),
      ),
      failure(reading.error),
      run.status && ending(run),
    );
  }

  /** @param {Element} log */
  #scrolled({ scrollHeight, scrollTop, clientHeight }) {
    if (scrollHeight - scrollTop - clientHeight < END_SLACK_PX) this.#keepsToEnd = true;
    else if (scrollTop < this.#scrollTop) this.#keepsToEnd = false;
    this.#scrollTop = scrollTop;
  }

  /**
   * @param {Item} item
   * @param {KnownRun} run
   */
  #item(item, run) {
    const { key } = item;
    switch (item.kind) {
      case "user":
        return h(
          "div.asked",
          { key },
          h("span.unseen", {}, t("transcript.user")),
          item.content.map(part),
        );
      case "text":
        return h("p.said", { key }, item.text);
      case "reasoning":
        return this.#fold(key, t("transcript.reasoning"), () => h("p.said.hint", {}, item.text));
      case "compaction":
        return this.#fold(key, t("transcript.compaction"), () => item.content.map(part));
      case "note":
        return h(
          "p.note",
          { key },
          h("span.mark", { "data-tone": item.tone }, icon(item.icon)),
          h("span", {}, item.text),
        );
      case "call": {
        const { output } = item;
        const tone = output
          ? output.isError
            ? "failed"
            : "done"
          : run.status
            ? "stopped"
            : "working";
        const summary = [
          mark(tone),
          h("b", {}, item.tool),
          h("code", {}, gist(item.arguments)),
          h("span.unseen", {}, t(`call.${tone}`)),
        ];
        const inside = () => [
          argumentList(item.arguments),
          output && h("div.output", {}, output.content.map(part)),
        ];
        return this.#fold(key, summary, inside, item.isNested);
      }
    }
  }

  /**
   * @param {string} key
   * @param {Child} summary
   * @param {() => Child} inside Is drawn only while it is open.
   */
  #fold(key, summary, inside, isNested = false) {
    const isOpen = this.#unfolded.has(key);
    const onclick = () => {
      this.#keepsToEnd = false;
      this.#folds++;
      if (!this.#unfolded.delete(key)) this.#unfolded.add(key);
    };
    return h(
      "div.step",
      { key, "data-nested": isNested },
      h("button", { "aria-expanded": String(isOpen), onclick }, summary, icon("chevron")),
      isOpen && h("div.inside", {}, inside()),
    );
  }
}

/** @param {Content} content */
function part(content) {
  if ("text" in content) return h("p.said", {}, content.text);
  return h("img", {
    alt: t("transcript.image"),
    src: `data:${content.image.mediaType};base64,${content.image.data}`,
  });
}

/** @param {KnownRun} run */
function ending(run) {
  const { stopReason, error, worktree, protectedChanges } = run;
  const why = error?.message ?? (stopReason && t(`stop.${stopReason}`));
  return [
    h(
      "p.note.ending",
      {},
      mark(toneOf(run)),
      h("span", {}, h("b", {}, stateName(run)), why && ` · ${why}`),
    ),
    worktree &&
      h(
        "p.note",
        {},
        t("transcript.worktree", { branch: worktree.branch, count: worktree.changed.length }),
      ),
    protectedChanges?.map((path) =>
      h("p.note", {}, mark("attention"), t("transcript.protected", { path })),
    ),
  ];
}
