// The role editor's fields, in groups.

import { t } from "../i18n/index.js";
import { ModelPicker } from "../models/picker.js";
import { button, field, select, textBox, toggle } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { explainProblem } from "../ui/errors.js";
import { namedChoices, serverChoices } from "./choices.js";
import { ResourcePicker } from "./resources.js";
import { ToolsField } from "./tools.js";

/** @import { Fleet } from "../client/fleet.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Draft } from "./draft.js" */

export const DEPTHS = ["0", "1", "2", "3", "4", "5"].map(
  (depth) => /** @type {[string, string]} */ ([depth, depth]),
);

export class RoleFields {
  #tools = new ToolsField();
  /** As they are being typed, with their loose commas. @type {string | null} */
  #typedHosts = null;

  /** @param {Fleet} fleet */
  constructor({ call, cwd }) {
    this.models = new ModelPicker(call, () => ({ cwd }));
    this.skills = new ResourcePicker(
      "skills",
      async () => (await call("skill/list", { cwd })).skills,
    );
    this.extensions = new ResourcePicker(
      "extensions",
      async () => (await call("extension/list", { cwd })).extensions,
    );
    this.servers = new ResourcePicker(
      "mcpServers",
      async () => (await call("mcp/overview", { cwd })).servers,
    );
    void this.models.choices.load();
  }

  /** @param {Draft} draft */
  #hosts(draft) {
    const hosts = draft.values.network;
    if (!Array.isArray(hosts)) return null;
    /** @param {string} text */
    const type = (text) => {
      this.#typedHosts = text;
      draft.set({ network: text.match(/[^,\s]+/g) ?? [] });
    };
    return field({ id: "hosts", label: t("role.hosts"), hint: t("role.hostsHint") }, (props) =>
      textBox("input", this.#typedHosts ?? hosts.join(", "), type, {
        ...props,
        spellcheck: "false",
        onblur: () => (this.#typedHosts = null),
      }),
    );
  }

  /** @param {Draft} draft */
  view(draft) {
    /** @type {(name: "basics" | "model" | "authority" | "resources", ...fields: Child[]) => Child} */
    const group = (name, ...fields) =>
      h(
        "fieldset.card",
        { disabled: draft.isRemoving },
        h("legend", {}, t(`group.${name}`)),
        fields,
      );
    return [
      group(
        "basics",
        draft.isNew && identity(draft),
        text(draft, "description", 2),
        text(draft, "prompt", 7),
        flag(draft, "enabled"),
      ),
      group(
        "model",
        this.#model(draft),
        h("div.pair", {}, optionalName(draft, "runner"), optionalName(draft, "cluster")),
      ),
      group(
        "authority",
        this.#tools.view(draft),
        flag(draft, "readOnly"),
        h("div.pair", {}, network(draft), depth(draft)),
        this.#hosts(draft),
      ),
      group(
        "resources",
        this.#named(draft, "skills"),
        this.#named(draft, "extensions"),
        flag(draft, "codeMode"),
        flag(draft, "loadMcp"),
        this.#mcp(draft),
        draft.values.mcpServers.length > 0 &&
          !draft.values.loadMcp &&
          h(
            "div.notice",
            {},
            t("role.mcpIsOff"),
            button(t("role.switchMcpOn"), () => draft.set({ loadMcp: true })),
          ),
      ),
    ];
  }

  /**
   * A model that cannot be used is saved all the same, since its provider may come later.
   * @param {Draft} draft
   */
  modelProblem({ values: { model, runner }, saved, role }) {
    if (!model) return null;
    const unbound = role?.problemDetails?.find((it) => it.code === "model");
    if (unbound && model === saved.model) return explainProblem(unbound);
    return !runner && this.models.isUnknown(model) && t("effect.unknownModel", { model });
  }

  /** @param {Draft} draft */
  #model(draft) {
    const { model, thinking, allowParentModelOverride: isAllowed } = draft.values;
    const unbound = this.modelProblem(draft);
    const about = {
      id: "allowParentModelOverride",
      label: t("role.allowParentModelOverride"),
      hint: t(model ? "role.overrideHint" : "role.overrideNeedsModel"),
      error: draft.errorAt("allowParentModelOverride"),
    };
    return this.models.view({
      pick: { model, thinking },
      inherits: true,
      change: (pick) => draft.set(pick),
      errors: { model: draft.errorAt("model") ?? unbound, thinking: draft.errorAt("thinking") },
      beside: toggle(
        about,
        isAllowed,
        (allowParentModelOverride) => draft.set({ allowParentModelOverride }),
        !model,
      ),
    });
  }

  /**
   * @param {Draft} draft
   * @param {"skills" | "extensions"} kind
   */
  #named(draft, kind) {
    const [saved = [], chosen = []] = [draft.saved[kind], draft.values[kind]].map((it) =>
      Array.isArray(it) ? it : [],
    );
    const resolved = draft.role?.[kind].map((name) => name.toLowerCase()) ?? [];
    const unresolved = saved.filter(
      (entry) => !resolved.includes(entry.toLowerCase().replace(/^\w+:/, "")),
    );
    return this[kind].view({
      chosen: draft.values[kind] === true || chosen,
      choices: (installed) => namedChoices(installed, [...saved, ...chosen], unresolved),
      change: (entries) => draft.set({ [kind]: entries }),
      error: draft.errorAt(kind),
    });
  }

  /** @param {Draft} draft */
  #mcp(draft) {
    const chosen = draft.values.mcpServers;
    return this.servers.view({
      chosen,
      choices: (installed) => serverChoices(installed, [...draft.saved.mcpServers, ...chosen]),
      change: (mcpServers) => draft.set({ mcpServers }),
      error: draft.errorAt("mcpServers"),
    });
  }
}

