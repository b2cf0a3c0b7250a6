/** @import { Child, View } from "./dom.js" */
/** @import { Loaded } from "./data.js" */
/** @import { Step } from "./types.js" */

import { link } from "./address.js";
import { connection } from "./data.js";
import { h, remembered } from "./dom.js";
import { grouped } from "./format.js";

const CROSS = "M4.5 4.5l7 7M11.5 4.5l-7 7";
const STRUCK = "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM4.2 11.8l7.6-7.6";

/**
 * Every status has a shape of its own, so that colour is never the only sign.
 * @type {Record<string, string>}
 */
const ICONS = {
  queued: "M8 4.5a3.5 3.5 0 100 7 3.5 3.5 0 000-7z",
  running: "M8 2.5A5.5 5.5 0 112.5 8",
  waiting: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 5.2V8l2 1.3",
  paused: "M5.8 3.8v8.4M10.2 3.8v8.4",
  done: "M3.3 8.5l3.2 3.2 6.2-7",
  replayed: "M3 8a5 5 0 101.6-3.7L3 5.8M3 2.8v3h3",
  partial: "M8 2.6l6 10.6H2zM8 6.8v2.6M8 11.3v.1",
  failed: CROSS,
  error: CROSS,
  interrupted: "M9 2L4 9h4l-1 5 5-7H8z",
  cancelled: STRUCK,
  rejected: STRUCK,
  close: CROSS,
  logo: "M2 3h7M5 8h9M4 13h6",
  play: "M5 3.3v9.4L12.5 8z",
  stop: "M4 4h8v8H4z",
  caps: "M3 3h10M8 13V6M5 9l3-3 3 3",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.4 10.4l3.1 3.1",
  theme: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 2.5v11M8 5.5l3-1.8M8 8.5l4.8-2.9M8 11.5l5.4-3.2",
  keys: "M1.8 4h12.4v8H1.8zM4.5 6.6h.1M8 6.6h.1M11.4 6.6h.1M5.5 9.5h5",
  fold: "M6 4l4 4-4 4",
};

/** @param {string} name */
export function icon(name) {
  const path = h("path", { d: ICONS[name] ?? ICONS.queued });
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true", "data-icon": name }, path);
}

/** @param {string} status */
export const mark = (status) =>
  h("span.mark", { "data-status": status, role: "img", "aria-label": status, title: status }, icon(status));

/** @param {string} status */
export const pill = (status) => h("span.pill", { "data-status": status }, icon(status), status);

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {{ icon?: string, class?: string }} [look]
 */
export const button = (label, onclick, look = {}) =>
  h("button.button", { type: "button", onclick, class: look.class }, look.icon && icon(look.icon), label);

/** @type {(name: string, label: string, onclick: () => void) => View} */
export const iconButton = (name, label, onclick) =>
  h("button.button.bare", { type: "button", onclick, "aria-label": label, title: label }, icon(name));

/** @param {string} text */
export const code = (text) => h("code", null, text);

/**
 * What stands in place of a view that has nothing to show.
 * @param {string} title
 * @param {...Child} advice
 */
export const emptyState = (title, ...advice) =>
  h(".empty", { role: "status" }, h("h3", null, title), h("p", null, advice));

/**
 * @param {string} status Gives the colour and the icon.
 * @param {string} title
 * @param {...Child} body
 */
export const banner = (status, title, ...body) =>
  h(".banner", { "data-status": status, role: "status" }, icon(status), h("", null, h("strong", null, title), body));

/**
 * @template T
 * @param {Loaded<T>} loaded
 * @param {string} what
 * @param {(value: T) => Child} view
 * @returns {Child}
 */
export function whenLoaded(loaded, what, view) {
  if (loaded.problem) return emptyState(`Cannot show ${what}`, loaded.problem);
  if (!loaded.value && connection.state !== "open") return emptyState(`Cannot show ${what}`, "It had not arrived yet.");
  if (!loaded.value) return h(".empty.loading", { role: "status" }, mark("running"), `Reading ${what}…`);
  try {
    return view(loaded.value);
  } catch (error) {
    // A fault in one view must not stop the rest of the page.
    reportError(error);
    return emptyState(`Cannot show ${what}`, `${error}. `, code("kinflow runs show"), " has it as text.");
  }
}

/** @type {(title: string, ...body: Child[]) => View} */
export const section = (title, ...body) => h("section.section", null, h("h3", null, title), body);

/**
 * @param {"tab" | "part"} field
 * @param {string[]} names As they are shown. The address has them in lower case.
 * @param {string} current
 */
export function tabs(field, names, current) {
  const tab = (/** @type {string} */ name) =>
    h("a", { href: link({ [field]: name.toLowerCase() }), "aria-current": name === current && "page" }, name);
  return h("nav.tabs", { "aria-label": field === "tab" ? "Views of the run" : "Parts of the step" }, names.map(tab));
}

/**
 * Its body is made only while it is open.
 * @param {string} key
 * @param {Child} summary
 * @param {() => Child} body
 * @param {boolean} [startsOpen]
 */
export function fold(key, summary, body, startsOpen = false) {
  const [isOpen, setOpen] = remembered(key, startsOpen);
  const toggle = { type: "button", "aria-expanded": String(isOpen), onclick: () => setOpen(!isOpen) };
  return h(".fold", null, h("button.summary", toggle, icon("fold"), summary), isOpen && h(".folded", null, body()));
}

/**
 * The first items of a list that may be long, and a button for more.
 * @template T
 * @param {string} key
 * @param {T[]} items
 * @param {number} pageSize
 * @param {(item: T, index: number) => Child} view
 * @returns {Child}
 */
export function paged(key, items, pageSize, view) {
  const [count, setCount] = remembered(`${key}/shown`, pageSize);
  const left = items.length - count;
  const more = button(`Show more (${grouped(left)} left)`, () => setCount(count + pageSize), { class: "more" });
  return [items.slice(0, count).map(view), left > 0 && more];
}

const STEP_STATUSES = ["done", "replayed", "failed", "running", "waiting", "queued", "cancelled"];

/**
 * Each status that some of the steps have, with how many.
 * @param {Step[]} steps
 * @returns {[string, number][]}
 */
export function tally(steps) {
  const counts = new Map(STEP_STATUSES.map((status) => [status, 0]));
  for (const { status } of steps) counts.set(status, (counts.get(status) ?? 0) + 1);
  return [...counts].filter(([, count]) => count > 0);
}

/** @param {[string, number][]} counts */
export const statusBar = (counts) =>
  h(
    ".status-bar",
    null,
    counts.map(([status, count]) => h("i", { "data-status": status, style: `flex:${count}` })),
  );

/** @param {[string, number][]} counts */
export const statusCounts = (counts) =>
  counts.map(([status, count]) => h("span.count", null, mark(status), grouped(count)));

/** @param {Step} step */
export const stepLink = (step) =>
  h("a.step-link", { href: link({ step: step.number }) }, mark(step.status), h("span.cut", null, step.label));

/**
 * @param {string[]} headings A heading that starts with `>` is of a column of figures.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const look = headings.map((heading) => ({ class: heading.startsWith(">") && "figure" }));
  const head = headings.map((heading, column) => h("th", look[column], heading.replace(">", "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      null,
      cells.map((cell, column) => h("td", look[column], cell)),
    ),
  );
  return h(".table", null, h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)));
}
