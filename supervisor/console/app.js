// The frame around every page, and which page the address names.

import { GrantsPage } from "./approvals/grants.js";
import { ApprovalQueue } from "./approvals/queue.js";
import { UsagePage } from "./history/usage.js";
import { t } from "./i18n/index.js";
import { RolesPage } from "./roles/page.js";
import { RunsPage } from "./runs/page.js";
import { h } from "./ui/dom.js";
import { preferences } from "./ui/preferences.js";
import { href, route } from "./ui/route.js";

/** @import { Fleet } from "./client/fleet.js" */
/** @import { Child } from "./ui/dom.js" */

const PAGES = /** @type {const} */ (["runs", "roles", "usage", "grants"]);

export class App {
  /** @param {Fleet} fleet */
  constructor(fleet) {
    this.fleet = fleet;
    this.runs = new RunsPage(fleet);
    this.roles = new RolesPage(fleet);
    this.usage = new UsagePage(fleet);
    this.grants = new GrantsPage(fleet);
    this.approvals = new ApprovalQueue(fleet);
    this.wasOnline = false;
  }

  get page() {
    const { page } = route();
    if (page === "usage" || page === "grants") return this[page];
    return ["roles", "catalog", "new-role"].includes(page) ? this.roles : this.runs;
  }

  navigate() {
    this.approvals.isUnfolded = false;
    if (this.fleet.state === "online") this.page.enter(route());
  }

  /** Follows each look at the supervisors, also in a hidden tab, which draws nothing. */
  async refresh() {
    const isOnline = this.fleet.state === "online";
    if (!this.wasOnline) this.navigate();
    this.wasOnline = isOnline;
    this.approvals.refresh();
    const waiting = this.approvals.cards.size;
    document.title = waiting ? `(${waiting}) brood` : "brood";
    if (!isOnline) return this.runs.store.loseTrack();
    const { page } = this;
    if (page instanceof UsagePage || page instanceof GrantsPage) await page.refresh();
    await this.runs.refresh();
  }

  view() {
    const { state, cwd } = this.fleet;
    /** @type {(name: (typeof PAGES)[number]) => Child} */
    const link = (name) =>
      h(
        "a",
        { href: href(name), "aria-current": this.page === this[name] && "page" },
        t(`nav.${name}`),
      );
    return [
      h(
        "header.top",
        {},
        h("h1", {}, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "brood")),
        h("nav", { "aria-label": t("nav.label") }, PAGES.map(link)),
        cwd && h("span.badge.project", { title: cwd }, cwd.split("/").at(-1)),
        preferences(),
      ),
      h(
        "div",
        { role: "status" },
        (state === "offline" || state === "locked") && h("p.banner", {}, t(`connection.${state}`)),
        h("span.unseen", {}, this.approvals.announcement()),
      ),
      this.approvals.lateAnswers(),
      h("div.workspace", {}, this.approvals.view(), h("main", {}, cwd && this.page.view())),
    ];
  }
}
