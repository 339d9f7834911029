// A role's `tools`: a box for each built-in, and every other entry as it is written.

import { t } from "../i18n/index.js";
import { checkbox, field, textBox, toggle } from "../ui/controls.js";
import { h } from "../ui/dom.js";

/** @import { Draft } from "./draft.js" */

export const BUILT_IN = [
  "read",
  "grep",
  "find",
  "ls",
  "bash",
  "web_fetch",
  "write",
  "edit",
  "agent",
];

/** @param {string} entry */
const isBuiltIn = (entry) => BUILT_IN.includes(entry.toLowerCase());
/** @param {string} entry */
const isWildcard = (entry) => /^(\*|all)$/i.test(entry);
/** @param {string} entry */
const hasControl = (entry) => isBuiltIn(entry) || isWildcard(entry);
/** An extension's, a host's or a server's. @param {string} entry */
const isOutside = (entry) => /^(ext:|host:|mcp__)|^[^(]*\//i.test(entry);

/** Splits at commas, semicolons and spaces, but not within `Bash(git add:*, ls)`. @param {string} text */
const typedEntries = (text) => text.match(/(?:\((?:\([^()]*\)|[^)])*\)|[^,;\s])+/g) ?? [];

export class ToolsField {
  /** As it is being typed, with its loose commas and spaces. @type {string | null} */
  #typed = null;
  /** What the switch and the boxes held when the typing began. @type {string[]} */
  #ticked = [];

  /** @param {Draft} draft */
  view(draft) {
    const { tools } = draft.values;
    const error = draft.errorAt("tools");
    const isAll = tools?.some(isWildcard) ?? true;
    const all = toggle(
      { id: "all-tools", label: t("role.allTools"), error: tools ? undefined : error },
      isAll,
      (isOn) => {
        this.#typed = null;
        const outside = tools?.filter(isOutside) ?? [];
        const listed = draft.saved.tools?.filter((it) => !isOutside(it));
        const before = listed && !listed.some(isWildcard) ? listed : BUILT_IN;
        const every = outside.length > 0 ? ["*", ...outside] : null;
        draft.set({ tools: isOn ? every : [...before, ...outside] });
      },
    );
    if (!tools) return all;

    /** @param {string} tool */
    const box = (tool) => {
      const rest = tools.filter((it) => it.toLowerCase() !== tool);
      return h(
        "label.check",
        {},
        checkbox(rest.length < tools.length, (isOn) =>
          draft.set({ tools: isOn ? [...rest, tool] : rest }),
        ),
        tool,
      );
    };
    /** @param {string} text */
    const type = (text) => {
      // On its way to `bash(ls)`, the text is `bash`, which must leave that box as it was.
      if (this.#typed === null) this.#ticked = tools.filter(hasControl);
      this.#typed = text;
      draft.set({ tools: [...this.#ticked, ...typedEntries(text)] });
    };
    const others = this.#typed ?? tools.filter((it) => !hasControl(it)).join(", ");
    return [
      all,
      !isAll &&
        h("div.checks", { role: "group", "aria-label": t("role.tools") }, BUILT_IN.map(box)),
      field(
        { id: "tools", label: t("role.otherTools"), hint: t("role.otherToolsHint"), error },
        (props) =>
          textBox("input", others, type, {
            ...props,
            spellcheck: "false",
            onblur: () => (this.#typed = null),
          }),
      ),
    ];
  }
}
