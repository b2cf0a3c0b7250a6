// The script, with the steps of each call beside its line.

/** @import { Run, Script } from "./types.js" */

import { chosen } from "./address.js";
import { documentAt } from "./data.js";
import { cached, h } from "./dom.js";
import { counted } from "./format.js";
import { byLine, linkToSteps } from "./plan.js";
import { plain } from "./text.js";
import { code, fold, statusCounts, table, whenLoaded } from "./widgets.js";

const highlighted = cached((/** @type {Script} */ script) =>
  script.lines.map((tokens) =>
    h(
      "code",
      null,
      tokens.map(([kind, text]) => h("span", { class: kind }, text)),
    ),
  ),
);

/** @type {WeakSet<HTMLElement>} */
const revealed = new WeakSet();

/** @param {HTMLElement} line */
function revealOnce(line) {
  if (!revealed.has(line)) line.scrollIntoView({ block: "center" });
  revealed.add(line);
}

/** @param {Run} run */
export function script(run) {
  const path = `runs/${run.run_id}/script`;
  return whenLoaded(documentAt(path), "the script", (/** @type {Script} */ script) => {
    const marked = run.byNumber.get(Number(chosen("step") ?? -1))?.line ?? Number(chosen("line"));
    const lines = highlighted(script).map((text, index) => {
      const made = byLine(run.steps).get(index + 1);
      const steps = made && { href: linkToSteps(made.steps), title: `Show ${counted(made.steps.length, "step")}` };
      return h(
        ".source-line",
        index + 1 === marked ? { "aria-current": "true", after: revealOnce } : null,
        h("span.number", null, index + 1),
        text,
        made && h("a.chip", steps, statusCounts(made.counts)),
      );
    });
    const parameters = () =>
      table(
        ["Name", "Value"],
        script.parameters.map(([name, value]) => [code(name), value]),
      );
    return h(
      ".page",
      null,
      script.args &&
        fold(`${path}/args`, "Arguments", () => plain(`${path}/args`, script.args), script.args.length < 400),
      script.parameters.length > 0 && fold(`${path}/parameters`, "Parameters", parameters, true),
      h(".source", null, h(".source-name", null, run.name), lines),
      Object.entries(script.called).map(([name, source]) =>
        fold(`${path}/called/${name}`, `Workflow ${name}`, () => plain(`${path}/called/${name}`, source)),
      ),
    );
  });
}
