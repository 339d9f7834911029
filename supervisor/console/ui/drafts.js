// Text that a person has typed and not sent. The tab keeps it, also through a reload.

/** @type {Map<string, string>} */
const drafts = new Map();

/** @param {string} name */
export const draft = (name) => drafts.get(name) ?? sessionStorage.getItem(`draft ${name}`) ?? "";

/**
 * @param {string} name
 * @param {string} text
 */
export function setDraft(name, text) {
  drafts.set(name, text);
  sessionStorage.removeItem(`draft ${name}`);
  try {
    if (text) sessionStorage.setItem(`draft ${name}`, text);
  } catch {
    // Past the tab's quota, it lasts only as long as the page.
  }
}
