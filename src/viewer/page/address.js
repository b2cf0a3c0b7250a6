// The selection lives in the address's fragment, so reload and Back work, also in an exported file.

import { redraw } from "./dom.js";

/**
 * @typedef {"run" | "list" | "tab" | "step" | "part" | "search" | "show" | "phase" | "model" | "line" | "sort"} Field
 * @typedef {Partial<Record<Field, string | number | null>>} Change
 */

/** A change that lists every step again. */
export const NO_FILTERS = { search: null, show: null, phase: null, model: null, line: null };

/** @param {Field} field */
export function chosen(field) {
  return new URLSearchParams(location.hash.slice(1)).get(field);
}

/**
 * The present address with some fields changed. Another run starts with nothing selected.
 * @param {Change} change
 */
export function link(change) {
  const fields = new URLSearchParams("run" in change ? "" : location.hash.slice(1));
  for (const [field, value] of Object.entries(change)) {
    if (value === null) fields.delete(field);
    else fields.set(field, String(value));
  }
  return `#${fields}`;
}

/** @param {Change} change */
export function go(change) {
  location.hash = link(change);
}

/**
 * For changes that Back should skip, such as each letter of a search.
 * @param {Change} change
 */
export function replace(change) {
  location.replace(link(change));
  redraw();
}
