// One run: its header, its figures, what needs attention, and its views.

/** @import { Child } from "./dom.js" */
/** @import { Run } from "./types.js" */

import { chosen, link } from "./address.js";
import { capsForm, runControls } from "./controls.js";
import { costs } from "./cost.js";
import { elapsed } from "./data.js";
import { cached, h } from "./dom.js";
import { cachedShare, compact, cost, counted, date, dollars, duration, grouped, spent, tokensOf } from "./format.js";
import { plan } from "./plan.js";
import { question } from "./question.js";
import { result } from "./result.js";
import { resumes } from "./resumes.js";
import { titleOf } from "./runs.js";
import { script } from "./script.js";
import { timeline } from "./timeline.js";
import { banner, code, pill, statusBar, tabs, tally } from "./widgets.js";

/** @type {Record<string, (run: Run) => Child>} */
export const VIEWS = { Timeline: timeline, Plan: plan, Script: script, Cost: costs, Result: result, Resumes: resumes };

const statusesOf = cached(tally);

/** @param {Run} run */
function figures(run) {
  /** @type {(name: string, value: string, note: Child) => Child} */
  const tile = (name, value, note) =>
    h(".tile", null, h("dt", null, name), h("dd", null, h("strong", null, value), h(".faint.cut", null, note)));
  const { usage } = run;
  const tokens = tokensOf(usage);
  const cap = run.caps?.["max-cost"];
  const costNotes = [cap && `of ${dollars(cap)}`, spent(run.saved) && `replay saved ${spent(run.saved)}`];
  const price = cost(usage) || (tokens > 0 ? "unknown" : dollars(0));
  const fromCache = usage.cache_read_tokens > 0 && `${cachedShare(usage)} of input cached`;
  return h(
    "dl.tiles",
    null,
    tile("Time", duration(elapsed(run)), run.phase),
    tile("Steps", grouped(run.steps.length), statusBar(statusesOf(run.steps))),
    tile("Cost", price, costNotes.filter(Boolean).join(" · ")),
    tile("Tokens", compact(tokens), fromCache || (tokens > 0 && `${compact(usage.output_tokens)} of them output`)),
  );
}

/**
 * A traceback names the exception after its indented frames.
 * @param {string} error
 */
const gist = (error) => (error.split("\n").find((line) => !/^( |Traceback)/.test(line)) ?? error).slice(0, 400);

/** @param {Run} run */
function alerts(run) {
  const details = chosen("tab") !== "result" && [" ", h("a", { href: link({ tab: "result" }) }, "See the details")];
  const resume = run.resume_command && [" To go on, run ", code(run.resume_command), "."];
  /** @type {(title: string, ...text: Child[]) => Child} */
  const alert = (title, ...text) => banner(run.status, title, h("p", null, text));
  const lost = h("p", null, "What they recorded is missing here, and a resume runs those steps again.");
  return [
    run.damaged_lines > 0 && banner("partial", `The journal has ${counted(run.damaged_lines, "damaged line")}`, lost),
    run.status === "paused" &&
      !run.question &&
      alert(run.paused_at ? `Paused at ${run.paused_at}` : "Paused", "It starts no request until it is continued."),
    run.status === "error" && alert("The run ended with an error", gist(run.error ?? ""), details),
    run.status === "failed" && alert("The script failed the run", gist(run.fail_reasons.join("; ")), details),
    run.status === "partial" &&
      alert(counted(run.failures.length, "failure"), "The result may be incomplete.", details),
    run.status === "interrupted" && alert("The run's process died", "Its answers are kept.", resume),
    run.status === "cancelled" &&
      alert("Cancelled", resume ? ["Its answers are kept.", resume] : "Any answers that it had are kept."),
    run.question && question(run, run.question),
  ];
}

/** @param {Run} run */
export function runView(run) {
  const names = Object.keys(VIEWS);
  const name = names.find((name) => name.toLowerCase() === chosen("tab")) ?? names[0];
  const about = [run.goal && run.name, run.simulated ? "simulated" : run.model, date(run.started_at)];
  const notices = run.notices.length > 0 && [
    " · ",
    h("a", { href: link({ tab: "result" }) }, counted(run.notices.length, "notice")),
  ];
  return [
    h(
      "header.run-head",
      null,
      h(
        ".heading",
        null,
        h(".title", null, h("h1.cut", { title: titleOf(run) }, titleOf(run)), pill(run.status)),
        h("p.faint", null, about.filter(Boolean).join(" · "), " · ", code(run.run_id), notices),
      ),
      runControls(run),
    ),
    h(".overview", null, capsForm(run), figures(run), alerts(run)),
    tabs("tab", names, name),
    h(".view", { key: name }, VIEWS[name](run)),
  ];
}
