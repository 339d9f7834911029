// The fragment names what is shown, so that Back, Reload and links work.

/**
 * @typedef {"runs" | "new-run" | "roles" | "new-role" | "catalog" | "usage" | "grants"} Page
 * @typedef {{ page: string, id: string }} Route
 */

/** @returns {Route} */
export function route() {
  const [[page, id] = ["runs", ""]] = new URLSearchParams(location.hash.slice(1));
  return { page, id };
}

/** @param {Page} page */
export const href = (page, id = "") =>
  id ? `#${new URLSearchParams({ [page]: id })}` : `#${page}`;

/** @param {Page} page */
export function go(page, id = "") {
  location.hash = href(page, id);
}
