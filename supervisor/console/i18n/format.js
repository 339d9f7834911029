// Numbers and times, in the person's language.

import { language, t } from "./index.js";

/** @import { Usage } from "brood" */

/** @type {Map<string, Intl.NumberFormat>} */
const formats = new Map();

/**
 * @param {number} value
 * @param {Intl.NumberFormatOptions} options
 */
export function number(value, options = {}) {
  // A format is slow to make, and a list uses the same few in every row.
  const key = language + JSON.stringify(options);
  const format = formats.get(key) ?? new Intl.NumberFormat(language, options);
  formats.set(key, format);
  return format.format(value);
}

/** @param {Usage} usage */
export function tokens({ inputTokens, outputTokens, cacheWriteTokens }) {
  return t("run.tokens", {
    count: number(inputTokens + outputTokens + cacheWriteTokens, { notation: "compact" }),
  });
}

/** @param {Pick<Usage, "cost">} usage */
export function cost({ cost }) {
  if (typeof cost !== "number") return "";
  const minimumFractionDigits = cost < 1 ? 4 : 2;
  return number(cost, {
    style: "currency",
    currency: "USD",
    currencyDisplay: "narrowSymbol",
    minimumFractionDigits,
  });
}

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] =
    ms < 1000
      ? ["millisecond", 1]
      : ms < 120_000
        ? ["second", 1000]
        : ms < 7_200_000
          ? ["minute", 60_000]
          : ["hour", 3_600_000];
  const value = Math.max(ms, 0) / size;
  return number(value, {
    style: "unit",
    unit,
    unitDisplay: "narrow",
    maximumFractionDigits: value < 10 ? 1 : 0,
  });
}

/** @param {number} at */
export function moment(at) {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return new Date(at).toLocaleString(language, {
    dateStyle: isToday ? undefined : "medium",
    timeStyle: "short",
  });
}
