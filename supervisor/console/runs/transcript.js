// A run's transcript on the page. It keeps to the end unless a person has scrolled away.

import { language, t } from "../i18n/index.js";
import { isEdit } from "../render/renderer.js";
import { gist } from "../ui/arguments.js";
import { failure } from "../ui/controls.js";
import { h, memo } from "../ui/dom.js";
import { explain } from "../ui/errors.js";
import { icon } from "../ui/icons.js";
import { href } from "../ui/route.js";
import { mark, stateName, titleOf, toneOf } from "./state.js";
import { itemsOf, unreadSteers } from "./transcript-items.js";

/** @import { Content } from "brood" */
/** @import { Renderer } from "../render/renderer.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Feed } from "./feed.js" */
/** @import { KnownRun } from "./store.js" */
/** @import { Item } from "./transcript-items.js" */

const END_SLACK_PX = 40;
const PRINTED_LINES = 12;

export class Transcript {
  /** The steps that a person has opened, or for edits closed. @type {Set<string>} */
  #toggled = new Set();
  #folds = 0;
  #items = memo();
  #keepsToEnd = true;
  #scrollTop = 0;

  /**
   * @param {Feed} feed
   * @param {Renderer} renderer
   */
  constructor(feed, renderer) {
    this.feed = feed;
    this.renderer = renderer;
  }

  /**
   * @param {KnownRun} run
   * @param {KnownRun[]} children
   */
  view(run, children) {
    const { entries, events, streamed, printed, reading } = this.feed;
    const heard = [entries.length, events.length, [...printed.values()].join(), children.length];
    const looks = [this.#folds, this.renderer.version, language];
    const items = this.#items([...heard, run.endedAt, run.isUntracked, ...looks], () => {
      const started = Map.groupBy(children, (it) => it.parentCallId);
      return h(
        "div.items",
        {},
        itemsOf(entries, events).map((item) => this.#item(item, run, started)),
      );
    });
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
      streamed?.text &&
        h(
          "div.markdown",
          { "data-streaming": !streamed.isWhole && !run.isUntracked },
          this.renderer.growingMarkdown(streamed.text),
        ),
      unreadSteers(events).map((message) =>
        h(
          "p.note",
          {},
          mark("waiting"),
          t(run.status ? "transcript.steerKept" : "transcript.steer", { message }),
        ),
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
   * @param {Map<unknown, KnownRun[]>} started Its children, by the call that started each.
   */
  #item(item, run, started) {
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
        return h("div.markdown", { key }, this.renderer.markdown(item.text));
      case "ended":
        return item.result.endedAt !== run.endedAt && h("div", { key }, outcome(item.result));
      case "reasoning":
        return this.#fold(key, t("transcript.reasoning"), () => h("p.said.hint", {}, item.text));
      case "compaction":
        return this.#fold(key, t("transcript.compaction"), () => item.content.map(part));
      case "note":
        return h(
          "div.note",
          { key },
          h("span.mark", { "data-tone": item.tone }, icon(item.icon)),
          h("div", {}, item.words),
        );
      case "call": {
        const { output } = item;
        const tone = output
          ? output.isError
            ? "failed"
            : "done"
          : run.status || run.isUntracked
            ? "stopped"
            : "working";
        const summary = [
          mark(tone),
          h("b", {}, item.tool),
          h("code", {}, gist(item.arguments)),
          h("span.unseen", {}, t(`call.${tone}`)),
        ];
        const showsDiff = isEdit(item.tool) && !output?.isError;
        const inside = () => [
          this.renderer.arguments(item.tool, item.arguments, output?.overwrite),
          output && h("div.output", {}, output.content.map(showsDiff ? withoutHunks : part)),
        ];
        const printed = !output && this.feed.printed.get(item.id);
        const childId = output?.childRunId ?? started.get(item.id)?.at(-1)?.runId;
        const child = started.get(item.id)?.find((it) => it.runId === childId);
        return this.#fold(key, summary, inside, {
          isNested: item.isNested,
          startsOpen: showsDiff,
          beside:
            childId &&
            h(
              "a",
              { href: href("runs", childId), title: child && titleOf(child) },
              t("transcript.openChild"),
            ),
          below: printed && h("pre.output.printed", {}, lastLines(printed)),
        });
      }
    }
  }

  /**
   * @param {string} key
   * @param {Child} summary
   * @param {() => Child} inside Is drawn only while it is open.
   * @param {{ isNested?: boolean, startsOpen?: boolean, beside?: Child, below?: Child }} more
   */
  #fold(key, summary, inside, { isNested, startsOpen = false, beside, below } = {}) {
    const isOpen = this.#toggled.has(key) !== startsOpen;
    const onclick = () => {
      this.#keepsToEnd = false;
      this.#folds++;
      if (!this.#toggled.delete(key)) this.#toggled.add(key);
    };
    return h(
      "div.step",
      { key, "data-nested": isNested },
      h("button", { "aria-expanded": String(isOpen), onclick }, summary, icon("chevron")),
      beside,
      isOpen && h("div.inside", {}, inside()),
      below,
    );
  }
}

/** @param {string} text */
const lastLines = (text) => text.trimEnd().split("\n").slice(-PRINTED_LINES).join("\n");

/**
 * An edit's result ends with the model's own copy of the diff.
 * @param {Content} content
 */
const withoutHunks = (content) =>
  part("text" in content ? { text: content.text.replace(/\n@@ .*/s, "") } : content);

/** @param {Content} content */
function part(content) {
  if ("text" in content) return h("p.said", {}, content.text);
  return h("img", {
    alt: t("transcript.image"),
    src: `data:${content.image.mediaType};base64,${content.image.data}`,
  });
}

/** @param {KnownRun} run */
export function outcome(run) {
  const { stopReason, error } = run;
  const why = error ? explain(error) : stopReason && t(`stop.${stopReason}`);
  return h(
    "div.note.ending",
    {},
    mark(toneOf(run)),
    h("div", {}, h("b", {}, stateName(run)), why && [" · ", why]),
  );
}

/** @param {KnownRun} run */
function ending(run) {
  const { worktree, protectedChanges } = run;
  const count = worktree?.changed.length ?? 0;
  return [
    outcome(run),
    count > 0 && h("p.note", {}, t("transcript.worktree", { count })),
    protectedChanges?.map((path) =>
      h("p.note", {}, mark("attention"), t("transcript.protected", { path })),
    ),
  ];
}
