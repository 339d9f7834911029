// Every supervisor's requests for a person, oldest first.

import { t } from "../i18n/index.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { ApprovalCard } from "./card.js";

/** @import { Approval, Decision } from "brood" */
/** @import { Fleet } from "../client/fleet.js" */
/** @import { Supervisor } from "../client/supervisor.js" */

const CARDS_AT_ONCE = 20;
/** With no room at the side, the queue is a bar that opens over the page. */
const NARROW = matchMedia("(width < 1180px)");

export class ApprovalQueue {
  /** @type {Map<string, ApprovalCard>} */
  cards = new Map();
  isUnfolded = false;
  #shown = CARDS_AT_ONCE;
  /** Answers that came after their requests had ended. @type {Set<{ title: string, decision: Decision }>} */
  #late = new Set();

  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
  }

  refresh() {
    const cards = [...this.fleet.supervisors.values()].flatMap((supervisor) =>
      supervisor.approvals.map((approval) => {
        const known = this.cards.get(approval.approvalId);
        return known ? Object.assign(known, { approval }) : this.#newCard(approval, supervisor);
      }),
    );
    cards.sort((one, other) => one.approval.createdAt - other.approval.createdAt);
    this.cards = new Map(cards.map((card) => [card.approval.approvalId, card]));
    if (cards.length === 0) [this.isUnfolded, this.#shown] = [false, CARDS_AT_ONCE];
  }

  /**
   * @param {Approval} approval
   * @param {Supervisor} supervisor
   */
  #newCard(approval, supervisor) {
    return new ApprovalCard(approval, supervisor, {
      isOnline: () => this.fleet.state === "online",
      begun: () => [...this.cards].filter(([, card]) => card.isBegun).map(([id]) => id),
      answered: () => this.fleet.hurry(),
      cameLate: (title, decision) => this.#late.add({ title, decision }),
    });
  }

  /** They stay until a person closes them. */
  lateAnswers() {
    return [...this.#late].map((late) =>
      h(
        "p.banner",
        { role: "alert" },
        t(late.decision === "deny" ? "approval.lateDenial" : "approval.late", {
          title: late.title,
        }),
        button(t("picker.close"), () => this.#late.delete(late)),
      ),
    );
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
      waiting.slice(0, this.#shown).map((card) => card.view()),
      waiting.length > this.#shown &&
        button(t("showMore", { count: waiting.length - this.#shown }), () => (this.#shown *= 2)),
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
