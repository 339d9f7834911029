// The one model picker, with its thinking menu. The supervisor supplies every row.

import { t } from "../i18n/index.js";
import { failure, field, fits, progress, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { PickerPanel } from "../ui/picker.js";
import { Fetched, Task } from "../ui/task.js";

/** @import { ModelOption, Thinking, ThinkingChoice } from "brood" */
/** @import { Connection } from "../client/connection.js" */
/** @import { Child } from "../ui/dom.js" */
/**
 * @typedef {{ model: string | null, thinking: Thinking | null }} Pick
 * @typedef {object} Props
 * @property {Pick} pick
 * @property {(pick: Pick) => unknown} change
 * @property {string | null} [fallback] The model that runs with no pick, if that is known.
 * @property {ModelOption[]} [known] Rows that came with a request.
 * @property {{ model?: string, thinking?: string }} [errors]
 * @property {Child} [beside] Goes between the model and the thinking menu.
 */

/** @type {Pick} */
export const NO_PICK = { model: null, thinking: null };

/** For a model that is not known until a run starts. @type {ThinkingChoice[]} */
const EVERY_LEVEL = ["inherit", "off", "minimal", "low", "medium", "high", "xhigh", "max"];
const SECTIONS = /** @type {const} */ (["pinned", "recent", "catalog"]);
/** The rest of a long catalog is left to searching. */
const MAX_ROWS = 100;

export class ModelPicker {
  #pinning = new Task();

  /**
   * @param {Connection["call"]} call
   * @param {() => { sessionId?: string, cwd?: string }} place Whose pins and catalog it lists.
   */
  constructor(call, place) {
    this.call = call;
    this.place = place;
    this.choices = new Fetched(async () => (await call("model/choices", place())).modelChoices);
    this.panel = new PickerPanel(() => this.choices.load());
  }

  /** @param {Props} props */
  view(props) {
    const { pick, change, fallback, errors } = props;
    const { id } = this.panel;
    const offered = this.#levels(props, pick.model);
    /** @type {ThinkingChoice} */
    const level = pick.thinking ?? "inherit";
    const levels = offered.includes(level) ? offered : [...offered, level];
    const name =
      pick.model ?? (fallback ? t("model.defaultIs", { model: fallback }) : t("model.default"));
    return [
      field({ id: `${id}-model`, label: t("model.label"), error: errors?.model }, (labelled) => [
        h(
          "button.trigger",
          { ...labelled, ...this.panel.trigger(), "aria-label": `${t("model.label")}: ${name}` },
          h("span", {}, name),
        ),
        this.panel.view(t("model.search"), () => this.#list(props)),
      ]),
      props.beside,
      field(
        { id: `${id}-thinking`, label: t("thinking.label"), error: errors?.thinking },
        (labelled) =>
          select(
            level,
            levels.map((it) => [it, t(`thinking.${it}`)]),
            (it) => change({ ...pick, thinking: it === "inherit" ? null : it }),
            labelled,
          ),
      ),
    ];
  }

  /**
   * @param {Props} props
   * @param {string | null} model
   */
  #levels({ known = [], fallback }, model) {
    const rows = [...known, ...(this.choices.value ?? [])];
    return rows.find((it) => it.model === (model ?? fallback))?.thinkingLevels ?? EVERY_LEVEL;
  }

  /** @param {Props} props */
  #list(props) {
    const { pick, fallback } = props;
    const all = this.choices.value ?? props.known ?? [];
    const query = this.panel.query.trim();
    const pinned = new Set(all.filter((it) => it.section === "pinned").map((it) => it.model));

    /** @type {(model: string | null, label: string) => Child} */
    const option = (model, label) => {
      const onclick = () => {
        const keeps = pick.thinking && this.#levels(props, model).includes(pick.thinking);
        props.change({ model, thinking: keeps ? pick.thinking : null });
        this.panel.close();
      };
      const about = {
        type: "button",
        "data-option": true,
        "aria-current": model === pick.model,
        onclick,
      };
      return h("button.option", about, icon("check"), h("span", {}, label));
    };
    const sections = SECTIONS.map((section) => {
      const rows = all.filter((it) => it.section === section && fits(query, it.model));
      return (
        rows.length > 0 &&
        h(
          "div",
          { role: "group", "aria-label": t(`model.${section}`) },
          h("p.section", { "aria-hidden": true }, t(`model.${section}`)),
          rows
            .slice(0, MAX_ROWS)
            .map(({ model }) =>
              h(
                "div.choice",
                { key: model },
                option(model, model),
                this.#pin(model, pinned.has(model)),
              ),
            ),
          rows.length > MAX_ROWS &&
            h("p.hint", {}, t("picker.more", { count: rows.length - MAX_ROWS })),
        )
      );
    });
    const isUnlisted = query && !all.some((it) => it.model === query);
    return [
      h(
        "div.options",
        {},
        h(
          "div.choice",
          {},
          option(null, fallback ? t("model.defaultIs", { model: fallback }) : t("model.default")),
        ),
        sections,
        isUnlisted && h("div.choice", {}, option(query, t("model.typed", { model: query }))),
      ),
      progress(this.choices),
      failure(this.#pinning.error),
    ];
  }

  /**
   * @param {string} model
   * @param {boolean} isPinned
   */
  #pin(model, isPinned) {
    const onclick = () =>
      this.#pinning.run(async () => {
        await this.call("model/pin", { ...this.place(), model, pinned: !isPinned });
        await this.choices.load();
        this.panel.keepFocus();
      });
    const about = {
      type: "button",
      "aria-label": t("model.pin", { model }),
      "aria-pressed": String(isPinned),
      onclick,
    };
    return h("button.pin", about, icon("pin"));
  }
}
