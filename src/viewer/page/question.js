// A question that the run waits on, beside what led to it.

/** @import { Child } from "./dom.js" */
/** @import { Question, Run, Step } from "./types.js" */

import { chosen, link } from "./address.js";
import { canSteer, steer } from "./controls.js";
import { h, remembered } from "./dom.js";
import { planOf } from "./plan.js";
import { script } from "./script.js";
import { answer } from "./step.js";
import { plain } from "./text.js";
import { button, icon, mark } from "./widgets.js";

const LATEST_STEPS = 4;
const TITLES = {
  approval: "Waiting for your approval",
  ask: "Waiting for your answer",
  cap: "Paused at a cap",
  permission: "Waiting for your permission",
};
const DECISIONS = { approval: ["Approve", "Reject"], cap: ["Go on", "End the run"], permission: ["Allow", "Refuse"] };

/**
 * In a package, the nodes that the approval waits for. In a script, the steps that ended last.
 * @type {(run: Run, question: Question) => Step[]}
 */
function leadingSteps(run, question) {
  const answered = run.steps.filter((step) => ["done", "replayed", "failed"].includes(step.status));
  const label = run.byNumber.get(question.agent ?? -1)?.label;
  const node = run.is_package ? planOf(run).value?.steps.find((each) => each.label === label) : undefined;
  const sources = answered.filter(
    (step) => step.kind === "agent" && node?.after?.some(([from]) => from === step.label),
  );
  if (sources.length > 0) return sources;
  return answered.sort((one, other) => other.ended_ms - one.ended_ms).slice(0, LATEST_STEPS);
}

/** @type {(run: Run, question: Question) => Child} */
function context(run, question) {
  if (question.kind === "cap") return null;
  if (question.kind === "permission") {
    const request = plain(`${run.run_id}/request/${question.number}`, question.context ?? "");
    return h(".context", null, h("h3", null, "Request"), request);
  }
  const steps = leadingSteps(run, question);
  const [number, setNumber] = remembered(`${run.run_id}/question/${question.number}`, -1);
  const shown = steps.find((step) => step.number === number) ?? steps[0];
  if (!shown) {
    // Before the first step, as when a whole run awaits approval, there is only the script.
    const text = question.context ? plain(`${run.run_id}/context`, question.context) : script(run);
    return h(".context", null, h("h3", null, "What led here"), text);
  }
  if (chosen("step") === String(shown.number)) return null;
  const chips = steps.map((step) => {
    const chip = { type: "button", "aria-current": step === shown && "true", onclick: () => setNumber(step.number) };
    return h("button.chip", chip, mark(step.status), h("span.cut", null, step.label));
  });
  const open = h("a", { href: link({ step: shown.number }) }, "Open");
  return h(".context", null, h(".toolbar", null, h("h3", null, "What led here"), chips, open), answer(run, shown));
}

/** @type {(run: Run, question: Question) => Child} */
function reply(run, { kind, number, choices = [], standing_permission: standing }) {
  const say = (/** @type {string} */ text) => steer(run, { action: "answer", number, text });
  if (kind !== "ask") {
    const [yes, no] = DECISIONS[kind];
    return h(
      ".toolbar",
      null,
      button(yes, () => steer(run, { action: "decide", number, approved: true }), { icon: "done", class: "primary" }),
      standing &&
        button(`Allow ${standing} for the rest of the run`, () => steer(run, { action: "allow_for_run", number })),
      button(no, () => steer(run, { action: "decide", number, approved: false }), { icon: "close" }),
    );
  }
  if (choices.length > 0)
    return h(
      ".toolbar",
      null,
      choices.map((choice) => button(choice, () => say(choice))),
    );
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    say(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("answer")));
  };
  const field = h("textarea", { name: "answer", rows: 3, required: true, "aria-label": "Your answer" });
  return h("form", { onsubmit }, field, h("button.button.primary", null, "Send answer"));
}

/** @type {(run: Run, question: Question) => Child} */
export function question(run, question) {
  const key = `${run.run_id}/question/${question.number}`;
  return h(
    "section.question",
    { key, "aria-label": "Question" },
    h(
      ".asked",
      null,
      h("h3", { "data-status": "waiting" }, icon("waiting"), TITLES[question.kind]),
      plain(key, question.question),
      canSteer(run) && reply(run, question),
    ),
    context(run, question),
  );
}
