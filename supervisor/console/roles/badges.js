// Where a role's runs work, and what they may reach.

import { t } from "../i18n/index.js";
import { h } from "../ui/dom.js";

/** @import { ListedRole } from "brood" */

/** @param {Pick<Partial<ListedRole>, "runner" | "cluster" | "network">} role */
export function roleBadges({ runner, cluster, network }) {
  const hosts = Array.isArray(network) ? network.join(t("comma")) : network && t("role.anyHost");
  return [
    runner && t("role.runsOn", { runner }),
    cluster && t("role.runsIn", { cluster }),
    hosts,
  ].map((text) => text && [" ", h("span.badge.cut", { title: text }, text)]);
}
