// Which of the changes that were just saved take no effect.

import { t } from "../i18n/index.js";
import { explainProblem } from "../ui/errors.js";
import { nameOf } from "./choices.js";
import { BUILT_IN } from "./tools.js";

/** @import { RoleDetail, RoleValues as Values } from "brood" */
/** @import { Child } from "../ui/dom.js" */

/** @param {unknown} value */
const spelled = (value) => JSON.stringify(typeof value === "string" ? value.trim() : value);

/**
 * @param {Values} before
 * @param {Values} sent
 * @param {RoleDetail} role As it is now.
 * @returns {Map<string, () => Child>} For each such field, the reason.
 */
export function withoutEffect(before, sent, role) {
  /** @type {Map<string, () => Child>} */
  const reasons = new Map();
  const keys = /** @type {(keyof Values)[]} */ (Object.keys(sent));
  const changed = keys.filter((key) => spelled(sent[key]) !== spelled(before[key]));
  for (const key of changed) {
    if (spelled(role.values[key]) === spelled(before[key]))
      reasons.set(key, () => t("effect.overruled"));
  }
  const added = (sent.tools ?? []).filter((it) => !before.tools?.includes(it));
  const held = role.tools.map((it) => it.replace(/\(.*/s, ""));
  const removed = added.filter((it) => BUILT_IN.includes(it) && !held.includes(it));
  const unknown = role.problemDetails?.find((it) => it.code === "unknownTool");
  if (unknown && added.some((it) => !BUILT_IN.includes(it) && unknown.message.includes(it)))
    reasons.set("tools", () => explainProblem(unknown));
  else if (removed.length > 0 && before.tools && role.status === "usable")
    reasons.set("tools", () => t("effect.toolsRemoved", { names: removed.join(t("comma")) }));

  const wanted = sent.mcpServers.map(nameOf);
  const kept = role.values.mcpServers.map(nameOf).filter((it) => !wanted.includes(it));
  if (changed.includes("mcpServers") && kept.length > 0)
    reasons.set("mcpServers", () => t("effect.serversKept", { names: kept.join(t("comma")) }));
  return reasons;
}
