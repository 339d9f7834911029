// The values of a role's form.

/** @import { RoleValues as Values } from "brood" */

/** @type {Values} */
export const BLANK = {
  enabled: true,
  description: "",
  prompt: "",
  model: null,
  allowParentModelOverride: false,
  thinking: null,
  runner: null,
  cluster: null,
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
