// The supervisor's refusals in the person's language. It writes English, for a terminal.

import { ApiError } from "../client/connection.js";
import { language, t } from "../i18n/index.js";
import { h } from "./dom.js";
import { href } from "./route.js";

/** @import { ErrorCode, NoticeCode, RoleProblem } from "brood" */
/** @import { Key } from "../i18n/index.js" */
/** @import { Child } from "./dom.js" */

/** More exact words for a code at one field. @type {Record<string, Key>} */
const AT_FIELD = {
  "invalid_params name": "error.badName",
  "conflict name": "error.nameTaken",
  "invalid_params readOnly": "error.staysReadOnly",
  "invalid_role description": "error.needsDescription",
};

/**
 * Whether the supervisor's own words suit this page: they are in its language, and name no command.
 * @param {string} message
 */
export const suitsPage = (message) => language === "en" && !/`(brood |--)/.test(message);

/**
 * The clauses of the supervisor's words that suit the page, or else the page's own words. Whatever
 * is not shown whole is folded below.
 * @param {Key} key
 * @param {string} message
 * @returns {Child}
 */
export function reworded(key, message) {
  if (suitsPage(message)) return message;
  const clauses = message.split(/(?<=[;.]) /);
  const cause = clauses.slice(
    0,
    clauses.findIndex((it) => !suitsPage(it)),
  );
  return [cause.join(" ").replace(/;$/, "") || t(key), details(message)];
}

/** @param {string} message */
const details = (message, open = false) =>
  h("details", { open }, h("summary", {}, t("error.details")), h("span", { lang: "en" }, message));

/**
 * The page's own words, with the supervisor's reason for them.
 * @param {string} words
 * @param {string} reason
 * @returns {Child}
 */
export const withReason = (words, reason) =>
  language === "en" ? `${words}: ${reason}` : [words, details(reason)];

/**
 * @param {{ code?: NoticeCode | null, text: string }} notice
 * @returns {Child}
 */
export function explainNotice({ code, text }) {
  if (!code) return text;
  // The page has no words for what others say, so that stays in sight.
  if (code === "extension" || code === "runnerMessage" || code === "other")
    return language === "en" ? text : [t(`notice.${code}`), details(text, true)];
  return [reworded(`notice.${code}`, text), code === "untrusted" && trustLink()];
}

/**
 * @param {Error | { code: ErrorCode, message: string, field?: string | null }} error
 * @returns {Child}
 */
export function explain(error) {
  if (error instanceof Error && !(error instanceof ApiError))
    return reworded("error.internal", error.message);
  const { code, field, message } = error;
  if (code === "disconnected") return t("error.disconnected");
  return [
    reworded(AT_FIELD[`${code} ${field}`] ?? `error.${code}`, message),
    code === "untrusted" && trustLink(),
  ];
}

/** @param {RoleProblem} problem */
export const explainProblem = ({ code, message }) => reworded(`problem.${code}`, message);

export const trustLink = () => h("a.button", { href: href("catalog") }, t("start.review"));
