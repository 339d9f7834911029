// A run's state in words, an icon and a tone.

import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

/** @import { RunState, RunStatus, Wait } from "brood" */
/** @import { IconName } from "../ui/icons.js" */
/** @import { KnownRun } from "./store.js" */

/** @type {Record<RunState | RunStatus, IconName>} */
const TONES = {
  awaitingApproval: "attention",
  queued: "waiting",
  starting: "working",
  running: "working",
  stopping: "waiting",
  ended: "stopped",
  completed: "done",
  failed: "failed",
  cancelled: "stopped",
  interrupted: "stopped",
};

/** @param {KnownRun} run */
export const toneOf = (run) =>
  run.waits?.some(({ kind }) => kind === "approval" || kind === "answer")
    ? "attention"
    : TONES[run.isUntracked ? "ended" : (run.status ?? run.state)];

/** @param {IconName} tone */
export const mark = (tone) => h("span.mark", { "data-tone": tone }, icon(tone));

/** @param {KnownRun} run */
export const stateName = (run) =>
  t(`state.${run.isUntracked ? "untracked" : (run.status ?? run.state)}`);

/** @param {KnownRun} run */
export const titleOf = (run) => run.description || run.role;

/** @param {KnownRun} run */
export const isWorkflow = (run) => Array.isArray(run.failures);

/**
 * The times at which it was live, without those between an end and a resume.
 * @param {KnownRun} run
 * @param {number} now
 */
export const attemptsOf = (run, now) => [
  ...(run.earlierAttempts ?? []),
  {
    sessionId: run.sessionId,
    startedAt: run.resumedAt ?? run.createdAt,
    endedAt: run.endedAt ?? now,
  },
];

/** @type {(run: KnownRun, now: number) => number} */
export const timeSpent = (run, now) =>
  attemptsOf(run, now).reduce((all, it) => all + it.endedAt - it.startedAt, 0);

/** @param {KnownRun} run */
export function waitOf({ waits = [] }) {
  const parts = waits.map((wait) => {
    const count = wait.count > 1 ? ` ×${wait.count}` : "";
    return wordsOf(wait) + (wait.detail ? ` (${wait.detail})` : count);
  });
  return parts.length ? t("wait.for", { what: parts.join(t("comma")) }) : "";
}

/** @param {Wait} wait */
function wordsOf(wait) {
  if (wait.kind === "tool") return wait.tool;
  if (wait.kind === "mcpServer") return t("wait.mcpServer", { name: wait.name });
  if (wait.kind === "approval" && wait.tool) return t("wait.approvalOf", { tool: wait.tool });
  return t(`wait.${wait.kind}`);
}
