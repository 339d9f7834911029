// One request: who asks, for exactly what, and the answers.

import { hasCode } from "../client/connection.js";
import { moment } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { ModelPicker, NO_PICK } from "../models/picker.js";
import { Renderer } from "../render/renderer.js";
import { roleBadges } from "../roles/badges.js";
import { button, failure, form, submit, textBox } from "../ui/controls.js";
import { focusSoon, h, redraw } from "../ui/dom.js";
import { href } from "../ui/route.js";
import { Task } from "../ui/task.js";

/** @import { Approval, ApprovalDecide, Decision, Question } from "brood" */
/** @import { Supervisor } from "../client/supervisor.js" */

/**
 * @typedef {object} Queue
 * @property {() => boolean} isOnline
 * @property {() => string[]} begun The requests that a person has begun to answer.
 * @property {() => void} answered
 * @property {(title: string, decision: Decision) => void} cameLate
 */

/** A click this soon after its answers came or moved was aimed at whatever was there before. */
const SETTLE_MS = 500;

export class ApprovalCard {
  isAnswered = false;
  #pick = NO_PICK;
  /** The answer to a question, or the reason for a denial. */
  #typed = "";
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
   * @param {Queue} queue
   */
  constructor(approval, supervisor, queue) {
    this.approval = approval;
    this.supervisor = supervisor;
    this.queue = queue;
    this.renderer = new Renderer(supervisor.call);
    this.picker = new ModelPicker(supervisor.call, () => ({ sessionId: approval.sessionId }));
  }

  get isBegun() {
    return Boolean(this.#pick.model ?? this.#pick.thinking ?? this.#typed);
  }

  get #isReady() {
    return !this.#settling && !this.#task.isBusy && this.queue.isOnline();
  }

  get #title() {
    const { ancestry, tool, modelChoices, question } = this.approval;
    const role = ancestry.at(-1)?.role ?? "";
    return t(
      question ? "approval.question" : modelChoices ? "approval.delegation" : "approval.call",
      { role, tool },
    );
  }

  view() {
    const { approvalId, ancestry, question, expiresAt } = this.approval;
    return h(
      "article.card",
      { key: approvalId, "aria-labelledby": approvalId, drawn: (card) => this.#measure(card) },
      h("h3", { id: approvalId }, this.#title),
      h(
        "ol.ancestry",
        { "aria-label": t("ancestry") },
        ancestry.map((it) =>
          h(
            "li",
            {},
            h("a", { href: href("runs", it.runId) }, it.description || it.role),
            h("span", {}, ` (${it.role})`),
            roleBadges(it),
          ),
        ),
      ),
      question ? this.#question(question) : this.#request(),
      failure(this.#task.error),
      h(
        "p.hint",
        {},
        this.queue.isOnline()
          ? t("approval.expires", { time: moment(expiresAt) })
          : t("approval.offline"),
      ),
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
    const { arguments: given, modelChoices: known, tool, ancestry, project } = this.approval;
    const other = tool === "network" ? "approval.reachesHost" : "approval.reachesTool";
    const reach = t(known ? "approval.reachesRole" : other, {
      tool,
      role: ancestry.at(-1)?.role ?? "",
      cwd: project ?? "…",
    });
    const fallback = known?.find((it) => it.section === "default")?.model;
    const { model: modelOverride, thinking: thinkingLevel } = this.#pick;
    /** @type {(decision: Decision, kind?: string) => ReturnType<typeof button>} */
    const allow = (decision, kind) =>
      this.#button(t(`decision.${decision}`), { decision, modelOverride, thinkingLevel }, kind);
    const denial = { decision: /** @type {const} */ ("deny"), reason: this.#typed };
    return [
      h(
        "div.scroll",
        { tabindex: 0, role: "group", "aria-label": t("approval.arguments") },
        this.renderer.arguments(tool, given, this.approval.overwrite),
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
        this.#button(t("decision.deny"), denial, "danger"),
      ),
      form(
        "form.stack",
        () => this.#typed.trim() && this.#decide(denial),
        textBox("input", this.#typed, (reason) => (this.#typed = reason), {
          "aria-label": t("approval.reason"),
          placeholder: t("approval.reason"),
        }),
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
            () => this.#decide({ decision: "allow-once", answer: this.#typed }),
            textBox("input", this.#typed, (answer) => (this.#typed = answer), {
              "aria-label": t("approval.yourAnswer"),
            }),
            h("div.decisions", {}, submit(t("approval.answer"), this.#isReady), decline),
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
      "aria-disabled": !this.#isReady,
    });
  }

  /** @param {Omit<ApprovalDecide, "approvalId">} answer */
  async #decide(answer) {
    if (!this.#isReady) return;
    const { approvalId } = this.approval;
    await this.#task.run(async () => {
      try {
        const keepPending = this.queue.begun();
        await this.supervisor.call("approval/decide", { approvalId, keepPending, ...answer });
      } catch (error) {
        if (!hasCode(error, "unknown_approval")) throw error;
        this.queue.cameLate(this.#title, answer.decision);
      }
      this.isAnswered = true;
      this.queue.answered();
      focusSoon("#approvals", true);
    });
  }
}
