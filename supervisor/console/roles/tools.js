// A role's `tools`: a box for each built-in, and every other entry as it is written.

import { t } from "../i18n/index.js";
import { checkbox, field, textBox, toggle } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { entriesOf } from "./values.js";

/** @import { Draft } from "./draft.js" */

const BUILT_IN = ["read", "grep", "find", "ls", "bash", "write", "edit", "agent"];

/** @param {string} entry */
const isBuiltIn = (entry) => BUILT_IN.includes(entry.toLowerCase());

export class ToolsField {
  /** As it is being typed, with its loose commas and spaces. @type {string | null} */
  #typed = null;

  /** @param {Draft} draft */
  view(draft) {
    const { tools } = draft.values;
    const error = draft.errorAt("tools");
    const all = toggle(
      { id: "all-tools", label: t("role.allTools"), error: tools ? undefined : error },
      tools === null,
      (isAll) => {
        this.#typed = null;
        draft.set({ tools: isAll ? null : (draft.saved.tools ?? BUILT_IN) });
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
      this.#typed = text;
      const before = entriesOf(others);
      draft.set({ tools: [...tools.filter((it) => !before.includes(it)), ...entriesOf(text)] });
    };
    const others = this.#typed ?? tools.filter((it) => !isBuiltIn(it)).join(", ");
    return [
      all,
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
