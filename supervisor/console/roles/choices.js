// The rows of a resource picker: what is installed, and every saved entry that matches none of it.

/** @import { Availability, Listing, McpSelection } from "brood" */
/**
 * `entry` is what the role stores when the row is chosen.
 * @template T
 * @typedef {object} Choice
 * @property {T} entry
 * @property {string} name
 * @property {Listing["source"] | null} scope
 * @property {Availability | "unknown" | "ambiguous"} status
 * @property {string} [about]
 */

/** @param {string | McpSelection} entry */
export const nameOf = (entry) =>
  typeof entry === "string" ? entry : `${entry.scope}:${entry.name}`;

/** @param {Listing} listing */
const fullName = ({ source, name }) => `${source}:${name}`;

/** One listing for each scope and name, a usable one if there is any. @type {<T extends Listing>(listings: T[]) => T[]} */
const distinct = (listings) =>
  [...Map.groupBy(listings, fullName).values()].flatMap(
    (same) => same.find((it) => it.status === "usable") ?? same.slice(0, 1),
  );

/**
 * Skills or extensions.
 * @param {(Listing & { description?: string })[]} installed
 * @param {string[]} kept Entries that are chosen, or were when the role was last saved.
 * @param {string[]} unresolved Those of them that the supervisor found nothing single for.
 * @returns {Choice<string>[]}
 */
export function namedChoices(installed, kept, unresolved) {
  /** @type {(entry: string, among: Listing[]) => Listing[]} */
  const answering = (entry, among) => {
    const all = among.filter((it) =>
      [it.name, fullName(it)].some((name) => name.toLowerCase() === entry.toLowerCase()),
    );
    return all.some((it) => it.status === "usable")
      ? all.filter((it) => it.status === "usable")
      : all;
  };
  const listings = distinct(installed);
  /** @type {Map<Listing, string>} */
  const chosenAs = new Map();
  /** @type {Choice<string>[]} */
  const strays = [];
  for (const entry of new Set(kept)) {
    const [first, second] = answering(entry, listings);
    const isAmbiguous =
      answering(entry, installed).length > 1 &&
      unresolved.includes(entry) &&
      first?.status === "usable";
    if (first && !second && !isAmbiguous && !chosenAs.has(first)) chosenAs.set(first, entry);
    else
      strays.push({
        entry,
        name: entry,
        scope: null,
        status: isAmbiguous ? "ambiguous" : (first?.status ?? "unknown"),
      });
  }
  const namesakes = Map.groupBy(listings, (it) => it.name.toLowerCase());
  const rows = listings.map((it) => {
    const isShared =
      namesakes.get(it.name.toLowerCase())?.length !== 1 ||
      strays.some(({ entry }) => entry === it.name);
    const entry = chosenAs.get(it) ?? (isShared ? fullName(it) : it.name);
    return {
      entry,
      name: it.name,
      scope: it.source,
      status: it.status,
      about: it.reason ?? it.description,
    };
  });
  return [...strays, ...rows.filter((row) => !strays.some(({ entry }) => entry === row.entry))];
}

/**
 * MCP servers.
 * @param {Listing[]} installed
 * @param {(McpSelection | string)[]} kept
 * @returns {Choice<McpSelection | string>[]}
 */
export function serverChoices(installed, kept) {
  const strays = new Map(kept.map((entry) => [nameOf(entry), entry]));
  const rows = distinct(installed).map((it) => {
    const entry =
      strays.get(fullName(it)) ?? /** @type {McpSelection} */ ({ scope: it.source, name: it.name });
    strays.delete(fullName(it));
    return {
      entry,
      name: it.name,
      scope: it.source,
      status: it.status,
      about: it.reason ?? undefined,
    };
  });
  /** @type {(entry: McpSelection | string) => Choice<McpSelection | string>} */
  const stray = (entry) =>
    typeof entry === "string"
      ? {
          entry,
          name: entry,
          scope: null,
          status: installed.filter((it) => it.name === entry).length > 1 ? "ambiguous" : "unknown",
        }
      : { entry, name: entry.name, scope: entry.scope, status: "unknown" };
  return [...[...strays.values()].map(stray), ...rows];
}
