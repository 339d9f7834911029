// Writes src/api.ts from the socket API's schema.
import { readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

/** @param {Record<string, object>} properties */
const record = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

/**
 * Respells what the generator would misread.
 * @param {string} key
 * @param {import("json-schema-to-typescript").JSONSchema} node
 */
function respell(key, node) {
  if (typeof node !== "object" || node === null || key === "properties") return node;
  const { $ref, oneOf, description, ...own } = node;
  if (own.properties && ($ref || oneOf))
    return { description, allOf: [own, $ref ? { $ref } : { oneOf }] };
  if ($ref) return { $ref };
  if (description && Object.keys(node).length === 1) return { description, tsType: "unknown" };
  return node;
}

const schema = JSON.parse(
  await readFile(new URL("../schema.json", import.meta.url), "utf8"),
  respell,
);
const methods = Object.entries(schema.methods).map(([name, method]) => [name, record(method)]);
const $defs = {
  ...schema.$defs,
  Methods: record(Object.fromEntries(methods)),
  Notifications: record(schema.notifications),
};
const root = record({
  methods: { $ref: "#/$defs/Methods" },
  notifications: { $ref: "#/$defs/Notifications" },
});
const types = await compile(/** @type {object} */ ({ ...root, $defs }), "Api", {
  additionalProperties: false,
  bannerComment: "/* eslint-disable */\n// Generated from protocol/schema.json.",
});
const version = `export const PROTOCOL_VERSION = ${schema.protocolVersion};\n`;
await writeFile(new URL("src/api.ts", import.meta.url), types + version);
