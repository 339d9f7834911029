// One role's form, and what saves, discards, copies or deletes it.

import { hasCode } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { backLink, button, failure, form, submit } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { explainProblem, trustLink } from "../ui/errors.js";
import { href } from "../ui/route.js";
import { Draft } from "./draft.js";
import { withoutEffect } from "./effects.js";
import { RoleFields } from "./fields.js";

/** @import { RoleDetail } from "brood" */
/**
 * @typedef {object} Owner
 * @property {(role: RoleDetail | null) => unknown} saved
 * @property {() => unknown} discard
 * @property {(draft: Draft) => unknown} beginNew
 */

export class RoleEditor {
  hasSaved = false;

  /**
   * @param {Draft} draft
   * @param {Owner} owner
   */
  constructor(draft, owner) {
    this.draft = draft;
    this.owner = owner;
    this.fields = new RoleFields(draft.fleet);
  }

  view() {
    const { draft } = this;
    const { saving, isDirty } = draft;
    const role = draft.isNew ? null : draft.role;
    const isInForce =
      draft.caveats.size === 0 && role?.status !== "blocked" && !this.fields.modelProblem(draft);
    const saved = isInForce ? t("editor.saved") : h("span.error", {}, t("editor.savedInVain"));
    const state = isDirty ? t("editor.unsaved") : this.hasSaved && saved;
    const removal = t(draft.isBuiltIn ? "editor.willReset" : "editor.willDelete");
    return form(
      "form.editor",
      () => (isDirty || draft.isNew) && this.#save(),
      h(
        "div.scroll",
        {},
        h(
          "div.sheet",
          {},
          h(
            "div.heading",
            {},
            backLink(href("roles")),
            h("h2", {}, role?.name ?? t("roles.new")),
            role && this.#actions(role),
          ),
          role && origin(role),
          this.fields.view(draft),
        ),
      ),
      h(
        "div.savebar",
        {},
        !draft.faultyField() && failure(saving.error, this.#remedy()),
        h("p.hint", { role: "status" }, draft.isRemoving ? h("span.error", {}, removal) : state),
        (isDirty || draft.isNew) &&
          button(t("editor.discard"), () => this.#discard(), { "data-kind": "quiet" }),
        submit(t("save"), (isDirty || draft.isNew) && !saving.isBusy),
      ),
    );
  }

  #remedy() {
    const { draft } = this;
    if (hasCode(draft.saving.error, "conflict"))
      return button(t("editor.rebase"), () => draft.saving.run(() => draft.rebase()));
    if (hasCode(draft.saving.error, "unknown_role") && !draft.isRemoving)
      return button(t("editor.asNew"), () => this.owner.beginNew(draft.asNew()));
    return null;
  }

  /** @param {RoleDetail} role */
  #actions(role) {
    const { draft } = this;
    const canRemove = !draft.isBuiltIn || Object.keys(role.overlay).length > 0;
    const removing = { "data-kind": "danger", "aria-pressed": String(draft.isRemoving) };
    return h(
      "div.actions",
      {},
      role.status !== "shadowed" &&
        button(t("editor.copy"), () => this.owner.beginNew(new Draft(draft.fleet, role, true))),
      canRemove &&
        button(
          t(draft.isBuiltIn ? "editor.reset" : "editor.delete"),
          () => (draft.isRemoving = !draft.isRemoving),
          removing,
        ),
    );
  }

  /**
   * Starts again from a role as it is stored.
   * @param {RoleDetail} role
   */
  reset(role) {
    const { fleet, caveats, role: before } = this.draft;
    this.draft = new Draft(fleet, role, false);
    if (role.revision === before?.revision) this.draft.caveats = caveats;
  }

  #discard() {
    this.hasSaved = false;
    this.owner.discard();
    focusSoon(".savebar [type=submit]");
  }

  async #save() {
    const { draft } = this;
    await draft.saving.run(async () => {
      const sent = draft.values;
      const role = await draft.save();
      // What was typed while the save was on its way is still a draft.
      const later = Object.entries(draft.values).filter(
        ([key, value]) => value !== Reflect.get(sent, key),
      );
      if (role) this.reset(role);
      if (role && !draft.isRemoving) this.draft.caveats = withoutEffect(draft.saved, sent, role);
      this.draft.set(Object.fromEntries(later));
      this.hasSaved = true;
      this.owner.saved(role);
    });
    if (draft.faultyField()) focusSoon(`#${draft.faultyField()}`);
  }
}

/** @param {RoleDetail} role */
function origin({ source, path, status, problemDetails: problems = [], overlay }) {
  const overlaid = Object.keys(overlay).length > 0 && source !== "builtin" && path;
  return [
    h(
      "p.hint",
      {},
      h("span.badge", {}, t(`source.${source}`)),
      " ",
      source === "builtin" ? t("editor.builtIn") : path,
      overlaid && ` · ${t("editor.overlaid")}`,
    ),
    problems.length > 0 &&
      h(
        "ul.notice",
        { "aria-label": t("editor.problems") },
        problems.map((problem) => h("li", {}, explainProblem(problem))),
      ),
    status === "blocked" && h("div.actions", {}, trustLink()),
  ];
}
