// Changes to one role that are not saved yet. Only what differs is sent.

import { hasCode } from "../client/connection.js";
import { Task } from "../ui/task.js";
import { BLANK, toolsOf, valuesOf } from "./values.js";

/** @import { FileScope, RoleDetail } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Values } from "./values.js" */
/** @typedef {Record<string, unknown>} Fields */

/** Removing one of these from an overlay would only uncover the role's own value. @type {Fields} */
const UNSET_IN_OVERLAY = { model: "inherit", thinking: "inherit", tools: "*" };

/** Files and messages spell a key in several ways. @param {string} key */
const plain = (key) => key.toLowerCase().replace(/[`_-]/g, "");

/** @type {(value: unknown) => string} */
const canonical = (value) =>
  JSON.stringify(Array.isArray(value) ? value.map(canonical).sort() : value);

export class Draft {
  /** @type {FileScope} */
  scope = "global";
  /** Saving deletes the role, or a built-in role's overlay. */
  isRemoving = false;
  saving = new Task();

  /**
   * @param {Fleet} fleet
   * @param {RoleDetail | null} role What is edited, or for a new role what is copied.
   * @param {boolean} isNew
   */
  constructor(fleet, role, isNew) {
    this.fleet = fleet;
    this.role = role;
    this.isNew = isNew;
    this.name = role ? (isNew ? `${role.name}-copy` : role.name) : "";
    this.saved = role ? valuesOf(role) : BLANK;
    /** @type {Values} */
    this.values = this.saved;
  }

  get isBuiltIn() {
    return !this.isNew && this.role?.source === "builtin";
  }

  get isDirty() {
    return (
      this.isRemoving || Object.keys(this.#changes()).length > 0 || (this.isNew && this.name !== "")
    );
  }

  /** @param {Partial<Values>} changes */
  set(changes) {
    this.values = { ...this.values, ...changes };
    if (this.faultyField() in changes) this.saving.error = null;
  }

  /** The field that the last refusal names, or "". */
  faultyField() {
    const { error } = this.saving;
    if (!error) return "";
    if (hasCode(error, "conflict")) return this.isNew ? "name" : "";
    if (error.message.includes("cannot name a role")) return "name";
    const named = /`[\w-]+`|read-only/.exec(error.message)?.[0] ?? "";
    return Object.keys(BLANK).find((key) => plain(key) === plain(named)) ?? "";
  }

  /** @param {keyof Values | "name"} field */
  errorAt(field) {
    return this.faultyField() === field ? this.saving.error?.message : undefined;
  }

  /** @returns {Promise<RoleDetail | null>} Null if the role is gone. */
  async save() {
    const { fleet, role, name } = this;
    const { cwd } = fleet;
    if (this.isNew || !role) {
      // A copy starts without the overlay, whose values the form shows.
      const shown = Object.entries(this.values).filter(([key]) => key in (role?.overlay ?? {}));
      const fields = { ...role?.overlay, ...Object.fromEntries(shown), ...this.#changes() };
      // An overlay adds to these, where it replaces other keys.
      if (role?.overlay.disallowedTools)
        fields.disallowedTools = [role.fields, role.overlay].flatMap((it) =>
          toolsOf(it.disallowedTools),
        );
      return fleet.call("role/create", {
        cwd,
        name: name.trim(),
        scope: this.scope,
        copyOf: role?.name,
        fields,
      });
    }
    if (this.isRemoving && !this.isBuiltIn) {
      await fleet.call("role/delete", { cwd, name, revision: role.revision });
      return null;
    }
    let latest = role;
    for (const [overlay, fields] of await this.#writes(role)) {
      latest = await fleet.call("role/update", {
        cwd,
        name,
        overlay,
        fields,
        revision: latest.revision,
      });
      // If a later write is refused, this one has still happened.
      [this.role, this.saved] = [latest, valuesOf(latest)];
    }
    return latest;
  }

  /** @returns {Fields} */
  #changes() {
    const differs = (/** @type {[string, unknown]} */ [key, value]) =>
      canonical(value) !== canonical(Reflect.get(this.saved, key));
    const changes = Object.fromEntries(Object.entries(this.values).filter(differs));
    // pi's `model: ID:LEVEL` holds both, so a change to one must write the other.
    const { model, thinking } = this.values;
    const isJoined = this.role?.fields.model === `${this.saved.model}:${this.saved.thinking}`;
    if (isJoined && ("model" in changes || "thinking" in changes))
      Object.assign(changes, { model, thinking });
    // Another tool's file may imply the switch, which a list with scopes does not.
    return "mcpServers" in changes ? { ...changes, loadMcp: this.values.loadMcp } : changes;
  }

  /**
   * Each change goes where it takes effect: to the overlay that sets its key, or else to the file.
   * @param {RoleDetail} role
   * @returns {Promise<[FileScope | null, Fields][]>}
   */
  async #writes({ name, fields: own, overlay }) {
    const { settings } = await this.fleet.call("config/get", {
      cwd: this.fleet.cwd,
      scope: "project",
    });
    const table = Object.entries(settings.roles ?? {}).find(
      ([role]) => role.toLowerCase() === name.toLowerCase(),
    );
    const inProject = Object.keys(table?.[1] ?? {}).map(plain);
    const changes = this.isRemoving
      ? Object.keys(overlay).map((key) => [key, null])
      : Object.entries(this.#changes());
    const places = Map.groupBy(/** @type {[string, unknown][]} */ (changes), ([key]) => {
      if (!(key in overlay)) return this.isBuiltIn ? "global" : null;
      return inProject.includes(plain(key)) ? "project" : "global";
    });
    // An overlay cannot unset these, so the file's own value has to go too.
    const uncovered = ["network", "maxDepth"].filter(
      (key) => key in overlay && key in own && this.#changes()[key] === null && !this.isBuiltIn,
    );
    for (const key of uncovered) places.set(null, [...(places.get(null) ?? []), [key, null]]);
    return [...places].map(([scope, entries]) => {
      /** @type {(entry: [string, unknown]) => [string, unknown]} */
      const written = ([key, value]) => [
        key,
        value ?? (scope && !this.isRemoving && key in own ? UNSET_IN_OVERLAY[key] : null) ?? null,
      ];
      return [scope, Object.fromEntries(entries.map(written))];
    });
  }
}
