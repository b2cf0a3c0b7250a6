// Lays out a package's nodes in rows, with every edge running downwards between them.

/** @import { PlanStep } from "./types.js" */

export const NODE_WIDTH = 200;
export const NODE_HEIGHT = 62;
const GAP = 24;
const ROW_PITCH = 112;

/**
 * A node, or the place where an edge crosses a row.
 * @typedef {{ step?: PlanStep, row: number, x: number, above: Place[] }} Place
 */

/** @param {PlanStep[]} steps Each comes after those that it waits for. */
export function layOut(steps) {
  /** @type {Place[][]} */
  const rows = [];
  /** @type {(row: number, above: Place[], step?: PlanStep) => Place} */
  const add = (row, above, step) => {
    const place = { step, row, x: 0, above };
    rows[row] ??= [];
    rows[row].push(place);
    return place;
  };
  /** @type {Map<string | undefined, Place>} */
  const byLabel = new Map();
  const routes = steps.flatMap((step) => {
    const sources = (step.after ?? []).flatMap(([label, choice]) => {
      const source = byLabel.get(label);
      return source ? [{ places: [source], choice }] : [];
    });
    const row = Math.max(-1, ...sources.map(({ places }) => places[0].row)) + 1;
    for (const { places } of sources) {
      for (let crossed = places[0].row + 1; crossed < row; crossed++) places.push(add(crossed, places.slice(-1)));
    }
    const node = add(
      row,
      sources.flatMap(({ places }) => places.slice(-1)),
      step,
    );
    byLabel.set(step.label, node);
    return sources.map(({ places, choice }) => ({ places: [...places, node], choice }));
  });

  const widthOf = (/** @type {Place} */ place) => (place.step ? NODE_WIDTH : 0) + GAP;
  const mean = (/** @type {Place[]} */ places) => places.reduce((sum, { x }) => sum + x, 0) / (places.length || 1);
  // Each place goes under the middle of those that lead to it, and then neighbours make room.
  for (const row of rows) {
    for (const place of row) place.x = mean(place.above);
    row.sort((one, other) => one.x - other.x);
    const middle = mean(row);
    for (const [index, place] of row.entries()) {
      const left = row[index - 1];
      if (left) place.x = Math.max(place.x, left.x + (widthOf(left) + widthOf(place)) / 2);
    }
    const shift = middle - mean(row);
    for (const place of row) place.x += shift;
  }
  const places = rows.flat();
  const left = places.reduce((least, place) => Math.min(least, place.x - widthOf(place) / 2), 0);
  for (const place of places) place.x -= left;

  const edges = routes.map(({ places, choice }) => {
    const curves = places.slice(1).map((to, index) => {
      const [x, y, bottom] = [places[index].x, to.row * ROW_PITCH, places[index].row * ROW_PITCH + NODE_HEIGHT];
      const middle = (y + bottom) / 2;
      const ending = to.step ? "m-4-6l4 5 4-5" : `v${NODE_HEIGHT}`;
      return `M${x} ${bottom}C${x} ${middle} ${to.x} ${middle} ${to.x} ${y}${ending}`;
    });
    const labelAt = { x: mean(places.slice(0, 2)), y: places[0].row * ROW_PITCH + (NODE_HEIGHT + ROW_PITCH) / 2 };
    return { shape: curves.join(""), choice, labelAt, ends: [places[0].step, places.at(-1)?.step] };
  });
  return {
    nodes: places.flatMap(({ step, x, row }) => (step ? [{ step, x: x - NODE_WIDTH / 2, y: row * ROW_PITCH }] : [])),
    edges,
    width: places.reduce((most, place) => Math.max(most, place.x + widthOf(place) / 2), 0),
    height: (rows.length - 1) * ROW_PITCH + NODE_HEIGHT,
  };
}
