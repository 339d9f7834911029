// Changes to one role that are not saved yet. Only what differs is sent.

import { ApiError } from "../client/connection.js";
import { explain } from "../ui/errors.js";
import { Task } from "../ui/task.js";
import { BLANK } from "./values.js";

/** @import { FileScope, RoleDetail, RoleValues as Values } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Child } from "../ui/dom.js" */

/** @type {(value: unknown) => string} */
const canonical = (value) =>
  JSON.stringify(Array.isArray(value) ? value.map(canonical).sort() : value);

export class Draft {
  /** @type {FileScope} */
  scope = "global";
  /** Saving deletes the role, or a built-in role's overlay. */
  isRemoving = false;
  saving = new Task();
  /** Why fields of the last save took no effect. @type {Map<string, () => Child>} */
  caveats = new Map();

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
    this.saved = role?.values ?? BLANK;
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
    for (const key of Object.keys(changes)) this.caveats.delete(key);
  }

  /** Lays the changes over the role, or the original of a copy, as it is now. */
  async rebase() {
    if (!this.role) return;
    const [{ name, source }, { cwd }] = [this.role, this.fleet];
    const role = await this.fleet.call("role/get", { cwd, name, source });
    const values = { ...role.values, ...this.#changes() };
    [this.role, this.saved, this.values, this.isRemoving] = [role, role.values, values, false];
  }

  /** The same form as a new role, for one whose file or original is gone. */
  asNew() {
    const draft = new Draft(this.fleet, null, true);
    const scope = this.isNew ? this.scope : this.role?.source === "project" ? "project" : "global";
    return Object.assign(draft, { name: this.name, scope, values: this.values });
  }

  /** The field that the last refusal names, or "". */
  faultyField() {
    const { error } = this.saving;
    const field = error instanceof ApiError ? (error.field ?? "") : "";
    return field === "name" || field in BLANK ? field : "";
  }

  /** @param {keyof Values | "name"} field */
  errorAt(field) {
    const { error } = this.saving;
    return error && this.faultyField() === field ? explain(error) : this.caveats.get(field)?.();
  }

  /** @returns {Promise<RoleDetail | null>} Null if the role is gone. */
  async save() {
    const { fleet, role, name } = this;
    const { cwd } = fleet;
    const fields = this.#changes();
    if (this.isNew || !role) {
      const copy = { copyOf: role?.name, revision: role?.revision, withOverlay: true };
      return fleet.call("role/create", {
        cwd,
        name: name.trim(),
        scope: this.scope,
        fields,
        ...copy,
      });
    }
    const { revision, source } = role;
    if (!this.isRemoving)
      return fleet.call("role/update", { cwd, name, source, fields, effective: true, revision });
    const overlayOnly = this.isBuiltIn;
    await fleet.call("role/delete", { cwd, name, source, overlayOnly, revision });
    return this.isBuiltIn ? fleet.call("role/get", { cwd, name, source }) : null;
  }

  #changes() {
    const differs = (/** @type {[string, unknown]} */ [key, value]) =>
      canonical(value) !== canonical(Reflect.get(this.saved, key));
    return Object.fromEntries(Object.entries(this.values).filter(differs));
  }
}
