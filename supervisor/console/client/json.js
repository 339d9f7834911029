// JSON with its long integers kept as written, so that a card shows the id that the tool gets.

const { rawJSON } = /** @type {JSON & { rawJSON?: (text: string) => unknown }} */ (JSON);

/** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
const keepDigits = (_, value, context) =>
  rawJSON && context?.source && Number.isInteger(value) && !Number.isSafeInteger(value)
    ? rawJSON(context.source)
    : value;

/**
 * A reviver slows parsing several times over, so only text that may need one gets it.
 * @param {string} text
 */
export const parse = (text) => JSON.parse(text, /[^.\d]\d{16}/.test(text) ? keepDigits : undefined);
