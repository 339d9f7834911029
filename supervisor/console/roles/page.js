// The list of roles, beside the one that is open. A draft lasts while a person looks at others.

import { hasCode } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { backLink, fits, progress, searchBox } from "../ui/controls.js";
import { focusSoon, h } from "../ui/dom.js";
import { suitsPage } from "../ui/errors.js";
import { icon } from "../ui/icons.js";
import { go, href, route } from "../ui/route.js";
import { Fetched } from "../ui/task.js";
import { roleBadges } from "./badges.js";
import { Draft } from "./draft.js";
import { RoleEditor } from "./editor.js";
import { Overview } from "./overview.js";

/** @import { ListedRole, RoleDetail, Source } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Route } from "../ui/route.js" */

/** The key of the editor whose role has no file yet. */
const NEW = "";

/**
 * A role's name may lead to another's file unless it is in use, so then its source is in its key.
 * @param {ListedRole} role
 */
const keyOf = ({ name, source, status }) =>
  status === "usable" || status === "disabled" ? name : `${source}/${name}`;

/** @param {string} key */
function roleNamedBy(key) {
  const [, source, name = key] = /^(builtin|global|project)\/(.+)/s.exec(key) ?? [];
  return { name, source: /** @type {Source | undefined} */ (source) };
}

export class RolesPage {
  /** @type {Map<string, RoleEditor>} */
  #editors = new Map();
  /** @type {Fetched<unknown> | null} */
  #opening = null;
  #query = "";

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
    this.list = new Fetched(() => fleet.call("role/list", { cwd: fleet.cwd }));
    this.overview = new Overview(fleet, () => this.#load());
  }

  hasUnsaved() {
    return (
      this.overview.depth !== null || [...this.#editors.values()].some((it) => it.draft.isDirty)
    );
  }

  /** @param {Route} route */
  enter({ page, id }) {
    this.#load();
    if (page === "new-role") {
      if (!this.#editors.has(NEW)) this.#edit(NEW, new Draft(this.fleet, null, true));
      focusSoon("#name");
    } else if (id) {
      this.#open(id, false);
    }
  }

  #load() {
    void this.list.load();
    void this.overview.load();
  }

  /**
   * @param {string} key
   * @param {boolean} discards Whether a draft gives way to what is stored.
   */
  #open(key, discards) {
    const givesWay = () => discards || !this.#editors.get(key)?.draft.isDirty;
    this.#opening = new Fetched(async () => {
      const wanted = { cwd: this.fleet.cwd, ...roleNamedBy(key) };
      const role = await this.fleet.call("role/get", wanted).catch((error) => {
        if (hasCode(error, "unknown_role") && givesWay()) {
          this.#editors.delete(key);
          if (discards) go("roles");
        }
        throw error;
      });
      const editor = this.#editors.get(key);
      if (!editor) this.#edit(key, new Draft(this.fleet, role, false));
      else if (givesWay()) editor.reset(role);
      return role;
    });
    void this.#opening.load();
  }

  /**
   * @param {string} key
   * @param {Draft} draft
   */
  #edit(key, draft) {
    /** @param {RoleDetail | null} role */
    const leave = (role) => {
      this.#editors.delete(key);
      if (role) this.#edit(keyOf(role), editor.draft).hasSaved = true;
      go("roles", role ? keyOf(role) : "");
    };
    const editor = new RoleEditor(draft, {
      saved: (role) => (role && keyOf(role) === key ? this.#load() : leave(role)),
      discard: () => (key === NEW ? leave(null) : this.#open(key, true)),
      beginNew: (draft) => {
        const isInTheWay = key !== NEW && this.#editors.get(NEW)?.draft.isDirty;
        if (isInTheWay && !confirm(t("roles.replaceDraft"))) return;
        // With no original, it takes the place of this draft.
        if (!draft.role) this.#editors.delete(key);
        this.#edit(NEW, draft);
        go("new-role");
      },
    });
    this.#editors.set(key, editor);
    return editor;
  }

  view() {
    const { page, id } = route();
    const key = page === "new-role" ? NEW : id || null;
    const roles =
      this.list.value?.roles.filter((it) => fits(this.#query, it.name, it.description)) ?? [];
    const opening = () =>
      h("div.sheet", {}, backLink(href("roles")), this.#opening && progress(this.#opening));
    return h(
      "div.split",
      { key: "roles", "data-shows": page === "roles" && !id ? "list" : "pane" },
      h(
        "section.list",
        { "aria-label": t("nav.roles") },
        h(
          "div.heading",
          {},
          h("h2", {}, t("nav.roles")),
          h("a.button", { href: href("new-role") }, icon("plus"), t("roles.new")),
        ),
        h(
          "div.filters",
          {},
          searchBox(t("roles.search"), this.#query, (query) => (this.#query = query)),
        ),
        progress(this.list),
        h(
          "ul.roles",
          {},
          h(
            "li",
            {},
            h(
              "a",
              { href: href("catalog"), "aria-current": key === null },
              h("span.title", {}, t("catalog.title")),
              h("span.hint", {}, t("catalog.summary")),
            ),
          ),
          roles.map((role) => this.#row(role, id)),
        ),
      ),
      h(
        "section.pane",
        { key: `role ${key}`, "aria-label": t(key === null ? "catalog.title" : "editor.label") },
        key === null
          ? this.overview.view(this.list.value?.skipped ?? [])
          : (this.#editors.get(key)?.view() ?? opening()),
      ),
    );
  }

  /**
   * @param {ListedRole} role
   * @param {string} open
   */
  #row(role, open) {
    const [{ name, description, source, status, reason, problems }, key] = [role, keyOf(role)];
    // Of two roles with one name and one source, only the stronger can be opened.
    const isLink =
      status !== "shadowed" ||
      role === this.list.value?.roles.find((it) => it.name === name && it.source === source);
    const why = reason && suitsPage(reason) && reason;
    /** @type {(text: string, tone?: string) => Child} */
    const badge = (text, tone) => [" ", h("span.badge", { "data-tone": tone }, text)];
    return h(
      "li",
      {},
      h(
        isLink ? "a" : "div",
        isLink ? { href: href("roles", key), "aria-current": key === open } : {},
        h(
          "span",
          {},
          h("span.title", {}, name),
          badge(t(`source.${source}`)),
          status !== "usable"
            ? badge(t(`status.${status}`), "attention")
            : problems.length > 0 && badge(t("editor.problems"), "attention"),
          roleBadges(role),
          isLink && this.#editors.get(key)?.draft.isDirty && badge(t("roles.draft"), "working"),
        ),
        h("span.hint", {}, status === "shadowed" ? why || description : description || why),
      ),
    );
  }
}
