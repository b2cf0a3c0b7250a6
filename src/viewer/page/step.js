// Everything about the selected step.

/** @import { Child } from "./dom.js" */
/** @import { Run, Step, StepDetail } from "./types.js" */

import { chosen, go, link } from "./address.js";
import { stepControls } from "./controls.js";
import { documentAt, elapsed } from "./data.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { cachedShare, compact, cost, date, duration, isLive, spent, timeTaken } from "./format.js";
import { artifacts } from "./result.js";
import { plain, richText } from "./text.js";
import { transcript } from "./transcript.js";
import { banner, code, emptyState, iconButton, pill, section, tabs, whenLoaded } from "./widgets.js";

/** @type {(run: Run, step: Step) => string} */
const pathOf = (run, step) => `runs/${run.run_id}/steps/${step.number}`;

/** @type {(run: Run, step: Step) => import("./data.js").Loaded<StepDetail>} */
const detailOf = (run, step) => documentAt(pathOf(run, step), step.status);

/** @type {(run: Run, step: Step) => Child} */
function facts(run, step) {
  const { usage } = step;
  const queued = (step.status === "queued" ? elapsed(run) : step.started_ms) - step.queued_ms;
  const fromCache = usage?.cache_read_tokens ? ` (${cachedShare(usage)} cached)` : "";
  const source = step.line > 0 && h("a", { href: link({ tab: "script" }) }, `line ${step.line}`);
  /** @type {[string, Child][]} */
  const all = [
    ["Time", [duration(timeTaken(step, elapsed(run))), queued >= 100 && `, after ${duration(queued)} queued`]],
    ["Cost", cost(usage)],
    ["Saved", spent(step.saved)],
    ["Tokens", usage && `${compact(usage.input_tokens)} in${fromCache}, ${compact(usage.output_tokens)} out`],
    ["Model", step.model],
    ["Exit code", step.exit_code?.toString()],
    ["Phase", step.phase],
    ["Worktree", step.branch && code(step.branch)],
    ["Source", [source, source && " · ", code(step.path)]],
  ];
  const present = all.filter(([, value]) => value);
  return h(
    "dl.facts",
    null,
    present.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

/** @type {(run: Run, step: Step) => Child} */
function remarks(run, step) {
  const until = step.waiting_until_ms;
  const left = (until ?? 0) - elapsed(run);
  const when = left > 600_000 ? `until ${date(run.started_at + (until ?? 0))}` : `${Math.ceil(left / 1000)}s more`;
  const said = (/** @type {string | undefined} */ text) => h("p", null, text);
  return [
    step.status === "waiting" && banner("waiting", left > 0 ? `Waiting ${when}` : "Waiting", said(step.detail)),
    step.status === "running" && step.detail && banner("running", "Now", said(step.detail)),
    step.status === "failed" && banner("failed", "Failed", said(step.detail)),
    step.status === "replayed" && banner("replayed", "Replayed from an earlier run"),
    step.is_continued && banner("replayed", "Went on from where an earlier run left it", said(step.not_replayed)),
    !step.is_continued && step.not_replayed && banner("queued", "Not replayed", said(step.not_replayed)),
  ];
}

/** @type {(run: Run, step: Step) => Child} */
export function answer(run, step) {
  const key = pathOf(run, step);
  return whenLoaded(detailOf(run, step), "the answer", ({ answer, raw_answer }) => {
    if (!answer) {
      return isLive(step.status)
        ? emptyState("No answer yet", "It appears here when the step ends.")
        : emptyState("No answer", `The step was ${step.status} before it gave one.`);
    }
    const raw = raw_answer && section("What it said, which missed its schema", plain(`${key}/raw`, raw_answer));
    return [richText(`${key}/answer`, answer), raw];
  });
}

/** @type {(run: Run, step: Step) => Record<string, false | (() => Child)>} */
function parts(run, step) {
  const path = pathOf(run, step);
  const detail = detailOf(run, step);
  const names = detail.value?.artifacts ?? [];
  const prompt = () =>
    whenLoaded(detail, "the prompt", ({ prompt }) =>
      prompt
        ? richText(`${path}/prompt`, prompt)
        : emptyState("Not started", "A prompt is recorded when its step starts."),
    );
  const changes = () =>
    whenLoaded(
      documentAt(`${path}/diff`, `${step.status} ${step.detail}`),
      "the diff",
      (/** @type {{ text: string }} */ { text }) => diff(`${path}/diff`, text),
    );
  const [asked, given] = {
    agent: ["Prompt", "Answer"],
    command: ["Command", "Output"],
    question: ["Question", "Answer"],
  }[step.kind];
  return {
    [given]: () => answer(run, step),
    [asked]: prompt,
    Transcript: step.kind === "agent" && (() => transcript(path, step)),
    Artifacts: names.length > 0 && (() => artifacts(run, names)),
    Diff: !!step.branch && changes,
  };
}

/** @type {(run: Run, step: Step) => Child} */
export function inspector(run, step) {
  const present = Object.entries(parts(run, step)).flatMap(([name, view]) => (view ? [{ name, view }] : []));
  const named = (/** @type {string | null} */ wanted) => present.find(({ name }) => name.toLowerCase() === wanted);
  const hasAnswer = step.status === "done" || step.status === "replayed";
  const part = named(chosen("part")) ?? (hasAnswer ? present[0] : (named("transcript") ?? present[1]));
  return h(
    "aside.inspector",
    { key: pathOf(run, step), "aria-label": "Selected step" },
    h(
      "header",
      null,
      h("h2", null, step.label),
      iconButton("close", "Close the step", () => go({ step: null })),
    ),
    h(
      ".about",
      null,
      h(".toolbar", null, pill(step.status), stepControls(run, step)),
      facts(run, step),
      remarks(run, step),
    ),
    tabs(
      "part",
      present.map(({ name }) => name),
      part.name,
    ),
    h(".page", { key: part.name }, part.view()),
  );
}
