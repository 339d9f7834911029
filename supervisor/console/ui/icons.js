// Line icons on a 16-unit grid. They only decorate: each stands beside words.

import { h } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";

const PATHS = {
  chevron: "M6 4l4 4-4 4",
  back: "M10 3L5 8l5 5",
  plus: "M8 3v10M3 8h10",
  check: "M3.5 8.5l3 3 6-7",
  pin: "M8 2l1.8 3.9 4.2.5-3.1 2.9.8 4.2L8 11.4l-3.7 2.1.8-4.2L2 6.4l4.2-.5z",
  shield: "M8 2l5 2v4c0 3-2.2 5-5 6-2.8-1-5-3-5-6V4z",
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  stopped: `${RING}M5.5 8h5`,
  attention: `${RING}M8 5v3.5M8 11v.01`,
  waiting: `${RING}M8 5v3l2 1.2`,
  working: "M8 2a6 6 0 1 0 6 6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true, "data-icon": name },
    h("path", { d: PATHS[name] }),
  );
}
