// One bar for each step. Only the rows on view are made, so 20,000 scroll like 20.

/** @import { Run, Step } from "./types.js" */
/** @typedef {{ from: number, to: number }} Range */

import { chosen, go, link, NO_FILTERS, replace } from "./address.js";
import { elapsed, stepsWithWord } from "./data.js";
import { cached, h, redraw, remembered } from "./dom.js";
import { counted, duration, grouped, isLive, spent, timeTaken, tokensOf } from "./format.js";
import { button, emptyState, icon, mark, tally } from "./widgets.js";

const ROW_HEIGHT = 28;
const SPARE_ROWS = 16;
const LOAD_COLUMNS = 240;
const TICKS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5];

/** @type {Record<string, (step: Step, now: number) => number>} */
const ORDERS = {
  time: timeTaken,
  cost: (step) => step.usage?.cost_usd ?? tokensOf(step.usage) / 1e9,
};

const searchedWords = () => (chosen("search") ?? "").toLowerCase().split(" ").filter(Boolean);

/** For each word that is searched for, the steps that have it in their prompt or answer. */
const foundInTexts = (/** @type {Run} */ run) => searchedWords().map((word) => stepsWithWord(run, word));

const filtered = cached(
  /** @type {(run: Run, choices: string, ...found: (number[] | undefined)[]) => Step[]} */
  (run, _choices, ...found) => {
    const [, show, phase, model, line, sort] = CHOICES.map(chosen);
    const [words, inTexts] = [searchedWords(), found.map((numbers) => new Set(numbers))];
    const isFound = (/** @type {Step} */ step) => {
      const text = [step.label, step.phase, step.model, step.detail, step.path, step.kind].join(" ").toLowerCase();
      return words.every((word, index) => text.includes(word) || inTexts[index].has(step.number));
    };
    const steps = run.steps.filter(
      (step) =>
        (show === null || step.status === show) &&
        (phase === null || (step.phase ?? "") === phase) &&
        (model === null || (step.model ?? "") === model) &&
        (line === null || step.line === Number(line)) &&
        (words.length === 0 || isFound(step)),
    );
    const weight = Object.hasOwn(ORDERS, sort ?? "") ? ORDERS[sort ?? ""] : undefined;
    const now = elapsed(run);
    return weight ? steps.sort((one, other) => weight(other, now) - weight(one, now)) : steps;
  },
);

const CHOICES = /** @type {const} */ (["search", "show", "phase", "model", "line", "sort"]);

/**
 * The steps that the filters let through, in the chosen order.
 * @param {Run} run
 */
export const listedSteps = (run) => filtered(run, JSON.stringify(CHOICES.map(chosen)), ...foundInTexts(run));

const statusesOf = cached(tally);

/** @param {Run} run */
function toolbar(run) {
  const search = h("input", {
    id: "search",
    type: "search",
    placeholder: "Search labels, prompts, answers",
    "aria-label": "Search steps",
    value: chosen("search") ?? "",
    oninput: (/** @type {{ target: HTMLInputElement }} */ { target }) => replace({ search: target.value || null }),
  });
  const byStatus = statusesOf(run.steps).map(([status, count]) => {
    const isOn = chosen("show") === status;
    const chip = { href: link({ show: isOn ? null : status }), "aria-current": isOn && "true" };
    return h("a.chip", chip, mark(status), `${grouped(count)} ${status}`);
  });
  const byField = /** @type {const} */ (["phase", "model", "line"]).map((field) => {
    const chip = { href: link({ [field]: null }), "aria-current": "true", title: "Remove this filter" };
    const name = h("span.cut", null, `${field} ${chosen(field) || "(none)"}`);
    return chosen(field) !== null && h("a.chip", chip, name, icon("close"));
  });
  return h(".toolbar", null, h("label.search", null, icon("search"), search), byField, byStatus);
}

/** @type {(range: Range, from: number, to: number) => string} */
function placed(range, from, to) {
  const percent = (/** @type {number} */ ms) =>
    100 * Math.min(1, Math.max(0, (ms - range.from) / (range.to - range.from)));
  if (to < range.from || from > range.to) return "display:none";
  return `left:${percent(from).toFixed(2)}%;width:${(percent(to) - percent(from)).toFixed(2)}%`;
}

/**
 * How many steps were out of the queue at each time, as a shape, and the most at once.
 * @param {Step[]} steps
 * @param {Range} range
 * @param {number} now
 */
