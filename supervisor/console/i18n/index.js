// The page's own words, in the person's language.

import { en } from "./en.js";
import { zhHans } from "./zh-hans.js";
import { zhHant } from "./zh-hant.js";

/** @typedef {keyof typeof en} Key */

export const LANGUAGES = {
  en: { name: "English", words: en },
  "zh-Hans": { name: "简体中文", words: zhHans },
  "zh-Hant": { name: "繁體中文", words: zhHant },
};

/** @type {keyof typeof LANGUAGES} */
export let language = "en";

/**
 * Takes the first of these language tags that the page has words for.
 * @param {string[]} wishes
 */
export function setLanguage(...wishes) {
  const tag = wishes.find((it) => /^(en|zh)\b/.test(it)) ?? "en";
  const { script } = new Intl.Locale(tag).maximize();
  language = script === "Hans" || script === "Hant" ? `zh-${script}` : "en";
}

/**
 * @param {Key} key
 * @param {Record<string, string | number>} values What stands in for each `{name}`.
 */
export const t = (key, values = {}) =>
  LANGUAGES[language].words[key].replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
