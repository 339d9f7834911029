// A stretch of days that ends today.

import { t } from "../i18n/index.js";

/** @import { UtcOffset } from "brood" */
/** @typedef {"1" | "7" | "30" | "90" | "all"} Period */

/** @type {Period[]} */
const PERIODS = ["1", "7", "30", "90", "all"];

const DAY_MS = 86_400_000;
const ALL_TIME_MS = 3650 * DAY_MS;

export const periodOptions = () =>
  PERIODS.map((it) => /** @type {const} */ ([it, t(`period.${it}`)]));

/**
 * The midnight at which it began, or null for all time.
 * @param {Period} period
 */
export function startOf(period) {
  if (period === "all") return null;
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() - Number(period) + 1).getTime();
}

/**
 * This browser's time zone since a time, as each offset that it has had.
 * @param {number | null} start
 */
export function utcOffsets(start) {
  /** @type {UtcOffset[]} */
  const offsets = [];
  const day = new Date(start ?? Date.now() - ALL_TIME_MS);
  // An offset that takes effect at noon moves no midnight by mistake.
  for (
    day.setHours(-12, 0, 0, 0);
    day.getTime() < Date.now() + DAY_MS;
    day.setDate(day.getDate() + 1)
  ) {
    const minutes = -day.getTimezoneOffset();
    if (minutes !== offsets.at(-1)?.minutes) offsets.push({ since: day.getTime(), minutes });
  }
  return offsets;
}