function load(steps, range, now) {
  const changes = new Float64Array(LOAD_COLUMNS + 2);
  /** @type {(ms: number, change: number) => void} */
  const add = (ms, change) => {
    const at = LOAD_COLUMNS * Math.min(1, Math.max(0, (ms - range.from) / (range.to - range.from)));
    const column = Math.floor(at);
    changes[column] += change * (column + 1 - at);
    changes[column + 1] += change * (at - column);
  };
  for (const step of steps) {
    add(step.started_ms, 1);
    add(step.started_ms + timeTaken(step, now), -1);
  }
  let count = 0;
  const counts = changes.slice(0, LOAD_COLUMNS).map((change) => (count += change));
  const most = Math.max(1, ...counts);
  const outline = [...counts].map((value) => `V${(1 - value / most).toFixed(3)}h1`).join("");
  return { shape: `M0 1${outline}V1z`, most: Math.round(most) };
}

/** @param {Range} range */
function ticks(range) {
  const wanted = (range.to - range.from) / 6;
  const gap = TICKS_MS.find((ms) => ms >= wanted) ?? Math.ceil(wanted / 36e5) * 36e5;
  const first = Math.ceil(range.from / gap);
  const times = Array.from(
    { length: Math.ceil((range.to - wanted / 2) / gap) - first },
    (_, index) => (first + index) * gap,
  );
  const exactly = (/** @type {number} */ ms) => (gap < 1000 && ms >= 1000 ? `${ms / 1000}s` : duration(ms));
  const label = (/** @type {number} */ ms) => (ms ? exactly(ms).replace(/\.0(?=s)| 00[sm]/, "") : "0");
  return times.map((ms) => h("span.tick", { style: placed(range, ms, ms + gap) }, label(ms)));
}

/**
 * The phases, the load and the axis. A drag across it zooms in.
 * @param {Run} run
 * @param {Range} range
 * @param {number} now
 */
function header(run, range, now) {
  const [zoom, setZoom] = zoomOf(run);
  const [drag, setDrag] = remembered("drag", /** @type {Range | null} */ (null));
  const timeAt = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {HTMLElement} */ (event.currentTarget).getBoundingClientRect();
    return range.from + (range.to - range.from) * Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  };
  /** @type {(one: number, other: number) => Range} */
  const between = (one, other) => ({ from: Math.min(one, other), to: Math.max(one, other) });
  const dragging = {
    title: "Drag to zoom",
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      /** @type {HTMLElement} */ (event.currentTarget).setPointerCapture(event.pointerId);
      setDrag({ from: timeAt(event), to: timeAt(event) });
    },
    onpointermove: (/** @type {PointerEvent} */ event) => drag && setDrag({ ...drag, to: timeAt(event) }),
    onpointerup: (/** @type {PointerEvent} */ event) => {
      const picked = between(drag?.from ?? timeAt(event), timeAt(event));
      if (picked.to - picked.from > Math.max(1, (range.to - range.from) / 100)) setZoom(picked);
      setDrag(null);
    },
  };
  const reached = run.trail.flatMap(({ title, started_ms: began }) => (began === null ? [] : [{ title, began }]));
  reached.sort((one, other) => one.began - other.began);
  const phases = reached.map(({ title, began }, index) => {
    const ended = reached[index + 1]?.began ?? now;
    const band = { style: placed(range, began, ended), title: `${title} · ${duration(ended - began)}` };
    return h("a.phase.cut", { ...band, href: link({ phase: title }) }, title);
  });
  const { shape, most } = load(run.steps, range, now);
  const chart = h("svg", { viewBox: `0 0 ${LOAD_COLUMNS} 1`, preserveAspectRatio: "none" }, h("path", { d: shape }));
  const dragged = drag && between(drag.from, drag.to);
  /** @type {(name: string, sort: string | null) => import("./dom.js").View} */
  const heading = (name, sort) =>
    h("a", { href: link({ sort }), "aria-current": chosen("sort") === sort && "true", title: "Sort by this" }, name);
  return h(
    ".timeline-head.columns",
    null,
    h(
      ".lead",
      null,
      zoom ? button("Zoom out", () => setZoom(null)) : h("span.faint", null, `Up to ${grouped(most)} at once`),
      heading("Step", null),
    ),
    h(
      ".scale",
      null,
      phases.length > 0 && h(".phases", null, phases),
      h(".load", dragging, chart, dragged && h("i.dragged", { style: placed(range, dragged.from, dragged.to) })),
      h(".ticks", null, ticks(range)),
    ),
    h(".figure", null, heading("Time", "time")),
    h(".figure.cost", null, heading("Cost", "cost")),
  );
}

