// A Decision Packet as a page: the advice first, and then what it rests on.

/** @import { Packet } from "./types.js" */

import { h } from "./dom.js";
import { date } from "./format.js";
import { icon, section, table } from "./widgets.js";

/** @type {Record<string, string>} */
const STATUSES = { pass: "done", fail: "failed", unknown: "queued", low: "queued", medium: "partial", high: "failed" };

/** @param {string} word */
const verdict = (word) => h("span.pill", { "data-status": STATUSES[word] }, icon(STATUSES[word]), word);

/** @type {(title: string, items: import("./dom.js").Child[]) => import("./dom.js").Child} */
const list = (title, items) =>
  items.length > 0 &&
  section(
    title,
    h(
      "ul.entries",
      null,
      items.map((item) => h("li", null, item)),
    ),
  );

/** @param {string} text */
const aside = (text) => h("p.faint", null, text);

/** @param {Packet} packet */
export function decisionPacket(packet) {
  const { subject, evaluation, recommendation, review } = packet;
  const citations = (/** @type {string[]} */ ids) =>
    ids.map((id) => h("code.citation", { title: packet.observations.find((each) => each.id === id)?.summary }, id));
  const observations = packet.observations.map(({ id, summary, metrics }) => {
    const rows = metrics.map(({ name, value, unit, source, asOf, maturity }) => [
      name,
      h("strong", null, `${value} ${unit ?? ""}`),
      [source.label, source.reference && aside(source.reference), aside(`${maturity} · ${date(asOf)}`)],
    ]);
    return [h("p", null, summary, citations([id])), rows.length > 0 && table(["Metric", "Value", "Source"], rows)];
  });
  return h(
    "article.packet",
    null,
    aside(["Decision packet", subject.type, subject.id].filter(Boolean).join(" · ")),
    h("h2", null, subject.name),
    h("p", null, packet.objective),
    h(
      ".recommendation",
      null,
      section("Recommendation", h("strong", null, recommendation.summary), h("p", null, recommendation.rationale)),
    ),
    list(
      "Guardrails",
      evaluation.guardrails.map(({ name, status, detail, basedOn }) => [
        h("p", null, verdict(status), h("strong", null, name), citations(basedOn)),
        aside(detail),
      ]),
    ),
    list(
      "Risks",
      packet.risks.map(({ severity, summary }) => h("p", null, verdict(severity), summary)),
    ),
    list("Evaluation", [
      h("p", null, evaluation.summary),
      ...evaluation.inferences.map(({ summary, basedOn }) => h("p", null, summary, citations(basedOn))),
    ]),
    list("Evidence", observations),
    list(
      "Alternatives",
      packet.alternatives.map((each) => [h("p", null, each.summary), aside(each.tradeoffs)]),
    ),
    list(
      "Unknowns",
      packet.unknowns.map(({ summary }) => h("p", null, summary)),
    ),
    list(
      "Proposed actions, none carried out",
      packet.proposedActions.map((each) => [h("p", null, each.summary), aside(each.rationale)]),
    ),
    section("Review", h("p", null, date(review.recommendedAt)), aside(review.reason)),
  );
}
