// The list of the folder's runs.

/** @import { RunList, RunSummary } from "./types.js" */

import { chosen, link } from "./address.js";
import { elapsed, runList } from "./data.js";
import { h } from "./dom.js";
import { age, counted, duration, grouped, isLive, spent } from "./format.js";
import { banner, button, mark } from "./widgets.js";

/** @param {RunSummary} run */
export const needsPerson = (run) => run.status === "waiting" || run.status === "paused";

/** @param {{ goal: string | null, name: string }} run */
export const titleOf = (run) => run.goal || run.name || "Unnamed run";

/**
 * The runs in groups, the most pressing first. The page opens on the first of all.
 * @param {RunSummary[]} runs
 * @returns {[string, RunSummary[]][]}
 */
export function inGroups(runs) {
  return [
    ["Needs you", runs.filter(needsPerson)],
    ["Running", runs.filter((run) => run.status === "running")],
    ["Ended", runs.filter((run) => !isLive(run.status))],
  ];
}

/** @param {RunSummary} run */
function item(run) {
  const isCurrent = run.run_id === chosen("run");
  const failed = run.agents.failed > 0 && `, ${grouped(run.agents.failed)} failed`;
  return h(
    "a.run-item",
    { href: link({ run: run.run_id }), "aria-current": isCurrent && "page", title: titleOf(run) },
    mark(run.status),
    h("span.name.cut", null, titleOf(run)),
    h("span.figure", null, run.simulated ? "simulated" : spent(run.usage)),
    h("span.about.cut", null, run.status, " · ", counted(run.agents.live + run.agents.replayed, "agent"), failed),
    h("span.about.figure", { title: `Started ${age(run.started_at)}` }, duration(elapsed(run))),
  );
}

/** @param {RunList} list */
export function runItems(list) {
  const older = list.total - list.runs.length;
  const showOlder = () => {
    runList.most += 200;
  };
  return [
    inGroups(list.runs).map(([title, runs]) => h("", null, runs.length > 0 && h("h2", null, title), runs.map(item))),
    older > 0 && button(`Show older runs (${grouped(older)})`, showOlder, { class: "more" }),
    list.problems.map((problem) => banner("error", "A run cannot be read", h("p", null, problem))),
  ];
}
