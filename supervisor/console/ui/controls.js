// The form controls that every page uses.

import { t } from "../i18n/index.js";
import { h } from "./dom.js";
import { explain } from "./errors.js";
import { icon } from "./icons.js";

/** @import { Child, Props } from "./dom.js" */
/** @import { Fetched } from "./task.js" */
/** @typedef {{ id: string, label: string, hint?: string | false, error?: Child }} Labelled */

/**
 * `data-kind` is `primary`, `quiet` or `danger`.
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Props} props
 */
export const button = (label, onclick, props = {}) =>
  h("button.button", { type: "button", onclick, ...props }, label);

/**
 * It stays focusable while there is nothing to submit, so that saving does not lose the focus.
 * @param {string} label
 * @param {boolean} isReady
 */
export const submit = (label, isReady) =>
  h(
    "button.button",
    { type: "submit", "data-kind": "primary", "aria-disabled": !isReady, onclick: firstClickOnly },
    label,
  );

/**
 * What a click set off may be over before the second half of a double click comes.
 * @param {MouseEvent} event
 */
const firstClickOnly = (event) => event.detail > 1 && event.preventDefault();

/**
 * Ctrl+Enter or ⌘+Enter submits it from any field.
 * @param {string} selector
 * @param {() => unknown} send
 * @param {Child[]} children
 */
export function form(selector, send, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && onsubmit(event);
  return h(selector, { onsubmit, onkeydown, novalidate: true }, children);
}

/** @param {Event} event */
const target = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);

/**
 * @param {"input" | "textarea"} tag
 * @param {string} value
 * @param {(value: string) => unknown} change
 * @param {Props} props
 */
export function textBox(tag, value, change, props) {
  /** @param {Event} event */
  const oninput = (event) => change(target(event).value);
  return h(tag, { value, oninput, autocomplete: "off", ...props });
}

/**
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => unknown} change
 */
export const searchBox = (label, value, change) =>
  textBox("input", value, change, { type: "search", "aria-label": label, placeholder: label });

/**
 * Whether every word of a search is in these texts.
 * @param {string} query
 * @param {string[]} texts
 */
export function fits(query, ...texts) {
  const text = texts.join(" ").toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/**
 * @template {string} T
 * @param {T} value
 * @param {(readonly [NoInfer<T>, string])[]} options Each value with its label.
 * @param {(value: T) => unknown} change
 * @param {Props} props
 */
export function select(value, options, change, props) {
  /** @param {Event} event */
  const onchange = (event) => change(/** @type {T} */ (target(event).value));
  const rows = options.map(([value, label]) => h("option", { key: value, value }, label));
  return h("select", { value, onchange, ...props }, rows);
}

/**
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 * @param {Props} props
 */
export function checkbox(checked, change, props = {}) {
  /** @param {Event} event */
  const onchange = (event) => change(target(event).checked);
  return h("input", { type: "checkbox", checked, onchange, ...props });
}

/** @param {Labelled} about */
const described = ({ id, error }) => ({
  id,
  "aria-describedby": `${id}-notes`,
  "aria-invalid": Boolean(error),
});

/** @param {Labelled} about */
const notes = ({ id, hint, error }) =>
  h(
    "div.notes",
    { id: `${id}-notes` },
    error && h("div.error", { role: "alert" }, error),
    hint && h("p.hint", {}, hint),
  );

/**
 * @param {Labelled} about
 * @param {(props: Props) => Child} control Is given what ties it to its label, hint and error.
 */
export const field = (about, control) =>
  h(
    "div.field",
    {},
    h("label", { for: about.id }, about.label),
    control(described(about)),
    notes(about),
  );

/**
 * @param {Labelled} about
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 */
export function toggle(about, checked, change, disabled = false) {
  const control = checkbox(checked, change, { ...described(about), role: "switch", disabled });
  return h("div.toggle", {}, control, h("label", { for: about.id }, about.label), notes(about));
}

/**
 * @param {Error | null} error
 * @param {Child} remedy
 */
export const failure = (error, remedy = null) =>
  error && h("div.error", { role: "alert" }, explain(error), remedy);

/**
 * Says that a value is on its way, or why it did not come.
 * @param {Fetched<unknown>} fetched
 */
export function progress(fetched) {
  if (!fetched.error) return fetched.value === null && h("p.hint", {}, t("loading"));
  return h(
    "div.retry",
    {},
    failure(fetched.error),
    button(t("retry"), () => fetched.load()),
  );
}

/**
 * Shown only where the list and the pane do not fit side by side.
 * @param {string} href
 */
export const backLink = (href) => h("a.back", { href, "aria-label": t("back") }, icon("back"));
