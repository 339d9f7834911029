// The one model picker, with its thinking menu. The supervisor supplies every row.

import { hasCode } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { failure, field, fits, progress, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { explain } from "../ui/errors.js";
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
 * @property {boolean} [inherits] With no pick, the model is that of whichever parent starts the run.
 * @property {{ model?: Child, thinking?: Child }} [errors]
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
  /** Pins made since it opened. Their rows move only when it next opens. @type {Map<string, boolean>} */
  #pins = new Map();
  /** What each name that is in no row stands for. @type {Map<string, Fetched<ModelOption>>} */
  #resolved = new Map();

  /**
   * @param {Connection["call"]} call
   * @param {() => { sessionId?: string, cwd?: string }} place Whose pins and catalog it lists.
   */
  constructor(call, place) {
    this.call = call;
    this.place = place;
    this.choices = new Fetched(() => call("model/choices", place()));
    this.panel = new PickerPanel(() => this.load());
  }

  async load() {
    for (const resolved of this.#resolved.values()) void resolved.load();
    await this.choices.load();
    this.#pins.clear();
  }

  /**
   * Whether the supervisor knows no such model, or its provider lists others and not this one.
   * @param {string} name
   */
  isUnknown(name) {
    const { modelChoices = [], problems = [] } = this.choices.value ?? {};
    if (modelChoices.some((it) => it.section === "catalog" && it.model === name)) return false;
    const { value, error } = this.#resolve(name);
    const listed = modelChoices.filter(
      (it) => it.section === "catalog" && it.providerId === value?.providerId,
    );
    const isMissing =
      listed.length > 0 &&
      !listed.some((it) => it.model === value?.model) &&
      !problems.some((it) => it.providerId === value?.providerId);
    return isMissing || hasCode(error, "unknown_model");
  }

  /** @param {string} model */
  #resolve(model) {
    const known = this.#resolved.get(model);
    if (known) return known;
    const resolved = new Fetched(() => this.call("model/resolve", { ...this.place(), model }));
    this.#resolved.set(model, resolved);
    void resolved.load();
    return resolved;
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
  #levels({ known = [], fallback, inherits }, model) {
    const name = model ?? fallback ?? "";
    if (!name && inherits) return EVERY_LEVEL;
    const rows = [...known, ...(this.choices.value?.modelChoices ?? [])];
    const row = rows.find((it) => it.model === name) ?? this.#resolve(name).value;
    return row?.thinkingLevels ?? EVERY_LEVEL;
  }

  /** @param {Props} props */
  #list(props) {
    const { pick, fallback } = props;
    const all = this.choices.value?.modelChoices ?? props.known ?? [];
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
        // What was only typed is no match, so Enter takes it last.
        "data-option": all.some((it) => it.model === model) ? model : "",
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
                this.#pin(model, this.#pins.get(model) ?? pinned.has(model)),
              ),
            ),
          rows.length > MAX_ROWS &&
            h("p.hint", {}, t("picker.more", { count: rows.length - MAX_ROWS })),
        )
      );
    });
    const isUnlisted = query && !all.some((it) => it.model === query);
    const problems = this.choices.value?.problems ?? [];
    return [
      h(
        "div.options",
        {},
        fits(query, t("model.default")) &&
          h(
            "div.choice",
            {},
            option(null, fallback ? t("model.defaultIs", { model: fallback }) : t("model.default")),
          ),
        sections,
        isUnlisted && h("div.choice", {}, option(query, t("model.typed", { model: query }))),
      ),
      problems.map(({ providerId: provider, error }) =>
        h("div.notice", {}, t("model.unlisted", { provider }), " ", explain(error)),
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
        this.#pins.set(model, !isPinned);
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
