// Views return a description of elements, and `redraw` changes only what differs from the last one,
// so focus, scroll positions and selected text outlast a live update. No string is ever parsed as HTML.

/**
 * `key` tells one element from another in the same place. `after` runs once the element is up to date.
 * @typedef {{ key?: string, after?: (element: HTMLElement) => void } & Record<string, unknown>} Properties
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {Child[]} Children
 */

/** A class, so that no object from a model's JSON can pass for one. */
export class View {
  /**
   * @param {string} tag
   * @param {Properties} properties
   * @param {(View | string)[]} children
   */
  constructor(tag, properties, children) {
    this.tag = tag;
    this.properties = properties;
    this.children = children;
  }
}

const SVG_TAGS = new Set(["svg", "path"]);

/**
 * @param {string} selector A tag and its classes, such as `p.note.small`. The tag defaults to `div`.
 * @param {Properties | null} [properties]
 * @param {...Child} children
 * @returns {View}
 */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, properties?.class].filter(Boolean).join(" ") || undefined;
  return new View(tag || "div", { ...properties, class: className }, flatten(children));
}

/**
 * An absent child stays as empty text, so that its siblings keep their places.
 * @param {Child} child
 * @returns {(View | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined) return [""];
  return [child instanceof View ? child : String(child)];
}

/** @type {(() => void)[]} */
const afterPatch = [];

/**
 * @param {Node} parent
 * @param {(View | string)[]} before
 * @param {(View | string)[]} now
 */
function patchChildren(parent, before, now) {
  const nodes = [...parent.childNodes];
  for (const [index, view] of now.entries()) {
    const [old, node] = [before[index], nodes[index]];
    if (old === view) continue;
    if (!node) parent.appendChild(create(view));
    else if (typeof old === "string" && typeof view === "string") node.nodeValue = view;
    else if (typeof old === "object" && typeof view === "object" && isSameElement(old, view)) {
      patch(/** @type {HTMLElement} */ (node), old, view);
    } else node.replaceWith(create(view));
  }
  for (const node of nodes.slice(now.length)) node.remove();
}

/** @type {(one: View, other: View) => boolean} */
const isSameElement = (one, other) => one.tag === other.tag && one.properties.key === other.properties.key;

/** @param {View | string} view */
function create(view) {
  if (typeof view === "string") return document.createTextNode(view);
  const namespace = SVG_TAGS.has(view.tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const element = /** @type {HTMLElement} */ (document.createElementNS(namespace, view.tag));
  patch(element, new View(view.tag, {}, []), view);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {View} before
 * @param {View} now
 */
function patch(element, before, now) {
  for (const name in { ...before.properties, ...now.properties }) {
    const value = now.properties[name];
    if (value === before.properties[name] || name === "key" || name === "after") continue;
    if (name.startsWith("on") || name === "value") Object.assign(element, { [name]: value ?? null });
    // The content security policy allows styles only through the object model.
    else if (name === "style") element.style.cssText = String(value ?? "");
    else if (value === undefined || value === null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  patchChildren(element, before.children, now.children);
  const { after } = now.properties;
  if (after) afterPatch.push(() => after(element));
}

let draw = () => {};
let isScheduled = false;

/**
 * @param {HTMLElement} root
 * @param {() => View} view
 */
export function mount(root, view) {
  /** @type {View[]} */
  let shown = [];
  draw = () => {
    isScheduled = false;
    const next = [view()];
    patchChildren(root, shown, next);
    shown = next;
    for (const hook of afterPatch.splice(0)) hook();
  };
  draw();
}

export function redraw() {
  if (!isScheduled) requestAnimationFrame(draw);
  isScheduled = true;
}

/** @type {Map<string, unknown>} */
const memory = new Map();

/**
 * State of the page that is not in its address, such as which folds are open.
 * @template T
 * @param {string} key
 * @param {T} initial
 * @returns {[T, (value: T) => void]}
 */
export function remembered(key, initial) {
  const value = memory.has(key) ? /** @type {T} */ (memory.get(key)) : initial;
  return [
    value,
    (next) => {
      memory.set(key, next);
      redraw();
    },
  ];
}

/**
 * Computes anew only when an argument has changed since the last call.
 * @template {unknown[]} A
 * @template R
 * @param {(...inputs: A) => R} compute
 * @returns {(...inputs: A) => R}
 */
export function cached(compute) {
  /** @type {{ inputs: A, result: R } | undefined} */
  let last;
  return (...inputs) => {
    if (!last || last.inputs.some((input, index) => input !== inputs[index])) {
      last = { inputs, result: compute(...inputs) };
    }
    return last.result;
  };
}