/** @param {Run} run */
const zoomOf = (run) => remembered(`zoom/${run.run_id}`, /** @type {Range | null} */ (null));

/**
 * @param {Step} step
 * @param {Range} range
 * @param {number} now
 */
function bar(step, range, now) {
  const isQueued = step.status === "queued";
  const leftQueue = isQueued ? now : step.started_ms;
  const ended = leftQueue + timeTaken(step, now);
  /** @type {(status: string, from: number, to: number) => import("./dom.js").View} */
  const part = (status, from, to) =>
    h("i", { "data-status": status, style: placed(range, from, to), title: `${status} · ${duration(to - from)}` });
  const isRetrying = step.status === "waiting" && step.waits?.length;
  return h(
    ".track",
    null,
    leftQueue > step.queued_ms && part("queued", step.queued_ms, leftQueue),
    !isQueued && part(isRetrying ? "running" : step.status, leftQueue, ended),
    // A wait with no known end lasts until now.
    step.waits?.map(([from, to]) =>
      part("waiting", from, from === to && to === step.waiting_until_ms ? ended : Math.min(to, ended)),
    ),
  );
}

/**
 * @param {Step} step
 * @param {number} index Its place in the list.
 * @param {Range} range
 * @param {number} now
 */
function row(step, index, range, now) {
  const took = timeTaken(step, now);
  const isSelected = chosen("step") === String(step.number);
  return h(
    "a.step-row.columns",
    {
      href: link({ step: step.number }),
      "aria-current": isSelected && "true",
      tabindex: -1,
      style: `top:${index * ROW_HEIGHT}px`,
    },
    h(
      ".lead",
      { title: [step.label, step.detail].filter(Boolean).join("\n") },
      mark(step.status),
      step.kind !== "agent" && h("span.kind", null, step.kind === "command" ? "$" : "?"),
      h("span.label.cut", null, step.label),
      h("span.detail.cut", null, step.detail),
    ),
    bar(step, range, now),
    h(".figure", null, took > 0 && duration(took)),
    h(".figure.cost", null, spent(step.usage)),
  );
}

/** The step that was last brought into view, in which list. */
let revealed = { list: /** @type {HTMLElement | null} */ (null), step: /** @type {string | null} */ (null) };

/**
 * @param {Run} run
 * @param {Step[]} steps
 * @param {Range} range
 * @param {number} now
 */
function rows(run, steps, range, now) {
  const top = Math.min(document.getElementById("steps")?.scrollTop ?? 0, steps.length * ROW_HEIGHT - innerHeight);
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
  const shown = steps.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  const revealSelection = (/** @type {HTMLElement} */ list) => {
    if (revealed.list === list && revealed.step === chosen("step")) return;
    revealed = { list, step: chosen("step") };
    const at = steps.findIndex((step) => String(step.number) === revealed.step) * ROW_HEIGHT;
    if (at >= 0) list.scrollTop = Math.min(at, Math.max(list.scrollTop, at + 2 * ROW_HEIGHT - list.clientHeight));
    redraw();
  };
  return h(
    ".steps",
    {
      id: "steps",
      key: [run.run_id, ...CHOICES.map(chosen)].join(),
      tabindex: 0,
      role: "group",
      "aria-label": counted(steps.length, "step"),
      onscroll: redraw,
      after: revealSelection,
    },
    h(
      "",
      { style: `height:${steps.length * ROW_HEIGHT}px` },
      shown.map((step, at) => row(step, first + at, range, now)),
    ),
  );
}

/** @param {Run} run */
export function timeline(run) {
  if (run.steps.length === 0) {
    return isLive(run.status)
      ? emptyState("No steps yet", "Each agent, command and question appears here when the script reaches it.")
      : emptyState("This run had no steps", h("a", { href: link({ tab: "result" }) }, "See its result"), ".");
  }
  const now = elapsed(run);
  const range = zoomOf(run)[0] ?? { from: 0, to: Math.max(now, 1) };
  const steps = listedSteps(run);
  const noMatch = emptyState(
    "No step matches",
    button("Clear the filters", () => go(NO_FILTERS)),
  );
  return h(
    ".timeline",
    null,
    toolbar(run),
    header(run, range, now),
    steps.length ? rows(run, steps, range, now) : foundInTexts(run).every(Boolean) && noMatch,
  );
}
