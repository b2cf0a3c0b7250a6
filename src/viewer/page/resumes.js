// The chain of resumes that a run belongs to, and why its steps did or did not replay.

/** @import { Chain, Run, Step } from "./types.js" */

import { link } from "./address.js";
import { documentAt, elapsed, isExport, runList } from "./data.js";
import { cached, h } from "./dom.js";
import { counted, date, duration, grouped, spent } from "./format.js";
import { code, emptyState, fold, paged, pill, section, stepLink, table, whenLoaded } from "./widgets.js";

const byReason = cached((/** @type {Step[]} */ steps) => {
  const groups = [
    ...Map.groupBy(
      steps.filter((step) => step.not_replayed),
      (step) => step.not_replayed ?? "",
    ),
  ];
  return groups.sort((one, other) => other[1].length - one[1].length);
});

/** @type {(run: Run, chain: Chain) => import("./dom.js").Child} */
function chainTable(run, chain) {
  const rows = chain.runs.map((each) => {
    const isThis = each.run_id === run.run_id;
    const href = link({ run: each.run_id, tab: "resumes" });
    return [
      isThis || isExport ? [code(each.run_id), isThis && " this run"] : h("a", { href }, code(each.run_id)),
      pill(each.status),
      date(each.started_at),
      grouped(each.agents.live),
      grouped(each.agents.replayed),
      duration(elapsed(each)),
      spent(each.usage),
    ];
  });
  const total = [h("strong", null, "In all"), "", "", "", "", "", h("strong", null, spent(chain.usage))];
  return h(
    ".chain",
    null,
    table(["Run", "Status", "Started", ">Ran", ">Replayed", ">Time", ">Cost"], [...rows, total]),
  );
}

/** @param {Run} run */
export function resumes(run) {
  const path = `runs/${run.run_id}/chain`;
  return whenLoaded(documentAt(path, runList.value?.revision), "the resumes", (/** @type {Chain} */ chain) => {
    if (chain.runs.length < 2 && !run.resumed_from) {
      const command = code(`kinflow runs resume ${run.run_id}`);
      return emptyState("Never resumed", command, " replays the answers that still hold, and runs the rest.");
    }
    const groups = byReason(run.steps);
    const reasons = paged(path, groups, 50, ([reason, steps]) => {
      const key = `${path}/${reason}`;
      const summary = [h("span.reason", null, reason), h("span.faint", null, counted(steps.length, "step"))];
      return h(
        ".artifact",
        null,
        fold(key, summary, () => paged(key, steps, 50, stepLink), steps.length <= 5),
      );
    });
    return h(
      ".page",
      null,
      section("Chain of resumes", chainTable(run, chain)),
      groups.length > 0 && section("Why steps did not replay", reasons),
    );
  });
}
