// Trees of runs as the rows of a list.

/** @import { KnownRun, RunStore } from "./store.js" */
/**
 * `isOpen` is null for a run with no children.
 * @typedef {{ run: KnownRun, level: number, position: number, siblings: number, isOpen: boolean | null }} Row
 */

/**
 * @param {RunStore} store
 * @param {KnownRun[]} roots
 * @param {Set<string>} folded
 * @param {(run: KnownRun) => boolean} isWanted A wanted run's ancestors are shown too.
 * @returns {Row[]}
 */
export function rowsOf(store, roots, folded, isWanted, level = 1) {
  /** @type {(run: KnownRun) => KnownRun[]} */
  const childrenOf = (run) => store.children.get(run.runId) ?? [];
  /** @type {(run: KnownRun) => boolean} */
  const isShown = (run) => isWanted(run) || childrenOf(run).some(isShown);
  return roots.filter(isShown).flatMap((run, index, { length }) => {
    const isOpen = childrenOf(run).some(isShown) ? !folded.has(run.runId) : null;
    const row = { run, level, position: index + 1, siblings: length, isOpen };
    return isOpen ? [row, ...rowsOf(store, childrenOf(run), folded, isWanted, level + 1)] : row;
  });
}
