// The supervisor's tree of Markdown, as elements.

import { h } from "../ui/dom.js";

/** @import { MarkdownNode, MarkdownTag } from "brood" */
/** @import { Child } from "../ui/dom.js" */

/** @type {Record<MarkdownTag, string>} */
const ELEMENTS = {
  paragraph: "p",
  // An answer's headings stay out of the page's own outline.
  heading: "p.headline",
  quote: "blockquote",
  codeBlock: "pre.output",
  list: "ul",
  item: "li",
  rule: "hr",
  table: "table",
  headRow: "tr",
  row: "tr",
  cell: "td",
  emphasis: "em",
  strong: "strong",
  strikethrough: "del",
  code: "code",
  link: "span",
};

/**
 * @param {MarkdownNode} node
 * @returns {Child}
 */
export function markdownView(node, isInHead = false) {
  if (typeof node === "string") return node;
  const { tag, href, number } = node;
  const children = node.children.map((it) => markdownView(it, tag === "headRow"));
  if (href) return h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, children);
  if (tag === "list" && typeof number === "number") return h("ol", { start: number }, children);
  if (tag === "item" && typeof number === "number") return h("li", { value: number }, children);
  return h(isInHead ? "th" : ELEMENTS[tag], { "data-level": number }, children);
}
