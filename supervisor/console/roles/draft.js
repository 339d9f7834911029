// Changes to one role that are not saved yet. Only what differs is sent.

import { ApiError } from "../client/connection.js";
import { Task } from "../ui/task.js";
import { BLANK } from "./values.js";

/** @import { FileScope, RoleDetail, RoleValues as Values } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */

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
  }

  /** The field that the last refusal names, or "". */
  faultyField() {
    const { error } = this.saving;
    const field = error instanceof ApiError ? (error.field ?? "") : "";
    return field === "name" || field in BLANK ? field : "";
  }

  /** @param {keyof Values | "name"} field */
  errorAt(field) {
    return this.faultyField() === field ? this.saving.error?.message : undefined;
  }

  /** @returns {Promise<RoleDetail | null>} Null if the role is gone. */
  async save() {
    const { fleet, role, name } = this;
    const { cwd } = fleet;
    const fields = this.#changes();
    if (this.isNew || !role) {
      const copy = { copyOf: role?.name, withOverlay: true };
      return fleet.call("role/create", { cwd, name: name.trim(), scope: this.scope, fields, ...copy });
    }
    const { revision } = role;
    if (!this.isRemoving)
      return fleet.call("role/update", { cwd, name, fields, effective: true, revision });
    await fleet.call("role/delete", { cwd, name, overlayOnly: this.isBuiltIn, revision });
    return this.isBuiltIn ? fleet.call("role/get", { cwd, name }) : null;
  }

  #changes() {
    const differs = (/** @type {[string, unknown]} */ [key, value]) =>
      canonical(value) !== canonical(Reflect.get(this.saved, key));
    return Object.fromEntries(Object.entries(this.values).filter(differs));
  }
}
