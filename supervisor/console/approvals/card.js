// One request: who asks, for exactly what, and the answers.

import { moment } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { ModelPicker, NO_PICK } from "../models/picker.js";
import { argumentList } from "../ui/arguments.js";
import { button, failure, form, submit, textBox } from "../ui/controls.js";
import { focusSoon, h, redraw } from "../ui/dom.js";
import { href } from "../ui/route.js";
import { Task } from "../ui/task.js";

/** @import { Approval, ApprovalDecide, Decision, Question } from "brood" */
/** @import { Supervisor } from "../client/supervisor.js" */

/** A click this soon after its answers came or moved was aimed at whatever was there before. */
const SETTLE_MS = 500;

export class ApprovalCard {
  isAnswered = false;
  #pick = NO_PICK;
  #answer = "";
  #task = new Task();
  /** Where its answers were last drawn, whatever the scrolling. */
  #place = "";
  /** Whether its arguments are longer than their box. */
  #isCut = false;
  /** Runs while the card settles. @type {ReturnType<typeof setTimeout> | undefined} */
  #settling;

  /**
   * @param {Approval} approval
   * @param {Supervisor} supervisor
   * @param {() => void} answered
   */
  constructor(approval, supervisor, answered) {
    this.approval = approval;
    this.supervisor = supervisor;
    this.answered = answered;
    this.picker = new ModelPicker(supervisor.call, () => ({ sessionId: approval.sessionId }));
  }

  view() {
    const { approvalId, ancestry, tool, modelChoices, question, expiresAt } = this.approval;
    const role = ancestry.at(-1)?.role ?? "";
    const title = t(
      question ? "approval.question" : modelChoices ? "approval.delegation" : "approval.call",
      { role, tool },
    );
    return h(
      "article.card",
      { key: approvalId, "aria-labelledby": approvalId, drawn: (card) => this.#measure(card) },
      h("h3", { id: approvalId }, title),
      h(
        "ol.ancestry",
        { "aria-label": t("ancestry") },
        ancestry.map((it) =>
          h(
            "li",
            {},
            h("a", { href: href("runs", it.runId) }, it.description || it.role),
            h("span", {}, ` (${it.role})`),
          ),
        ),
      ),
      question ? this.#question(question) : this.#request(),
      failure(this.#task.error),
      h("p.hint", {}, t("approval.expires", { time: moment(expiresAt) })),
    );
  }

  /** @param {HTMLElement} card */
  #measure(card) {
    const box = card.querySelector(".scroll");
    const isCut = box !== null && box.scrollHeight > box.clientHeight;
    const answers = /** @type {HTMLElement} */ (card.querySelector(".decisions"));
    const place = `${answers.offsetLeft} ${answers.offsetTop}`;
    if (place === this.#place && isCut === this.#isCut) return;
    [this.#place, this.#isCut] = [place, isCut];
    this.#settle();
    redraw();
  }

  #settle() {
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settling = undefined;
      redraw();
    }, SETTLE_MS);
  }

  #request() {
    const { arguments: given, modelChoices: known, tool, ancestry, sessionId } = this.approval;
    const other = tool === "network" ? "approval.reachesHost" : "approval.reachesTool";
    const reach = t(known ? "approval.reachesRole" : other, {
      tool,
      role: ancestry.at(-1)?.role ?? "",
      cwd: this.supervisor.sessions.get(sessionId) ?? "…",
    });
    const fallback = known?.find((it) => it.section === "default")?.model;
    const { model: modelOverride, thinking: thinkingLevel } = this.#pick;
    /** @type {(decision: Decision, kind?: string) => ReturnType<typeof button>} */
    const allow = (decision, kind) =>
      this.#button(t(`decision.${decision}`), { decision, modelOverride, thinkingLevel }, kind);
    return [
      h(
        "div.scroll",
        { tabindex: 0, role: "group", "aria-label": t("approval.arguments") },
        argumentList(given),
      ),
      this.#isCut && h("p.notice", {}, t("approval.cut")),
      known &&
        this.picker.view({
          pick: this.#pick,
          change: (pick) => (this.#pick = pick),
          fallback,
          known,
        }),
      h(
        "div.decisions",
        {},
        allow("allow-once", "primary"),
        allow("allow-session"),
        allow("allow-always"),
        this.#button(t("decision.deny"), { decision: "deny" }, "danger"),
      ),
      h("p.hint", {}, reach),
    ];
  }

  /** @param {Question} question */
  #question({ text, choices }) {
    const decline = this.#button(t("approval.decline"), { decision: "deny" }, "danger");
    const offered = choices.map((answer) =>
      this.#button(answer, { decision: "allow-once", answer }),
    );
    return [
      h("p.said", {}, text),
      choices.length > 0
        ? h("div.decisions", {}, offered, decline)
        : form(
            "form.stack",
            () => this.#decide({ decision: "allow-once", answer: this.#answer }),
            textBox("input", this.#answer, (answer) => (this.#answer = answer), {
              "aria-label": t("approval.yourAnswer"),
            }),
            h("div.decisions", {}, submit(t("approval.answer"), !this.#settling), decline),
          ),
    ];
  }

  /**
   * @param {string} label
   * @param {Omit<ApprovalDecide, "approvalId">} answer
   * @param {string} [kind]
   */
  #button(label, answer, kind) {
    return button(label, () => this.#decide(answer), {
      "data-kind": kind,
      "aria-disabled": Boolean(this.#settling),
    });
  }

  /** @param {Omit<ApprovalDecide, "approvalId">} answer */
  async #decide(answer) {
    if (this.#settling) return;
    await this.#task.run(async () => {
      await this.supervisor.call("approval/decide", {
        approvalId: this.approval.approvalId,
        ...answer,
      });
      this.isAnswered = true;
      this.answered();
      focusSoon("#approvals");
    });
  }
}
