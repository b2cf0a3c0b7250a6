// Text from a model, a script or a file: plain, as Markdown, or as a tree of JSON.

/** @import { Child, View } from "./dom.js" */
/** @import { MarkdownToken, Text } from "./types.js" */

import { h, remembered } from "./dom.js";
import { counted, grouped } from "./format.js";
import { decisionPacket } from "./packet.js";
import { button, fold, paged } from "./widgets.js";

const PAGE_CHARACTERS = 20_000;
const DEEPEST_NESTING = 32;

/**
 * Steps through something that is too long to show at once.
 * @param {string} place Such as `Page 2 of 9`.
 * @param {Record<string, false | (() => void)>} moves False for a move that leads nowhere.
 */
export function pager(place, moves) {
  const buttons = Object.entries(moves).map(([label, onclick]) =>
    h("button.button", { type: "button", disabled: !onclick, onclick: onclick || null }, label),
  );
  return h(".pager", null, h("span.faint", null, place), buttons);
}

/**
 * A page at a time.
 * @param {string} key
 * @param {string} text
 */
export function plain(key, text) {
  const last = Math.max(0, Math.ceil(text.length / PAGE_CHARACTERS) - 1);
  const [wanted, setPage] = remembered(`${key}/page`, 0);
  const page = Math.min(wanted, last);
  const moves = {
    Previous: page > 0 && (() => setPage(page - 1)),
    Next: page < last && (() => setPage(page + 1)),
    Last: page < last && (() => setPage(last)),
  };
  // A page never starts in the middle of a surrogate pair.
  const edge = (/** @type {number} */ at) => at + Number((text.codePointAt(at - 1) ?? 0) > 0xffff);
  const shown = text.slice(edge(page * PAGE_CHARACTERS), edge((page + 1) * PAGE_CHARACTERS));
  return h(
    "",
    null,
    last > 0 && pager(`Page ${grouped(page + 1)} of ${grouped(last + 1)}`, moves),
    h("pre.plain", null, shown),
  );
}

/** @param {MarkdownToken[]} tokens */
function markdown(tokens) {
  const root = h(".markdown");
  const open = [root];
  for (const token of tokens) {
    const parent = open[Math.min(open.length - 1, DEEPEST_NESTING)];
    if (token === null) open.pop();
    else if (typeof token === "string") parent.children.push(token);
    else {
      const { tag, href, start } = token;
      const element = h(tag, href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : { start });
      parent.children.push(element);
      open.push(element);
    }
  }
  return root;
}

/** A number as it was written: a double would round a long one. */
class Numeral {
  /** @param {string} digits */
  constructor(digits) {
    this.digits = digits;
  }

  toString() {
    return this.digits;
  }
}

/** @param {string} text */
function parseJson(text) {
  /** @type {(name: string, value: unknown, context?: { source: string }) => unknown} */
  const keepDigits = (_, value, context) =>
    typeof value === "number" ? new Numeral(context?.source ?? String(value)) : value;
  return JSON.parse(text, keepDigits);
}

/**
 * A model's JSON may be nested too deeply to read, or only look like a packet.
 * @template T
 * @param {() => T} read
 */
function unlessMalformed(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/**
 * @param {string} key
 * @param {string | null} name
 * @param {unknown} value
 * @param {number} depth
 * @returns {Child}
 */
function jsonTree(key, name, value, depth) {
  const label = name !== null && h("span.name", null, name);
  if (value === null || typeof value !== "object" || value instanceof Numeral) {
    const text = value === "" ? '""' : String(value);
    const leaf = h("span", { class: typeof value === "string" ? "string" : "constant" }, text);
    return h(".leaf", null, label, text.length > PAGE_CHARACTERS ? plain(key, text) : leaf);
  }
  const entries = Object.entries(value);
  if (entries.length === 0) return h(".leaf", null, label, h("span.faint", null, Array.isArray(value) ? "[]" : "{}"));
  const size = h("span.faint", null, counted(entries.length, Array.isArray(value) ? "item" : "field"));
  const children = () =>
    paged(key, entries, 50, ([field, child], index) => jsonTree(`${key}/${index}`, field, child, depth + 1));
  if (depth === 0) return children();
  return fold(key, [label, size], children, depth < 2 || (depth === 2 && entries.length <= 12));
}

/** @type {WeakMap<Text, { json?: unknown, packet?: View, markdown?: View }>} */
const parsed = new WeakMap();

/**
 * The ways to show a text, the most readable first.
 * @param {string} key
 * @param {Text} text
 * @returns {[string, () => Child][]}
 */
function forms(key, text) {
  const known = parsed.get(text) ?? {
    json: text.is_json && unlessMalformed(() => parseJson(text.text)),
    packet: text.is_decision_packet && unlessMalformed(() => decisionPacket(JSON.parse(text.text))),
    markdown: text.markdown && markdown(text.markdown),
  };
  parsed.set(text, known);
  /** @type {([string, () => Child] | false | undefined)[]} */
  const all = [
    known.packet && ["Packet", () => known.packet],
    known.json !== undefined && ["Tree", () => h(".json", null, jsonTree(key, null, known.json, 0))],
    known.markdown && ["Markdown", () => known.markdown],
    ["Plain", () => plain(key, text.text)],
  ];
  return all.filter((form) => !!form);
}

/**
 * In its most readable form.
 * @param {string} key
 * @param {Text} text
 */
export const readable = (key, text) => forms(key, text)[0][1]();

/**
 * With buttons for its other forms, and to copy it.
 * @param {string} key
 * @param {Text} text
 */
export function richText(key, text) {
  const all = forms(key, text);
  const [wanted, setForm] = remembered(`${key}/form`, "");
  const [isCopied, setCopied] = remembered(`${key}/copied`, false);
  const [current, view] = all.find(([name]) => name === wanted) ?? all[0];
  const choices = all.map(([name]) =>
    h("button", { type: "button", "aria-pressed": String(name === current), onclick: () => setForm(name) }, name),
  );
  const copy = async () => {
    await navigator.clipboard.writeText(text.text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  const tools = [
    all.length > 1 && h(".segments", null, choices),
    button(isCopied ? "Copied" : "Copy", copy, { class: "bare" }),
  ];
  return h(".rich-text", null, h(".text-tools", null, tools), view());
}
