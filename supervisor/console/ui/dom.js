// Views are plain trees of `h(…)`, and `mount` keeps the document in step with them.
// A string only ever becomes a text node or an attribute's value, never markup.

/**
 * Attributes and `on…` handlers. `key` is an element's identity among its siblings, `vars` are CSS
 * variables, and `drawn` is called with the element after each draw.
 * @typedef {{ key?: string, vars?: Record<string, string | number>, drawn?: (element: HTMLElement) => void }
 *   & { onclick?: (event: MouseEvent) => unknown, onkeydown?: (event: KeyboardEvent) => unknown }
 *   & Record<string, unknown>} Props
 * @typedef {{ tag: string, props: Props, children: Child[] }} View
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {Child[]} Children
 * @typedef {{ node: Element | Text, view: View | string, inside: Drawn }} Instance
 * @typedef {Map<string, Instance>} Drawn
 */

const SVG_TAGS = new Set(["svg", "path"]);
/** A person changes these, so they are compared with the element and not with the last view. */
const LIVE_PROPERTIES = new Set(["value", "checked", "indeterminate"]);
const NOT_ATTRIBUTES = new Set(["key", "vars", "drawn", ...LIVE_PROPERTIES]);

let draw = () => {};
let isDue = false;
/** @type {(() => void)[]} */
const afterwards = [];

/**
 * @param {string} selector A tag and its classes, as in `p.hint`.
 * @param {Props} props
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  return { tag, props: classes.length ? { ...props, class: classes.join(" ") } : props, children };
}

/**
 * @param {Element} root
 * @param {() => Child} view
 */
export function mount(root, view) {
  /** @type {Drawn} */
  let drawn = new Map();
  draw = () => {
    isDue = false;
    const focused = withAncestors(document.activeElement);
    drawn = patchChildren(root, drawn, view());
    for (const job of afterwards.splice(0)) job();
    if (document.activeElement === document.body) keepFocus(focused);
  };
  draw();
}

/** @type {(element: Element | null) => Element[]} */
const withAncestors = (element) =>
  element && element !== document.body ? [element, ...withAncestors(element.parentElement)] : [];

/**
 * Gives the focus back to an element that a draw moved, or to what is left around one that it removed.
 * @param {Element[]} lineage
 */
function keepFocus(lineage) {
  const left = lineage.find((it) => it.isConnected);
  if (!(left instanceof HTMLElement)) return;
  if (left.tabIndex < 0) left.tabIndex = -1;
  left.focus({ preventScroll: true });
}

/** Draws once in the next frame, however often it is asked. */
export function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

/**
 * Moves the focus once the next draw has made its target.
 * @param {string} selector
 */
export function focusSoon(selector, preventScroll = false) {
  afterwards.push(() =>
    /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus({ preventScroll }),
  );
  redraw();
}

/**
 * Keeps a view while its inputs are the same, so that it costs nothing to draw again.
 * @returns {(inputs: unknown[], make: () => View) => View}
 */
export function memo() {
  /** @type {{ inputs: unknown[], view: View } | undefined} */
  let kept;
  return (inputs, make) => {
    if (!kept?.inputs.every((it, index) => it === inputs[index])) kept = { inputs, view: make() };
    return kept.view;
  };
}

let ids = 0;
export const uniqueId = () => `id${++ids}`;

/**
 * A child with no key is known by its place, which an absent sibling does not shift.
 * @param {Child} child
 * @param {string} place
 * @returns {[string, View | string][]}
 */
function flatten(child, place = "") {
  if (Array.isArray(child)) return child.flatMap((it, index) => flatten(it, `${place}.${index}`));
  if (!child && child !== 0) return [];
  if (typeof child !== "object") return [[place, String(child)]];
  return [[`${child.tag} ${child.props.key ?? place}`, child]];
}

/**
 * @param {Element} parent
 * @param {Drawn} before
 * @param {Child} children
 * @returns {Drawn}
 */
function patchChildren(parent, before, children) {
  const wanted = new Map(flatten(children));
  for (const [key, { node }] of before) if (!wanted.has(key)) node.remove();
  /** @type {Drawn} */
  const now = new Map();
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const instance = patch(before.get(key) ?? create(view), view);
    if (instance.node === next) next = next.nextSibling;
    else parent.insertBefore(instance.node, next);
    now.set(key, instance);
  }
  return now;
}

/**
 * @param {View | string} view
 * @returns {Instance}
 */
function create(view) {
  if (typeof view === "string") return { node: new Text(), view: "", inside: new Map() };
  const node = SVG_TAGS.has(view.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", view.tag)
    : document.createElement(view.tag);
  return { node, view: h(view.tag), inside: new Map() };
}

/**
 * @param {Instance} instance
 * @param {View | string} view
 * @returns {Instance}
 */
function patch({ node, view: old, inside }, view) {
  if (view === old) return { node, view, inside };
  if (typeof view === "string" || typeof old === "string") {
    node.textContent = String(view);
    return { node, view, inside };
  }
  const element = /** @type {HTMLElement} */ (node);
  const { props } = view;
  for (const name of Object.keys({ ...old.props, ...props })) {
    if (props[name] !== old.props[name] && !NOT_ATTRIBUTES.has(name))
      set(element, name, props[name]);
  }
  for (const [name, value] of Object.entries(props.vars ?? {})) {
    element.style.setProperty(`--${name}`, String(value));
  }
  const drawn = patchChildren(element, inside, view.children);
  for (const name of LIVE_PROPERTIES) {
    if (name in props && Reflect.get(element, name) !== props[name])
      Reflect.set(element, name, props[name]);
  }
  if (props.drawn) afterwards.push(() => props.drawn?.(element));
  return { node, view, inside: drawn };
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name.startsWith("on")) {
    /** @param {Event} event */
    const handle = (event) => {
      if (typeof value === "function") value(event);
      if (event.type === "scroll") redraw();
      // Handlers hold the values of the last draw, and the next input may come before a frame.
      else queueMicrotask(draw);
    };
    Reflect.set(element, name, handle);
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
