// A stretch of days that ends today.

import { t } from "../i18n/index.js";

/** @typedef {"1" | "7" | "30" | "90" | "all"} Period */

/** @type {Period[]} */
const PERIODS = ["1", "7", "30", "90", "all"];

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
