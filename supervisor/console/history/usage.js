// What runs have spent: a chart by day, and a table by model, role, project or day.

import { cost, number } from "../i18n/format.js";
import { language, t } from "../i18n/index.js";
import { progress, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Fetched } from "../ui/task.js";
import { periodOptions, startOf, utcOffsets } from "./period.js";

/** @import { UsageGrouping, UsageTotal } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Period } from "./period.js" */

const GROUPINGS = /** @type {const} */ (["model", "role", "project", "day"]);
const COLUMNS = /** @type {const} */ (["runs", "input", "cache", "output", "cost"]);
const REFRESH_MS = 3000;
const MAX_CHART_DAYS = 120;

export class UsagePage {
  /** @type {Period} */
  #period = "7";
  /** @type {UsageGrouping} */
  #by = "model";
  #loadedAt = 0;

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.report = new Fetched(async () => {
      const [since, by] = [startOf(this.#period), this.#by];
      const period = { since, utcOffsets: utcOffsets(since) };
      const [days, groups] = await Promise.all([
        fleet.call("usage/get", { ...period, by: "day" }),
        fleet.call("usage/get", { ...period, by }),
      ]);
      return { since, by, days: days.rows, groups: groups.rows };
    });
  }

  enter() {
    this.#loadedAt = Date.now();
    void this.report.load();
  }

  refresh() {
    if (Date.now() - this.#loadedAt > REFRESH_MS) this.enter();
  }

  /**
   * @param {Period} period
   * @param {UsageGrouping} by
   */
  #show(period, by) {
    [this.#period, this.#by] = [period, by];
    this.enter();
  }

  view() {
    const report = this.report.value;
    const period = select(this.#period, periodOptions(), (it) => this.#show(it, this.#by), {
      "aria-label": t("period.label"),
    });
    const grouping = select(
      this.#by,
      GROUPINGS.map((it) => [it, t(`usage.by.${it}`)]),
      (it) => this.#show(this.#period, it),
      { "aria-label": t("usage.by") },
    );
    return h(
      "section.pane",
      { key: "usage", "aria-label": t("nav.usage") },
      h(
        "div.sheet.usage",
        {},
        h("div.heading", {}, h("h2", {}, t("nav.usage")), h("div.actions", {}, period, grouping)),
        progress(this.report),
        report &&
          (report.days.length === 0
            ? h("p.empty", {}, t("usage.none"))
            : [chart(report.days, report.since), table(report.by, report.groups)]),
      ),
    );
  }
}

/** @param {UsageTotal} row */
const tokensOf = (row) => row.inputTokens + row.outputTokens + row.cacheWriteTokens;

/** @type {(rows: UsageTotal[], count: (row: UsageTotal) => number) => number} */
const sum = (rows, count) => rows.reduce((all, row) => all + count(row), 0);

/** @param {UsageTotal[]} rows */
function costOf(rows) {
  if (rows.every((it) => typeof it.cost !== "number")) return t("usage.unpriced");
  const known = cost({ cost: sum(rows, (it) => it.cost ?? 0) });
  return rows.some((it) => it.unpricedRequests > 0) ? t("usage.atLeast", { cost: known }) : known;
}

/** @param {UsageTotal[]} rows */
const tokenCount = (rows) =>
  t("run.tokens", { count: number(sum(rows, tokensOf), { notation: "compact" }) });

/**
 * Bars of dollars, or of tokens if nothing had a price.
 * @param {UsageTotal[]} days
 * @param {number | null} since
 */
function chart(days, since) {
  const isPriced = days.some((it) => it.cost);
  const size = (/** @type {UsageTotal} */ row) => (isPriced ? (row.cost ?? 0) : tokensOf(row));
  const words = isPriced ? costOf : tokenCount;
  const starts = days.map((it) => new Date(`${it.key}T00:00`).getTime());
  const [first, last] = [Math.min(since ?? Infinity, ...starts), Math.max(Date.now(), ...starts)];
  const bars = [];
  for (const day = new Date(first); day.getTime() <= last; day.setDate(day.getDate() + 1)) {
    const key = new Date(day.getTime() - day.getTimezoneOffset() * 60_000).toISOString();
    const label = day.toLocaleDateString(language, { month: "short", day: "numeric" });
    bars.push({ label, rows: days.filter((it) => key.startsWith(it.key)) });
  }
  const shown = bars.slice(-MAX_CHART_DAYS);
  const most = Math.max(...shown.map((it) => sum(it.rows, size)), Number.MIN_VALUE);
  return h(
    "div.card",
    {},
    h("p", {}, h("b.total", {}, costOf(days)), h("span.hint", {}, ` ${tokenCount(days)}`)),
    h(
      "ol.chart",
      { "aria-label": t("usage.chart"), "data-is-roomy": shown.length <= 7 },
      shown.map(({ label, rows }) => {
        const amount = rows.length > 0 ? words(rows) : "";
        return h(
          "li",
          { title: `${label} ${amount}`, vars: { part: sum(rows, size) / most } },
          h("span.amount", {}, amount),
          h("span.column"),
          h("span.day", {}, label),
        );
      }),
    ),
  );
}

/**
 * @param {UsageGrouping} by
 * @param {UsageTotal[]} rows
 */
function table(by, rows) {
  const compact = (/** @type {number} */ count) => number(count, { notation: "compact" });
  const headings = [t(`usage.by.${by}`), ...COLUMNS.map((it) => t(`usage.${it}`))];
  const row = (/** @type {UsageTotal} */ it) => [
    number(it.runs),
    compact(it.inputTokens),
    compact(it.cacheReadTokens + it.cacheWriteTokens),
    compact(it.outputTokens),
    costOf([it]),
  ];
  return h(
    "div.card",
    {},
    h(
      "table",
      {},
      h(
        "tr",
        {},
        headings.map((it) => h("th", { scope: "col" }, it)),
      ),
      rows.map((it) =>
        h(
          "tr",
          { key: it.key },
          h("th", { scope: "row" }, it.key),
          row(it).map((cell) => h("td", {}, cell)),
        ),
      ),
    ),
  );
}
