// The standing approvals of every project and open session.

import { hasCode } from "../client/connection.js";
import { t } from "../i18n/index.js";
import { button, failure, progress } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Fetched, Task } from "../ui/task.js";

/** @import { Grant } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */

export class GrantsPage {
  #revoking = new Task();

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
    this.list = new Fetched(() => fleet.call("grant/list", {}));
  }

  enter() {
    void this.refresh();
  }

  refresh() {
    return this.list.load();
  }

  view() {
    const grants = this.list.value?.grants;
    return h(
      "section.pane",
      { key: "grants", "aria-label": t("nav.grants") },
      h(
        "div.sheet",
        {},
        h("h2", {}, t("nav.grants")),
        h("p.hint", {}, t("grants.hint")),
        progress(this.list),
        failure(this.#revoking.error),
        grants?.length === 0 && h("p.empty", {}, t("grants.none")),
        grants?.map((grant) => this.#row(grant)),
      ),
    );
  }

  /** @param {Grant} grant */
  #row({ grantId, tool, target, sessionId: session, project }) {
    const what = target ? `${tool} · ${target}` : tool;
    const revoke = async () => {
      await this.fleet.call("grant/revoke", { grantId }).catch((error) => {
        // It was revoked elsewhere, or its session has closed.
        if (!hasCode(error, "invalid_params")) throw error;
      });
      await this.refresh();
    };
    return h(
      "div.card.grant",
      { key: String(grantId), role: "group", "aria-label": what },
      h(
        "div",
        {},
        h("b", {}, what),
        " ",
        h("span.badge", {}, session ? t("grants.session", { session }) : t("grants.always")),
        h("p.hint", {}, project),
      ),
      button(t("grants.revoke"), (event) => event.detail <= 1 && this.#revoking.run(revoke), {
        "data-kind": "danger",
      }),
    );
  }
}
