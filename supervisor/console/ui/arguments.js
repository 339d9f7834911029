// A tool's arguments, for a person to read.

import { parse } from "../client/json.js";
import { h } from "./dom.js";

const GIST_CHARACTERS = 200;
/** Control, zero-width and direction marks, which could make a command look like another. */
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}]/gu;

/** @param {unknown} value */
export function shown(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return text.replace(INVISIBLE, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {unknown} given A value, or the text that a model wrote, which may not be JSON.
 * @returns {[string, unknown][]}
 */
function named(given) {
  if (typeof given === "object" && given !== null) return Object.entries(given);
  try {
    const parsed = parse(String(given));
    return typeof parsed === "object" && parsed !== null ? Object.entries(parsed) : [["", given]];
  } catch {
    return [["", given]];
  }
}

/** @param {string} text */
const isLong = (text) => text.length > GIST_CHARACTERS || text.includes("\n");

/**
 * Long values come last, so that a file's content does not push its path out of sight.
 * @param {unknown} given
 */
export const argumentList = (given) =>
  h(
    "dl.arguments",
    {},
    named(given)
      .map(([name, value]) => ({ name: shown(name), text: shown(value) }))
      .sort((one, other) => Number(isLong(one.text)) - Number(isLong(other.text)))
      .map(({ name, text }) => h("div", {}, h("dt", {}, name), h("dd", {}, text))),
  );

/** @param {string} given */
export function gist(given) {
  const values = new Map(named(given));
  const telling = ["description", "command", "pattern", "path"].find((name) => values.has(name));
  const parts = telling ? [values.get(telling)] : [...values.values()];
  return parts
    .map((it) => shown(typeof it === "string" ? it.slice(0, GIST_CHARACTERS) : it))
    .join(" ")
    .slice(0, GIST_CHARACTERS);
}
