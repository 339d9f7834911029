// A run's state in words, an icon and a tone.

import { isKey, t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

/** @import { RunState, RunStatus } from "brood" */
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
  /approval of|an answer/.test(run.waitingFor ?? "") ? "attention" : TONES[run.status ?? run.state];

/** @param {IconName} tone */
export const mark = (tone) => h("span.mark", { "data-tone": tone }, icon(tone));

/** @param {KnownRun} run */
export const stateName = (run) => t(`state.${run.status ?? run.state}`);

/** @param {KnownRun} run */
export const titleOf = (run) => run.description || run.role;

/**
 * The supervisor lists what a run waits for in English. A phrase with no translation is a tool's name.
 * @param {KnownRun} run
 */
export function waitOf({ waitingFor }) {
  if (!waitingFor) return "";
  const parts = waitingFor.split(", ").map((part) => {
    const [phrase = "", count] = part.split(" ×");
    const key = `wait.${phrase}`;
    const tool = /^approval of (.*)/.exec(phrase)?.[1];
    const words = tool ? t("wait.approvalOf", { tool }) : isKey(key) ? t(key) : phrase;
    return count ? `${words} ×${count}` : words;
  });
  return t("wait.for", { what: parts.join(t("comma")) });
}
