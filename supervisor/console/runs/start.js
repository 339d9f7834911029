// The form that starts a run.

import { hasCode } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { ModelPicker, NO_PICK } from "../models/picker.js";
import { roleBadges } from "../roles/badges.js";
import {
  backLink,
  failure,
  field,
  form,
  progress,
  select,
  submit,
  textBox,
} from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { draft, setDraft } from "../ui/drafts.js";
import { explain } from "../ui/errors.js";
import { go, href } from "../ui/route.js";
import { Fetched, Task } from "../ui/task.js";

/** @import { RunStore } from "./store.js" */

const MODEL_CODES = /** @type {const} */ (["unknown_model", "ambiguous_model", "unauthenticated"]);

export class StartForm {
  #role = "general-purpose";
  #pick = NO_PICK;
  #task = new Task();

  /** @param {RunStore} store */
  constructor(store) {
    const { fleet } = store;
    this.store = store;
    this.roles = new Fetched(() => fleet.call("role/list", { cwd: fleet.cwd }));
    this.trust = new Fetched(() => fleet.call("trust/get", { cwd: fleet.cwd }));
    this.picker = new ModelPicker(fleet.call, () => ({ cwd: fleet.cwd }));
  }

  load() {
    void this.roles.load();
    void this.trust.load();
    void this.picker.load();
  }

  view() {
    const roles = this.roles.value?.roles.filter((it) => it.status === "usable") ?? [];
    const role = roles.find((it) => it.name === this.#role) ?? roles[0];
    const isReady = draft("prompt").trim() !== "";
    const { error } = this.#task;
    const isAboutModel = MODEL_CODES.some((code) => hasCode(error, code));
    return h(
      "section.pane",
      { key: "start", "aria-label": t("start.title") },
      form(
        "form.sheet",
        () => isReady && this.#task.run(() => this.#spawn(role?.name)),
        h("div.heading", {}, backLink(href("runs")), h("h2", {}, t("start.title"))),
        this.trust.value?.entries.some((it) => it.blocked) &&
          h(
            "p.notice",
            {},
            t("start.untrusted"),
            " ",
            h("a", { href: href("catalog") }, t("start.review")),
          ),
        field(
          {
            id: "prompt",
            label: t("start.prompt"),
            hint: t("start.where", { cwd: this.store.fleet.cwd }),
          },
          (props) =>
            textBox("textarea", draft("prompt"), (text) => setDraft("prompt", text), {
              ...props,
              rows: 6,
            }),
        ),
        field({ id: "role", label: t("start.role"), hint: role?.description }, (props) =>
          select(
            role?.name ?? "",
            roles.map(({ name }) => [name, name]),
            (name) => (this.#role = name),
            props,
          ),
        ),
        role && h("p.badges", {}, roleBadges(role)),
        progress(this.roles),
        this.picker.view({
          pick: this.#pick,
          change: (pick) => (this.#pick = pick),
          fallback: role?.model,
          errors: { model: error && isAboutModel && explain(error) },
        }),
        !isAboutModel && failure(error),
        h("div.actions", {}, submit(t("start.submit"), isReady && !this.#task.isBusy)),
      ),
    );
  }

  /** @param {string | undefined} role */
  async #spawn(role) {
    const [{ fleet }, prompt] = [this.store, draft("prompt")];
    const { runId } = await fleet.call("run/spawn", {
      sessionId: await fleet.session(fleet.cwd),
      prompt,
      role,
      modelOverride: this.#pick.model,
      thinkingLevel: this.#pick.thinking,
      approved: true,
    });
    if (draft("prompt") === prompt) setDraft("prompt", "");
    go("runs", runId);
  }
}
