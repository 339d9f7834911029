// The facts at the top of a run's pane.

import { cost, duration, moment, tokens } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { reworded } from "../ui/errors.js";
import { mark, stateName, timeSpent, toneOf, waitOf } from "./state.js";

/** @import { Event, Usage } from "brood" */
/** @import { Child } from "../ui/dom.js" */
/** @import { KnownRun } from "./store.js" */

const NAMED_HOSTS = 5;

/** @type {(usage: Usage) => string} */
const spend = (usage) => [cost(usage), tokens(usage)].filter(Boolean).join(" · ");

/** @type {(name: string, ...value: Child[]) => Child} */
const fact = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));

/**
 * @param {KnownRun} run
 * @param {Event[]} events
 * @param {number} now
 */
export function facts(run, events, now) {
  const { own, tree } = run.usage;
  const model = [run.model, run.thinking && ` · ${t(`thinking.${run.thinking}`)}`];
  const project = run.project ?? run.cwd;
  const reached = events.flatMap((it) =>
    it.type === "network/decision" && it.allowed ? it.host : [],
  );
  const hosts = [...new Set(reached)];
  const names = hosts.slice(0, NAMED_HOSTS).join(t("comma"));
  const count = hosts.length - NAMED_HOSTS;
  return [
    h(
      "dl.facts",
      {},
      fact(
        t("run.state"),
        mark(toneOf(run)),
        h("span", { role: "status" }, stateName(run)),
        waitOf(run) && ` · ${waitOf(run)}`,
      ),
      fact(t("start.role"), run.role),
      run.runner && fact(t("role.runner"), run.runner),
      run.cluster && fact(t("role.cluster"), run.cluster),
      fact(
        t("model.label"),
        model,
        h("span.hint", {}, ` · ${t(`modelSource.${run.modelSource}`)}`),
      ),
      fact(t("run.spend"), spend(own)),
      tree.requests > own.requests && fact(t("run.treeSpend"), spend(tree)),
      fact(t("run.time"), `${moment(run.createdAt)} · ${duration(timeSpent(run, now))}`),
      fact(t("run.project"), h("span", { title: project }, project.split("/").at(-1) || project)),
      names && fact(t("role.hosts"), count > 0 ? t("picker.andMore", { names, count }) : names),
    ),
    run.loginWarning && h("div.notice", {}, reworded("notice.runnerLogin", run.loginWarning)),
  ];
}
