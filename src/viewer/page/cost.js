// Where the money and the tokens went.

/** @import { Child } from "./dom.js" */
/** @import { Run, Share, Usage } from "./types.js" */

import { link, NO_FILTERS } from "./address.js";
import { h } from "./dom.js";
import { cachedShare, compact, cost, grouped, spent, tokensOf } from "./format.js";
import { banner, code, emptyState, section, stepLink, table } from "./widgets.js";

/**
 * @param {Run} run
 * @param {string[]} headings Of the columns before the figures.
 * @param {{ cells: Child[], usage: Usage }[]} rows
 */
function breakdown(run, headings, rows) {
  const weight = (/** @type {Usage} */ usage) => (run.usage.cost_usd ? (usage.cost_usd ?? 0) : tokensOf(usage));
  const figures = rows.map(({ cells, usage }) => {
    const percent = (100 * weight(usage)) / weight(run.usage);
    const share = h(".share", { title: `${Math.round(percent)}% of the run` }, h("i", { style: `width:${percent}%` }));
    const tokens = [compact(usage.input_tokens), cachedShare(usage), compact(usage.output_tokens)];
    return [...cells, ...tokens, h("strong", null, cost(usage) || "–"), share];
  });
  return h(".breakdown", null, table([...headings, ">Input", ">Cached", ">Output", ">Cost", "Share"], figures));
}

/** @param {Run} run */
export function costs(run) {
  const saved = spent(run.saved) && banner("replayed", `Replay saved ${spent(run.saved)}`);
  if (tokensOf(run.usage) === 0) {
    const why = run.simulated ? "Simulated answers are free." : "Costs appear here after a model's first reply.";
    return h(".page", null, saved, emptyState("Nothing spent", why));
  }
  /** @type {(field: "phase" | "model", heading: string, shares: Share[]) => Child} */
  const by = (field, heading, shares) => {
    const rows = shares.map(({ name, steps, usage }) => {
      const href = link({ ...NO_FILTERS, tab: "timeline", [field]: name });
      return { cells: [h("a.cut", { href }, name || `No ${field}`), grouped(steps)], usage };
    });
    return section(`By ${field}`, breakdown(run, [heading, ">Steps"], rows));
  };
  const dearest = run.dearest.flatMap((number) => {
    const step = run.byNumber.get(number);
    return step?.usage ? [{ cells: [stepLink(step), ""], usage: step.usage }] : [];
  });
  const advice = h("p", null, "Add it under ", code("[prices.MODEL]"), " in your config for later runs.");
  return h(
    ".page",
    null,
    run.usage.cost_usd === null && banner("partial", "A model's price is unknown", advice),
    saved,
    by("phase", "Phase", run.costs.by_phase),
    by("model", "Model", run.costs.by_model),
    section(
      "By agent",
      breakdown(run, ["Agent", ">"], dearest),
      h("p", null, h("a", { href: link({ ...NO_FILTERS, tab: "timeline", sort: "cost" }) }, "All steps by cost")),
    ),
  );
}
