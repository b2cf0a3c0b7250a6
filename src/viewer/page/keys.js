// Keyboard shortcuts, and the dialog that lists them.

import { chosen, go, replace } from "./address.js";
import { followRun, runList } from "./data.js";
import { h } from "./dom.js";
import { VIEWS } from "./run.js";
import { inGroups } from "./runs.js";
import { listedSteps } from "./timeline.js";
import { iconButton } from "./widgets.js";

const SHORTCUTS = [
  ["j k", "Next or previous step"],
  ["J K", "Next or previous run"],
  ["1 6", "A view of the run, by its place"],
  ["[ ]", "Previous or next part of the step"],
  ["/", "Search the steps"],
  ["Esc", "Close the step, or leave a field"],
  ["?", "This list"],
];

const dialog = () => /** @type {HTMLDialogElement} */ (document.getElementById("shortcuts"));

export const showShortcuts = () => dialog().showModal();

export function shortcuts() {
  const rows = SHORTCUTS.map(([keys, action]) => [
    h(
      "dt",
      null,
      keys.split(" ").map((key, index) => [index > 0 && (key === "6" ? " to " : " "), h("kbd", null, key)]),
    ),
    h("dd", null, action),
  ]);
  const close = iconButton("close", "Close", () => dialog().close());
  return h(
    "dialog",
    { id: "shortcuts" },
    h("header", null, h("h2", null, "Keyboard"), close),
    h("dl.facts", null, rows),
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} isCurrent
 * @param {number} by
 * @returns {T | undefined}
 */
const neighbour = (items, isCurrent, by) =>
  items[Math.max(0, Math.min(items.length - 1, items.findIndex(isCurrent) + by))];

/** @param {number} by */
function moveStep(by) {
  const run = followRun(chosen("run") ?? "").value;
  const step = run && neighbour(listedSteps(run), (each) => String(each.number) === chosen("step"), by);
  if (step) (chosen("step") === null ? go : replace)({ step: step.number });
}

/** @param {number} by */
function moveRun(by) {
  const runs = inGroups(runList.value?.runs ?? []).flatMap(([, runs]) => runs);
  const run = neighbour(runs, (each) => each.run_id === chosen("run"), by);
  if (run) go({ run: run.run_id });
}

/** @param {number} by */
function movePart(by) {
  const parts = [...document.querySelectorAll(".inspector .tabs a")];
  const part = neighbour(parts, (each) => each.hasAttribute("aria-current"), by);
  if (part instanceof HTMLElement) part.click();
}

function search() {
  const focus = () => document.getElementById("search")?.focus();
  replace({ tab: "timeline" });
  focus();
  requestAnimationFrame(focus);
}

/** @param {KeyboardEvent} event */
export function press(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || dialog().open) return;
  const isSearching = target.id === "search" && ["Enter", "ArrowDown"].includes(event.key);
  if (isSearching) document.getElementById("steps")?.focus();
  else if (target.matches("input, textarea")) return event.key === "Escape" ? target.blur() : undefined;
  const inList = isSearching || target.closest("#steps");
  const view = Object.keys(VIEWS)[Number(event.key) - 1];
  /** @type {Record<string, () => void>} */
  const actions = {
    j: () => moveStep(1),
    k: () => moveStep(-1),
    J: () => moveRun(1),
    K: () => moveRun(-1),
    "]": () => movePart(1),
    "[": () => movePart(-1),
    "/": search,
    "?": showShortcuts,
    Escape: () => go({ step: null, list: null }),
    ...(view && { [event.key]: () => go({ tab: view.toLowerCase() }) }),
    ...(isSearching && { Enter: () => moveStep(1) }),
    ...(inList && { ArrowDown: () => moveStep(1), ArrowUp: () => moveStep(-1) }),
    ...(inList && { Home: () => moveStep(-Infinity), End: () => moveStep(Infinity) }),
  };
  if (event.key in actions) {
    event.preventDefault();
    actions[event.key]();
  }
}
