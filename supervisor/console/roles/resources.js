// Skills, extensions or MCP servers: a short summary, and a picker behind a Choose button.

import { t } from "../i18n/index.js";
import { button, checkbox, fits, progress } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { suitsPage } from "../ui/errors.js";
import { PickerPanel } from "../ui/picker.js";
import { Fetched } from "../ui/task.js";
import { nameOf } from "./choices.js";

/** @import { Listing, McpSelection } from "brood" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Choice } from "./choices.js" */

const NAMES_IN_SUMMARY = 3;
const MAX_ROWS = 200;

export class ResourcePicker {
  /**
   * @param {"skills" | "extensions" | "mcpServers"} kind
   * @param {() => Promise<Listing[]>} list
   */
  constructor(kind, list) {
    this.kind = kind;
    this.installed = new Fetched(list);
    this.panel = new PickerPanel(() => this.installed.load());
  }

  /**
   * @template {string | McpSelection} T
   * @param {object} props
   * @param {true | T[]} props.chosen True is whatever is installed when a run starts.
   * @param {(installed: Listing[]) => Choice<T>[]} props.choices
   * @param {(chosen: T[]) => unknown} props.change
   * @param {Child} [props.error]
   */
  view({ chosen, choices, change, error }) {
    const { kind, panel, installed } = this;
    const label = t(`role.${kind}`);
    return h(
      "div.resource",
      { role: "group", "aria-label": label },
      h("div", {}, h("b", {}, label), h("p.hint", { id: `${panel.id}-summary` }, summary(chosen))),
      h(
        "button.button",
        { ...panel.trigger(), "aria-describedby": `${panel.id}-summary` },
        t("picker.choose"),
      ),
      error && h("div.error", { role: "alert" }, error),
      panel.view(t(`picker.${kind}`), () => [
        installed.value && this.#list(choices(installed.value), chosen, change),
        progress(installed),
        h(
          "div.actions",
          {},
          button(t("picker.close"), () => panel.close(), { "data-kind": "quiet" }),
        ),
      ]),
    );
  }

  /**
   * @template {string | McpSelection} T
   * @param {Choice<T>[]} choices
   * @param {true | T[]} selection
   * @param {(chosen: T[]) => unknown} change
   */
  #list(choices, selection, change) {
    const enabled = choices
      .filter((it) => it.status === "usable" && it.scope)
      .map((it) => it.entry);
    const chosen = selection === true ? enabled : selection;
    const names = new Set(chosen.map(nameOf));
    /** @type {(entries: T[], isOn: boolean) => void} */
    const set = (entries, isOn) => {
      const touched = new Set(entries.map(nameOf));
      change(
        isOn
          ? [...chosen, ...entries.filter((it) => !names.has(nameOf(it)))]
          : chosen.filter((it) => !touched.has(nameOf(it))),
      );
    };
    const count = enabled.filter((it) => names.has(nameOf(it))).length;
    const isAll = count > 0 && count === enabled.length;
    const found = choices.filter((it) =>
      fits(this.panel.query, it.name, it.scope ?? "", it.about ?? ""),
    );
    return [
      this.kind !== "mcpServers" &&
        h(
          "label.check.all",
          {},
          checkbox(isAll, () => set(enabled, !isAll), {
            indeterminate: count > 0 && !isAll,
            disabled: enabled.length === 0,
            "data-option": true,
          }),
          t("picker.all"),
          h("span.aside", { "aria-hidden": true }, `${count} / ${enabled.length}`),
        ),
      h(
        "div.options",
        {},
        found.slice(0, MAX_ROWS).map(({ entry, name, scope, status, about }) =>
          h(
            "label.check",
            { key: nameOf(entry) },
            checkbox(names.has(nameOf(entry)), (isOn) => set([entry], isOn), {
              "data-option": name,
            }),
            h(
              "span",
              {},
              h("span.title", {}, name),
              scope && [" ", h("span.badge", {}, t(`source.${scope}`))],
              status !== "usable" && [
                " ",
                h("span.badge", { "data-tone": "attention" }, t(`status.${status}`)),
              ],
              about &&
                (status === "usable" || suitsPage(about)) &&
                h("span.hint", { title: about }, " ", about),
            ),
          ),
        ),
        found.length > MAX_ROWS &&
          h("p.hint", {}, t("picker.more", { count: found.length - MAX_ROWS })),
        found.length === 0 && h("p.hint", {}, t(choices.length ? "noMatch" : "picker.empty")),
      ),
    ];
  }
}

/** @param {true | (string | McpSelection)[]} chosen */
function summary(chosen) {
  if (chosen === true) return t("picker.everything");
  const names = chosen.slice(0, NAMES_IN_SUMMARY).map(nameOf).join(t("comma"));
  const count = chosen.length - NAMES_IN_SUMMARY;
  return count > 0 ? t("picker.andMore", { names, count }) : names || t("picker.none");
}
