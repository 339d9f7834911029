// Every supervisor's requests for a person, oldest first.

import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { ApprovalCard } from "./card.js";

/** @import { Fleet } from "../client/fleet.js" */

const MAX_CARDS = 20;
/** With no room at the side, the queue is a bar that opens over the page. */
const NARROW = matchMedia("(width < 1180px)");

export class ApprovalQueue {
  /** @type {Map<string, ApprovalCard>} */
  cards = new Map();
  isUnfolded = false;

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
  }

  refresh() {
    const cards = [...this.fleet.supervisors.values()].flatMap((supervisor) =>
      supervisor.approvals.map(
        (it) =>
          this.cards.get(it.approvalId) ??
          new ApprovalCard(it, supervisor, () => this.fleet.hurry()),
      ),
    );
    cards.sort((one, other) => one.approval.createdAt - other.approval.createdAt);
    this.cards = new Map(cards.map((card) => [card.approval.approvalId, card]));
    if (cards.length === 0) this.isUnfolded = false;
  }

  announcement() {
    return this.cards.size > 0 && t("approvals.waiting", { count: this.cards.size });
  }

  view() {
    const waiting = [...this.cards.values()].filter((card) => !card.isAnswered);
    if (waiting.length === 0) return null;
    const title = [t("approvals.title"), h("span.count", {}, waiting.length)];
    const fold = {
      "aria-expanded": String(this.isUnfolded),
      onclick: () => (this.isUnfolded = !this.isUnfolded),
    };
    const cards = () => [
      waiting.slice(0, MAX_CARDS).map((card) => card.view()),
      waiting.length > MAX_CARDS &&
        h("p.hint", {}, t("approvals.more", { count: waiting.length - MAX_CARDS })),
    ];
    return h(
      "aside.approvals",
      { "aria-labelledby": "approvals" },
      h(
        "h2",
        { id: "approvals", tabindex: -1 },
        NARROW.matches ? h("button", fold, title, icon("chevron")) : title,
      ),
      (this.isUnfolded || !NARROW.matches) && cards(),
    );
  }
}