/** @param {Draft} draft */
function identity(draft) {
  /** @param {string} name */
  const rename = (name) => {
    if (draft.errorAt("name")) draft.saving.error = null;
    draft.name = name;
  };
  const scopes = /** @type {const} */ (["global", "project"]);
  return h(
    "div.pair",
    {},
    field({ id: "name", label: t("role.name"), error: draft.errorAt("name") }, (props) =>
      textBox("input", draft.name, rename, { ...props, spellcheck: "false" }),
    ),
    field({ id: "scope", label: t("role.scope") }, (props) =>
      select(
        draft.scope,
        scopes.map((it) => [it, t(`source.${it}`)]),
        (scope) => (draft.scope = scope),
        props,
      ),
    ),
  );
}

/**
 * @param {Draft} draft
 * @param {"description" | "prompt"} key
 * @param {number} rows
 */
const text = (draft, key, rows) =>
  field(
    { id: key, label: t(`role.${key}`), hint: t(`role.${key}Hint`), error: draft.errorAt(key) },
    (props) =>
      textBox("textarea", draft.values[key], (value) => draft.set({ [key]: value }), {
        ...props,
        rows,
        readonly: draft.isBuiltIn,
      }),
  );

/**
 * @param {Draft} draft
 * @param {"enabled" | "readOnly" | "codeMode" | "loadMcp"} key
 */
const flag = (draft, key) =>
  toggle(
    { id: key, label: t(`role.${key}`), hint: t(`role.${key}Hint`), error: draft.errorAt(key) },
    draft.values[key],
    (isOn) => draft.set({ [key]: isOn }),
  );

/**
 * @param {Draft} draft
 * @param {"runner" | "cluster"} key
 */
const optionalName = (draft, key) =>
  field(
    { id: key, label: t(`role.${key}`), hint: t(`role.${key}Hint`), error: draft.errorAt(key) },
    (props) =>
      textBox("input", draft.values[key] ?? "", (it) => draft.set({ [key]: it.trim() || null }), {
        ...props,
        spellcheck: "false",
      }),
  );

/** @param {Draft} draft */
const network = (draft) =>
  field(
    {
      id: "network",
      label: t("role.network"),
      hint: t("role.networkHint"),
      error: draft.errorAt("network"),
    },
    (props) =>
      select(
        Array.isArray(draft.values.network) ? "[]" : String(draft.values.network),
        [
          ["null", t("role.unset")],
          ["true", t("role.networkOn")],
          ["[]", t("role.networkListed")],
          ["false", t("role.networkOff")],
        ],
        (value) => draft.set({ network: JSON.parse(value) }),
        props,
      ),
  );

/** @param {Draft} draft */
const depth = (draft) =>
  field(
    {
      id: "maxDepth",
      label: t("role.maxDepth"),
      hint: t("role.maxDepthHint"),
      error: draft.errorAt("maxDepth"),
    },
    (props) =>
      select(
        String(draft.values.maxDepth),
        [["null", t("role.unset")], ...DEPTHS],
        (value) => draft.set({ maxDepth: JSON.parse(value) }),
        props,
      ),
  );
