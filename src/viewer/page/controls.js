// The buttons that steer a live run. An export has none.

/** @import { Child } from "./dom.js" */
/** @import { Control, Run, Step } from "./types.js" */

import { connection, isExport, send } from "./data.js";
import { h, remembered } from "./dom.js";
import { isLive } from "./format.js";
import { banner, button, iconButton } from "./widgets.js";

/** @param {Run} run */
export const canSteer = (run) => isLive(run.status) && !isExport && connection.state === "open";

const refusalState = () => remembered("refusal", /** @type {string | null} */ (null));

/**
 * True if the run took it.
 * @param {Run} run
 * @param {Control} control
 */
export async function steer(run, control) {
  const refusal = await send(run.run_id, control);
  refusalState()[1](refusal);
  return refusal === null;
}

/** Why the latest control was refused. */
export function refusal() {
  const [text, setText] = refusalState();
  const dismiss = iconButton("close", "Dismiss", () => setText(null));
  return text && h(".toast", { role: "alert" }, banner("error", "Not done", h("p", null, text)), dismiss);
}

/**
 * A button for what cannot be undone: it asks once more.
 * @param {string} key
 * @param {string} label
 * @param {string} icon
 * @param {() => void} act
 */
function confirmed(key, label, icon, act) {
  const [isAsking, setAsking] = remembered(`${key}/${label}`, false);
  const onclick = () => {
    setAsking(!isAsking);
    if (isAsking) act();
  };
  const view = button(isAsking ? `${label}: are you sure?` : label, onclick, { icon, class: isAsking ? "danger" : "" });
  view.properties.onblur = () => setAsking(false);
  return view;
}

/** @param {Run} run */
const capsState = (run) => remembered(`${run.run_id}/caps`, false);

/** @param {Run} run */
export function runControls(run) {
  if (!canSteer(run)) return null;
  const [isOpen, setOpen] = capsState(run);
  return h(
    ".toolbar",
    null,
    run.status === "paused"
      ? button("Continue", () => steer(run, { action: "continue" }), { icon: "play", class: "primary" })
      : button("Pause", () => steer(run, { action: "pause" }), { icon: "paused" }),
    button("Raise caps", () => setOpen(!isOpen), { icon: "caps" }),
    confirmed(run.run_id, "Cancel run", "stop", () => steer(run, { action: "cancel" })),
  );
}

/** @type {(run: Run, step: Step) => Child} */
export function stepControls(run, step) {
  if (!canSteer(run) || !isLive(step.status) || step.kind === "question") return null;
  const key = `${run.run_id}/${step.number}`;
  const restart = () => steer(run, { action: "restart", agent: step.path });
  return [
    step.status !== "queued" && confirmed(key, "Restart", "replayed", restart),
    confirmed(key, "Stop", "stop", () => steer(run, { action: "stop", agent: step.path })),
  ];
}

const CAPS = /** @type {const} */ ([
  ["max-agents", "Agents", 1],
  ["max-parallel", "At once", 1],
  ["max-tokens", "Tokens", 1],
  ["max-cost", "Cost in dollars", "any"],
  ["timeout", "Time in seconds", "any"],
]);

/** @param {Run} run */
export function capsForm(run) {
  const [isOpen, setOpen] = capsState(run);
  if (!isOpen || !canSteer(run)) return null;
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const filled = [...new FormData(/** @type {HTMLFormElement} */ (event.target))].filter(([, value]) => value);
    const caps = Object.fromEntries(filled.map(([name, value]) => [name, String(value)]));
    if (await steer(run, { action: "continue", caps })) setOpen(false);
  };
  const fields = CAPS.map(([name, label, step]) => {
    const now = run.caps?.[name];
    return h(
      "label",
      null,
      label,
      h("input", { name, type: "number", step, min: now ?? 0, placeholder: now ?? "no limit" }),
    );
  });
  const submit = h("button.button.primary", null, run.status === "paused" ? "Raise and continue" : "Raise");
  return h("form.caps", { onsubmit, "aria-label": "Caps" }, fields, submit);
}
