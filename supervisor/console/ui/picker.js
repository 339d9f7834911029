// The panel that every picker opens. One is open at a time, and opening it changes nothing.

import { searchBox } from "./controls.js";
import { focusSoon, h, redraw, uniqueId } from "./dom.js";

/** @import { Child } from "./dom.js" */

let openId = "";

// Not on the press, since closing would move whatever that press was aimed at.
document.addEventListener(
  "click",
  ({ target }) => {
    if (!openId || !(target instanceof Element)) return;
    if (target.closest(`#${openId}, [data-opens=${openId}]`)) return;
    openId = "";
    redraw();
  },
  { capture: true },
);

export class PickerPanel {
  id = uniqueId();
  query = "";
  #height = 0;

  /** @param {() => unknown} refresh Is called on opening. */
  constructor(refresh) {
    this.refresh = refresh;
  }

  get isOpen() {
    return openId === this.id;
  }

  /** The props of the button that opens it. */
  trigger() {
    return {
      type: "button",
      "data-opens": this.id,
      "aria-expanded": String(this.isOpen),
      "aria-controls": this.isOpen && this.id,
      onclick: () => (this.isOpen ? this.close() : this.#open()),
    };
  }

  #open() {
    openId = this.id;
    this.query = "";
    this.#height = 0;
    this.refresh();
    focusSoon(`#${this.id} [type=search]`);
  }

  close() {
    openId = "";
    focusSoon(`[data-opens=${this.id}]`);
  }

  /**
   * @param {string} label
   * @param {() => Child} content Its `data-option` elements are what the arrow keys move between.
   */
  view(label, content) {
    if (!this.isOpen) return null;
    return h(
      "div.picker",
      {
        id: this.id,
        role: "group",
        "aria-label": label,
        onkeydown: (event) => this.#press(event),
        drawn: (panel) => this.#reveal(panel),
      },
      searchBox(label, this.query, (query) => (this.query = query)),
      content(),
    );
  }

  /**
   * Its rows come after it has opened, and may not fit on the screen.
   * @param {HTMLElement} panel
   */
  #reveal(panel) {
    if (panel.offsetHeight > this.#height) panel.scrollIntoView({ block: "nearest" });
    this.#height = panel.offsetHeight;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.isComposing) return;
    const selector = `#${this.id} :is([type=search], [data-option]:enabled)`;
    const stops = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
    const at = stops.findIndex((stop) => stop === event.target);
    if (event.key === "Escape") this.close();
    else if (event.key === "ArrowDown") stops[at + 1]?.focus();
    else if (event.key === "ArrowUp") stops[at - 1]?.focus();
    else if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement)) return;
    else if (at > 0) event.target.click();
    else if (this.query.trim()) this.#bestMatch()?.click();
    event.preventDefault();
  }

  #bestMatch() {
    const rows = /** @type {HTMLElement[]} */ ([
      ...document.querySelectorAll(`#${this.id} .options [data-option]`),
    ]);
    return rows.find((it) => it.dataset.option === this.query.trim()) ?? rows[0];
  }
}
