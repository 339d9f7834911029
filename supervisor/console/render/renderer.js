// Draws answers and edits. The supervisor parses them, and until it has they are shown as written.

import { number } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { argumentList, shown } from "../ui/arguments.js";
import { button } from "../ui/controls.js";
import { h, redraw } from "../ui/dom.js";
import { markdownView } from "./markdown.js";

/** @import { DiffLine, FileDiff, Markdown, RenderedCall } from "brood" */
/** @import { Connection } from "../client/connection.js" */

const LINES_AT_ONCE = 400;
const SIGNS = { same: " ", removed: "-", added: "+", note: "" };

/** @param {string} tool */
export const isEdit = (tool) => tool === "edit" || tool === "write";

export class Renderer {
  /** Rises whenever it would draw something differently. */
  version = 0;
  /** @type {Map<string, Markdown | null>} */
  #texts = new Map();
  /** @type {Map<string, RenderedCall | null>} */
  #calls = new Map();
  /** How many of its lines each long diff shows. @type {WeakMap<FileDiff, number>} */
  #shownLines = new WeakMap();
  /** The last of a growing text that was parsed. */
  #growing = { text: "", nodes: /** @type {Markdown["nodes"]} */ ([]), isAsking: false };

  /** @param {Connection["call"]} call */
  constructor(call) {
    this.call = call;
  }

  /** @param {string} text */
  markdown(text) {
    const parsed = this.#once(this.#texts, text, () => this.call("render/markdown", { text }));
    return parsed ? parsed.nodes.map((it) => markdownView(it)) : h("p", {}, text);
  }

  /**
   * The same for a reply that is still arriving, with one request at a time.
   * @param {string} text
   */
  growingMarkdown(text) {
    const last = this.#growing;
    if (text !== last.text && !last.isAsking) {
      last.isAsking = true;
      this.call("render/markdown", { text }).then(
        ({ nodes }) => {
          this.#growing = { text, nodes, isAsking: false };
          redraw();
        },
        () => (last.isAsking = false),
      );
    }
    const isSameReply = last.text && text.startsWith(last.text);
    return isSameReply ? last.nodes.map((it) => markdownView(it)) : h("p", {}, text);
  }

  /**
   * A call's arguments, with an edit as a diff.
   * @param {string} tool
   * @param {unknown} given A value, or the text that a model wrote.
   * @param {FileDiff | null} [overwrite] Is shown in place of a whole file.
   */
  arguments(tool, given, overwrite) {
    if (!isEdit(tool)) return argumentList(given);
    const text = typeof given === "string" ? given : JSON.stringify(given);
    const ask = () => this.call("render/call", { tool, arguments: text });
    const call = this.#once(this.#calls, text, ask);
    if (!call?.diffs.length) return argumentList(given);
    return [
      Object.keys(call.rest).length > 0 && argumentList(call.rest),
      call.diffs.map((file) => this.diff(file.isWholeFile && overwrite ? overwrite : file)),
    ];
  }

  /** @param {FileDiff} file */
  diff(file) {
    const { path, isWholeFile, lines } = file;
    const count = this.#shownLines.get(file) ?? LINES_AT_ONCE;
    const showMore = () => {
      this.#shownLines.set(file, count * 4);
      this.version++;
    };
    /** @type {(kind: "added" | "removed") => string} */
    const total = (kind) => SIGNS[kind] + number(lines.filter((it) => it.kind === kind).length);
    return h(
      "figure.diff",
      {},
      h(
        "figcaption",
        {},
        h("code", {}, shown(path)),
        isWholeFile && h("span.badge", {}, t("diff.wholeFile")),
        h("span.aside", {}, total("added"), !isWholeFile && ` ${total("removed")}`),
      ),
      lines.slice(0, count).map(lineView),
      lines.length > count &&
        button(t("showMore", { count: number(lines.length - count) }), showMore, {
          "data-kind": "quiet",
        }),
    );
  }

  /**
   * @template T
   * @param {Map<string, T | null>} cache
   * @param {string} key
   * @param {() => Promise<T>} ask
   */
  #once(cache, key, ask) {
    if (!cache.has(key)) {
      cache.set(key, null);
      ask().then(
        (value) => {
          cache.set(key, value);
          this.version++;
          redraw();
        },
        () => cache.delete(key),
      );
    }
    return cache.get(key);
  }
}

/** @param {DiffLine} line */
const lineView = ({ kind, parts }) =>
  h(
    "div.line",
    { "data-kind": kind },
    h("span.sign", {}, SIGNS[kind]),
    h(
      "span",
      {},
      parts.map((part, index) => (index === 1 && part ? h("mark", {}, shown(part)) : shown(part))),
    ),
  );
