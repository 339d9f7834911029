// What holds for all roles: the catalog as a parent gets it, the global depth, and the project's trust.

import { t } from "../i18n/index.js";
import {
  backLink,
  button,
  failure,
  field,
  form,
  progress,
  select,
  submit,
} from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { explain, reworded, suitsPage } from "../ui/errors.js";
import { href } from "../ui/route.js";
import { Fetched, Task } from "../ui/task.js";
import { DEPTHS } from "./fields.js";

/** @import { ConfigFile, ProjectTrust, Skipped } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */

export class Overview {
  /** The depth that is picked and not saved. @type {string | null} */
  depth = null;
  #saving = new Task();
  #trusting = new Task();

  /**
   * @param {Fleet} fleet
   * @param {() => unknown} changed
   */
  constructor(fleet, changed) {
    this.fleet = fleet;
    this.changed = changed;
    this.preview = new Fetched(() => fleet.call("role/preview", { cwd: fleet.cwd }));
    this.config = new Fetched(() => fleet.call("config/get", { cwd: fleet.cwd }));
    this.trust = new Fetched(() => fleet.call("trust/get", { cwd: fleet.cwd }));
  }

  load() {
    return Promise.all([this.preview.load(), this.config.load(), this.trust.load()]);
  }

  /** @param {Skipped[]} skipped */
  view(skipped) {
    const { preview, config, trust } = this;
    return h(
      "div.sheet",
      {},
      h("div.heading", {}, backLink(href("roles")), h("h2", {}, t("catalog.title"))),
      trust.value && this.#trust(trust.value),
      h(
        "div.card",
        {},
        h("h3", {}, t("catalog.preview")),
        h("p.hint", {}, t("catalog.previewHint")),
        preview.value && h("pre.output", {}, preview.value.text),
        progress(preview),
      ),
      config.value && this.#depth(config.value),
      progress(config),
      skipped.length > 0 &&
        h(
          "div.card",
          {},
          h("h3", {}, t("catalog.skipped")),
          skipped.map(({ path, reason }) =>
            h(
              "div",
              {},
              h("code", {}, path),
              h("div.hint", {}, reworded("error.invalid_role", reason)),
            ),
          ),
        ),
    );
  }

  /** @param {ConfigFile} config */
  #depth({ settings, limits, problems }) {
    const stored = String(depthIn(settings.limits));
    const inForce = depthIn(limits) ?? "";
    const save = async () => {
      const maxDepth = JSON.parse(this.depth ?? stored);
      this.config.value = await this.fleet.call("config/update", {
        cwd: this.fleet.cwd,
        settings: { limits: { maxDepth } },
      });
      this.depth = null;
    };
    const about = {
      id: "global-depth",
      label: t("catalog.depth"),
      hint: t("catalog.depthHint", { depth: inForce }),
      error: this.#saving.error && explain(this.#saving.error),
    };
    return form(
      "form.card",
      () => this.depth !== null && this.#saving.run(save),
      problems.length > 0 &&
        h(
          "ul.notice",
          {},
          problems.map((problem) => h("li", {}, reworded("error.invalid_config", problem))),
        ),
      field(about, (props) =>
        select(
          this.depth ?? stored,
          [["null", t("model.default")], ...DEPTHS],
          (depth) => (this.depth = depth === stored ? null : depth),
          props,
        ),
      ),
      h("div.actions", {}, submit(t("save"), this.depth !== null)),
    );
  }

  /** @param {ProjectTrust} trust */
  #trust({ entries, digest }) {
    const blocked = entries.filter((it) => it.blocked);
    // Once trusted, a config that cannot be read would stop every run in the project.
    const hasBadConfig = blocked.some((it) => it.kind === "config" && !it.summary);
    const grant = () =>
      this.#trusting.run(() =>
        this.fleet
          .call("trust/grant", { cwd: this.fleet.cwd, digest })
          .finally(() => this.changed()),
      );
    return (
      blocked.length > 0 &&
      h(
        "div.card",
        { "data-tone": "attention" },
        h("h3", {}, t("trust.title")),
        h("p.hint", {}, t("trust.hint")),
        blocked.map((it) =>
          h(
            "div",
            {},
            h("b", {}, it.name),
            " ",
            h("span.badge", {}, t(`trust.${it.kind}`)),
            h("p.said", {}, it.summary),
            it.summary
              ? it.blocked && suitsPage(it.blocked) && h("p.hint", {}, it.blocked)
              : h("div.error", {}, reworded("error.invalid_config", it.blocked ?? "")),
          ),
        ),
        failure(this.#trusting.error),
        hasBadConfig && h("p.notice", {}, t("trust.mendFirst")),
        h(
          "div.actions",
          {},
          hasBadConfig ? button(t("trust.recheck"), this.changed) : button(t("trust.grant"), grant),
        ),
      )
    );
  }
}

/**
 * @param {unknown} limits
 * @returns {number | null}
 */
const depthIn = (limits) =>
  Object.entries(limits ?? {}).find(([key]) => /^max.?depth$/i.test(key))?.[1] ?? null;
