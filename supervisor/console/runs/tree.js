// A tree of runs that the keyboard can walk. It draws only the rows in sight.

import { h, uniqueId } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { go } from "../ui/route.js";
import { toneOf } from "./state.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Row } from "./rows.js" */

/** Rows drawn beyond each edge, so that a scroll shows no gap. */
const SPARE_ROWS = 8;

export class RunTree {
  /** @type {Set<string>} */
  folded = new Set();
  #id = uniqueId();
  /** The run that the keyboard is on. */
  #cursor = "";
  #selected = "";
  #scrollTop = 0;
  #height = 0;
  /** The element, while it stands at `#scrollTop`. Until then each draw scrolls it. @type {Element | null} */
  #placed = null;
  /** The top row of the last draw, which stays in place when runs are added above it. */
  #anchor = { runId: "", index: 0 };

  /** @param {number} rowHeight In pixels. */
  constructor(rowHeight) {
    this.rowHeight = rowHeight;
  }

  /**
   * @param {string} label
   * @param {Row[]} rows
   * @param {string} selected
   * @param {(row: Row) => Child} content
   */
  view(label, rows, selected, content) {
    const indexOf = (/** @type {string} */ id) => rows.findIndex((it) => it.run.runId === id);
    const anchor = indexOf(this.#anchor.runId);
    if (anchor >= 0 && anchor !== this.#anchor.index && this.#scrollTop > 0) {
      this.#placed = null;
      this.#scrollTop += (anchor - this.#anchor.index) * this.rowHeight;
    }
    if (selected !== this.#selected && this.#height > 0 && indexOf(selected) >= 0) {
      this.#selected = selected;
      this.#moveTo(rows, indexOf(selected));
    }
    const cursor = Math.max(indexOf(this.#cursor), 0);
    const inSight = Math.ceil(innerHeight / this.rowHeight);
    const first = Math.min(
      Math.floor(this.#scrollTop / this.rowHeight),
      Math.max(rows.length - inSight, 0),
    );
    this.#anchor = { runId: rows[first]?.run.runId ?? "", index: first };
    const isDrawn = (/** @type {number} */ index) =>
      index === cursor || (index >= first - SPARE_ROWS && index <= first + inSight + SPARE_ROWS);
    return h(
      "div.tree",
      {
        id: this.#id,
        role: "tree",
        tabindex: 0,
        "aria-label": label,
        "aria-activedescendant": `${this.#id}-${rows[cursor]?.run.runId}`,
        vars: { rows: rows.length, "row-height": `${this.rowHeight}px` },
        onscroll: (/** @type {Event} */ { target }) =>
          (this.#scrollTop = /** @type {Element} */ (target).scrollTop),
        onkeydown: (event) => this.#press(event, rows),
        drawn: (tree) => this.#scroll(tree),
      },
      rows.flatMap((row, index) =>
        isDrawn(index)
          ? this.#row(row, index, row.run.runId === selected, index === cursor, content(row))
          : [],
      ),
    );
  }

  /**
   * @param {Row} row
   * @param {number} index
   * @param {boolean} isSelected
   * @param {boolean} isCursor
   * @param {Child} content
   */
  #row({ run, level, position, siblings, isOpen }, index, isSelected, isCursor, content) {
    /** @param {MouseEvent} event */
    const fold = (event) => {
      event.stopPropagation();
      this.#fold(run.runId);
    };
    return h(
      "div.row",
      {
        key: run.runId,
        id: `${this.#id}-${run.runId}`,
        role: "treeitem",
        "aria-level": level,
        "aria-posinset": position,
        "aria-setsize": siblings,
        "aria-expanded": isOpen !== null && String(isOpen),
        "aria-selected": String(isSelected),
        "data-cursor": isCursor,
        "data-tone": toneOf(run),
        vars: { index, level },
        onclick: () => go("runs", (this.#cursor = run.runId)),
      },
      isOpen === null
        ? h("span.fold")
        : h("span.fold", { key: "fold", onclick: fold }, icon("chevron")),
      content,
    );
  }

  /** @param {HTMLElement} tree */
  #scroll(tree) {
    // A hidden tree has no place, and gets its old one back.
    if (tree.clientHeight === 0) {
      this.#placed = null;
    } else {
      if (tree !== this.#placed) tree.scrollTop = this.#scrollTop;
      [this.#placed, this.#scrollTop, this.#height] = [tree, tree.scrollTop, tree.clientHeight];
    }
  }

  /**
   * Puts the keyboard on a row, and brings it into sight.
   * @param {Row[]} rows
   * @param {number} wish
   */
  #moveTo(rows, wish) {
    const index = Math.min(Math.max(wish, 0), rows.length - 1);
    const top = index * this.rowHeight;
    this.#placed = null;
    this.#cursor = rows[index]?.run.runId ?? "";
    this.#scrollTop = Math.min(top, Math.max(this.#scrollTop, top + this.rowHeight - this.#height));
  }

  /** @param {string} runId */
  #fold(runId) {
    if (!this.folded.delete(runId)) this.folded.add(runId);
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Row[]} rows
   */
  #press(event, rows) {
    const at = Math.max(
      rows.findIndex((it) => it.run.runId === this.#cursor),
      0,
    );
    const row = rows[at];
    if (!row || event.altKey || event.metaKey) return;
    const page = Math.floor(this.#height / this.rowHeight);
    const move = (/** @type {number} */ index) => this.#moveTo(rows, index);
    const { runId, parentRunId } = row.run;
    const parent = rows.findIndex((it) => it.run.runId === parentRunId);
    /** @type {Record<string, () => unknown>} */
    const keys = {
      ArrowDown: () => move(at + 1),
      ArrowUp: () => move(at - 1),
      PageDown: () => move(at + page),
      PageUp: () => move(at - page),
      Home: () => move(0),
      End: () => move(rows.length),
      ArrowRight: () => (row.isOpen === false ? this.#fold(runId) : row.isOpen && move(at + 1)),
      ArrowLeft: () => (row.isOpen ? this.#fold(runId) : parent >= 0 && move(parent)),
      Enter: () => go("runs", runId),
    };
    if (keys[event.key]) event.preventDefault();
    keys[event.key]?.();
  }
}
