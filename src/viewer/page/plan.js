// The graph of a package or the plan of a script, with the state of the steps that each part made.

/** @import { Child } from "./dom.js" */
/** @import { Plan, PlanStep, Run, Step } from "./types.js" */

import { chosen, link, NO_FILTERS } from "./address.js";
import { documentAt, elapsed } from "./data.js";
import { cached, h } from "./dom.js";
import { duration, isLive, spent, timeTaken } from "./format.js";
import { layOut, NODE_HEIGHT, NODE_WIDTH } from "./graph.js";
import { emptyState, mark, statusBar, statusCounts, tally, whenLoaded } from "./widgets.js";

/** @type {(run: Run) => import("./data.js").Loaded<Plan>} */
export const planOf = (run) => documentAt(`runs/${run.run_id}/plan`);

/** The steps that each line of the script made. */
export const byLine = cached((/** @type {Step[]} */ steps) => {
  const lines = [...Map.groupBy(steps, (step) => step.line)];
  return new Map(lines.map(([line, steps]) => [line, { steps, counts: tally(steps) }]));
});

/**
 * To the one step, or to the list of them.
 * @param {Step[]} steps Of one line.
 */
export const linkToSteps = (steps) =>
  link(steps.length === 1 ? { step: steps[0].number } : { ...NO_FILTERS, tab: "timeline", line: steps[0].line });

/** @param {Run} run */
const unreached = (run) => (isLive(run.status) ? "not reached yet" : "did not run");

const laidOut = cached(layOut);

/** @type {(run: Run, plan: Plan) => Child} */
function graph(run, plan) {
  const { nodes, edges, width, height } = laidOut(plan.steps);
  /** @type {Map<string | undefined, Step>} */
  const byLabel = new Map(run.steps.map((step) => [step.label, step]));
  const boxes = nodes.map(({ step: node, x, y }) => {
    const step = byLabel.get(node.label);
    const took = step ? timeTaken(step, elapsed(run)) : 0;
    const about = step
      ? [step.status, took > 0 && duration(took), spent(step.usage)]
      : [run.skipped_nodes.includes(node.label ?? "") ? "skipped" : unreached(run)];
    const box = {
      href: step && link({ step: step.number }),
      title: node.text,
      "data-status": step?.status ?? "unreached",
      "aria-current": step && chosen("step") === String(step.number) && "true",
      style: `left:${x}px;top:${y}px;width:${NODE_WIDTH}px;height:${NODE_HEIGHT}px`,
    };
    const name = h(".name", null, mark(step?.status ?? "queued"), h("strong.cut", null, node.label));
    return h("a.node", box, name, h(".faint.cut", null, about.filter(Boolean).join(" · ")));
  });
  const hasRun = (/** @type {PlanStep | undefined} */ node) => byLabel.has(node?.label);
  const lines = edges.map(({ shape, ends }) => h("path", { d: shape, class: ends.every(hasRun) && "taken" }));
  const choices = edges.map(
    ({ choice, labelAt }) => choice && h("code.choice", { style: `left:${labelAt.x}px;top:${labelAt.y}px` }, choice),
  );
  return h(
    ".graph",
    { style: `width:${width}px;height:${height}px` },
    h("svg", { width, height }, lines),
    choices,
    boxes,
  );
}

/** @type {(run: Run, node: PlanStep) => Child} */
function outline(run, node) {
  const line = h("a.faint", { href: link({ tab: "script", line: node.line }) }, `line ${node.line}`);
  const [title, ...about] = node.text.replace(/^line \d+: | \(depends on line \d+\)/g, "").split(" · ");
  const heading = h(".name", null, h("strong.cut", { title }, title), line);
  const note = about.length > 0 && h(".faint", null, about.join(" · "));
  if (node.kind === "phase") return h(".plan-phase", null, node.title ?? title);
  if (node.steps.length > 0) {
    const inner = node.steps.map((child) => outline(run, child));
    const isAbreast = node.kind === "parallel";
    return h(".plan-group", null, heading, note, h("", { class: isAbreast ? "abreast" : "sequence" }, inner));
  }
  const made = byLine(run.steps).get(node.line);
  const states = made
    ? h(
        "a.states",
        { href: linkToSteps(made.steps), title: "Show these steps" },
        statusBar(made.counts),
        statusCounts(made.counts),
      )
    : h(".faint", null, unreached(run));
  return h(".node", { "data-status": !made && "unreached" }, heading, note, states);
}

/** @param {Run} run */
export function plan(run) {
  return whenLoaded(planOf(run), "the plan", (plan) => {
    if (plan.steps.length === 0) return emptyState("Nothing is planned", "This script calls no agent.");
    const view = run.is_package
      ? graph(run, plan)
      : h(
          ".sequence",
          null,
          plan.steps.map((node) => outline(run, node)),
        );
    return h(".canvas", null, view);
  });
}
