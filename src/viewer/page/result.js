// What a run returned, and all else that it said or left behind.

/** @import { Child } from "./dom.js" */
/** @import { Run, Text } from "./types.js" */

import { documentAt } from "./data.js";
import { cached, h } from "./dom.js";
import { grouped, isLive } from "./format.js";
import { plain, richText } from "./text.js";
import { code, emptyState, fold, mark, paged, section, stepLink, whenLoaded } from "./widgets.js";

const byPath = cached((/** @type {Run["steps"]} */ steps) => new Map(steps.map((step) => [step.path, step])));

/**
 * @param {Run} run
 * @param {string[]} names
 */
export function artifacts(run, names) {
  return paged(`${run.run_id}/artifacts`, names, 100, (name) => {
    const path = `runs/${run.run_id}/artifacts/${name}`;
    const body = () => whenLoaded(documentAt(path), "the artifact", (/** @type {Text} */ text) => richText(path, text));
    return h(".artifact", null, fold(path, h("strong.cut", null, name), body, names.length === 1));
  });
}

/** @param {Run} run */
export function result(run) {
  const key = `${run.run_id}/result`;
  /** @type {<T>(title: string, items: T[], view: (item: T) => Child) => Child} */
  const list = (title, items, view) =>
    items.length > 0 &&
    section(
      `${title} · ${grouped(items.length)}`,
      h(
        "ul.entries",
        null,
        paged(`${key}/${title}`, items, 50, (item) => h("li", null, view(item))),
      ),
    );
  const missing = isLive(run.status)
    ? emptyState("No result yet", "It appears here when the script returns.")
    : emptyState("No result", "The run ended before the script returned.");
  return h(
    ".page",
    null,
    run.result ? section("Result", richText(key, run.result)) : !run.error && missing,
    run.error && section("Error", plain(`${key}/error`, run.error)),
    run.resume_command && section("To resume", code(run.resume_command)),
    list("Failures", run.failures, ({ path, label, cause }) => {
      const step = byPath(run.steps).get(path);
      return [step ? stepLink(step) : h(".step-link", null, mark("failed"), label), h("p.faint", null, cause)];
    }),
    list("Notices", run.notices, (notice) => notice),
    run.artifacts.length > 0 && section("Artifacts", artifacts(run, run.artifacts)),
    list("Kept worktrees", run.worktrees, ({ label, branch, path }) => [
      h("p", null, label, " ", code(branch)),
      h("p.faint", null, path),
    ]),
    run.log.length > 0 && section("Log", plain(`${key}/log`, run.log.join("\n"))),
  );
}
