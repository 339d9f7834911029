// A role as the form's values. Lists keep their entries as written, so that a save loses none.

/** @import { McpSelection, RoleDetail, Thinking } from "brood" */
/**
 * Each is named as the API names that field. Null is a key that the role does not set.
 * @typedef {object} Values
 * @property {boolean} enabled
 * @property {string} description
 * @property {string} prompt
 * @property {string | null} model
 * @property {boolean} allowParentModelOverride
 * @property {Thinking | null} thinking
 * @property {string[] | null} tools
 * @property {boolean} readOnly
 * @property {boolean | null} network
 * @property {number | null} maxDepth
 * @property {true | string[]} skills
 * @property {true | string[]} extensions
 * @property {boolean} codeMode
 * @property {boolean} loadMcp
 * @property {(McpSelection | string)[]} mcpServers
 */

/** @type {Values} */
export const BLANK = {
  enabled: true,
  description: "",
  prompt: "",
  model: null,
  allowParentModelOverride: false,
  thinking: null,
  tools: null,
  readOnly: false,
  network: null,
  maxDepth: null,
  skills: [],
  extensions: [],
  codeMode: false,
  loadMcp: false,
  mcpServers: [],
};

/**
 * Splits at commas, but not at those within `Bash(git add:*, ls)`.
 * @param {unknown} written
 * @returns {string[]}
 */
const entriesOf = (written, entry = /(?:\([^)]*\)|[^,\n])+/g) =>
  [written]
    .flat()
    .flatMap((it) => (typeof it === "string" || typeof it === "number" ? String(it) : []))
    .flatMap((it) => it.match(entry) ?? [])
    .map((it) => it.trim())
    .filter(Boolean);

/**
 * Spaces and semicolons part tools too.
 * @param {unknown} written
 */
export const toolsOf = (written) => entriesOf(written, /(?:\((?:\([^()]*\)|[^)])*\)|[^,;\s])+/g);

/** @param {unknown} written */
function flag(written) {
  if (/^(true|yes|on|all|\*)$/i.test(String(written))) return true;
  return /^(false|no|off|none)$/i.test(String(written)) ? false : null;
}

/**
 * @param {unknown} written
 * @param {unknown} load Another tool's switch for the same list.
 */
function selection(written, load) {
  const isAll = Array.isArray(written) ? null : flag(written ?? load);
  if (isAll === false || flag(load) === false) return [];
  return isAll ?? entriesOf(written);
}

/**
 * @param {RoleDetail} role
 * @returns {Values}
 */
export function valuesOf(role) {
  const written = { ...role.fields, ...role.overlay };
  const isToolList = Array.isArray(written.tools) || typeof written.tools === "string";
  const unresolved = entriesOf(written.mcpServers).filter(
    (name) => !role.mcpServers.some((it) => it.name === name),
  );
  return {
    enabled: role.status !== "disabled" && flag(written.enabled) !== false,
    description: role.description,
    prompt: role.prompt,
    model: role.model ?? null,
    allowParentModelOverride: role.allowParentModelOverride,
    thinking: role.thinking ?? null,
    tools:
      written.tools === undefined || written.tools === "*"
        ? null
        : isToolList
          ? toolsOf(written.tools)
          : role.tools,
    readOnly: role.readOnly,
    network: flag(written.network),
    maxDepth:
      written.maxDepth === undefined || written.maxDepth === null ? null : Number(written.maxDepth),
    skills: selection(written.skills, written.loadSkills),
    extensions: selection(written.extensions, written.loadExtensions),
    codeMode: role.codeMode,
    loadMcp: role.loadMcp,
    mcpServers: [
      ...role.mcpServers.map((it) => (it.tools ? it : { scope: it.scope, name: it.name })),
      ...unresolved,
    ],
  };
}
