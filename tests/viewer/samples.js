// Sample jobs for the tests and the screenshots: a review of a small shop, and a package with an approval.

/** @import { Sandbox } from "./sandbox.js" */

import { setTimeout as sleep } from "node:timers/promises";

const FILES = "auth cart checkout coupons inventory invoices orders payments refunds search sessions shipping".split(
  " ",
);

const REVIEW = `FINDINGS = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": {"type": "object"}}},
    "required": ["findings"],
}


async def review(path):
    return await agent(f"Review {path} for bugs.", {"label": f"review {path}", "schema": FINDINGS})


async def main():
    phase("Scan")
    paths = await agent("List the source files.", {"label": "list the files", "model": "openai:small"})

    phase("Review")
    reviews = await parallel([review(path) for path in paths.split()])
    findings = [finding for each in reviews if each for finding in each["findings"]]
    log(f"{len(findings)} findings")
    publish("findings.md", "\\n".join([f"- **{each['file']}**: {each['claim']}" for each in findings]))

    # Each fix gets a worktree of its own.
    phase("Fix")
    await parallel([
        agent(f"Fix {each['file']}", {"label": f"fix {each['file']}", "isolation": "worktree"})
        for each in findings
    ])

    phase("Report")
    return await agent(f"Write the report from {ref('findings.md')}.", {"label": "write the report"})
`;

const SOURCE =
  "def total(items, coupon):\n    price = sum(item.price for item in items)\n    return price - coupon.amount\n";

const REPORT = `# Three bugs, all fixed

Each fix is in **its own worktree**, and none is merged.

| File | Bug | Severity |
|---|---|---|
| \`cart.py\` | A coupon can make the total negative | high |
| \`orders.py\` | The same, for a saved order | medium |
| \`refunds.py\` | A refund can exceed the payment | high |

## Before you merge

1. Run the payment tests.
2. Read the change to \`total\`:

\`\`\`python
return max(0, price - coupon.amount)
\`\`\`

> \`search.py\` was not reviewed: its agent failed.`;

const asOf = "2026-03-02T09:00:00Z";

export const PACKET = {
  kind: "decision_packet",
  packetVersion: 1,
  subject: { type: "release", name: "Checkout 2.4" },
  objective: "Decide whether the new checkout can go to all customers.",
  observations: [
    {
      id: "canary",
      summary: "The canary has served 5% of orders for three days.",
      metrics: [
        { name: "Failed payments", value: 0.4, unit: "%", source: { label: "Payment log" }, asOf, maturity: "mature" },
        { name: "Slowest 1%", value: 870, unit: "ms", source: { label: "Traces" }, asOf, maturity: "directional" },
      ],
    },
  ],
  evaluation: {
    summary: "It fails less often than the old checkout, and is a little slower.",
    inferences: [{ summary: "The delay comes from the new fraud check.", basedOn: ["canary"] }],
    guardrails: [
      { name: "Failed payments under 1%", status: "pass", detail: "0.4% in three days.", basedOn: ["canary"] },
      { name: "Slowest 1% under 800 ms", status: "fail", detail: "870 ms at peak hours.", basedOn: ["canary"] },
    ],
  },
  recommendation: { summary: "Widen the canary to 25%.", rationale: "The one missed guardrail has a known cause." },
  alternatives: [{ summary: "Release to everyone.", tradeoffs: "Sooner, but peak hours stay slow." }],
  risks: [{ summary: "Weekend traffic has not been seen.", severity: "medium" }],
  unknowns: [{ summary: "How gift cards behave." }],
  proposedActions: [{ id: "cache", summary: "Cache the fraud check.", rationale: "It takes 200 ms." }],
  review: { recommendedAt: "2026-03-09T09:00:00Z", reason: "A full week of data." },
};

const PACKAGE = `schemaVersion: 1
workflow: { id: release, name: Release check }
nodes:
  - { id: triage, kind: agent, runtime: codex, access: read_only, prompt: Triage., output: { type: choice, choices: [risky, routine] } }
  - { id: metrics, kind: agent, runtime: codex, access: read_only, prompt: Read the metrics., output: { type: text } }
  - { id: audit, kind: agent, runtime: codex, access: read_only, prompt: Audit the change., output: { type: text } }
  - { id: skim, kind: agent, runtime: codex, access: read_only, prompt: Skim the change., output: { type: text } }
  - { id: verdict, kind: agent, runtime: codex, access: read_only, join: any, prompt: Judge., output: { type: decision_packet } }
  - { id: accept, kind: approval, question: Widen the canary as recommended? }
  - { id: announce, kind: agent, runtime: codex, access: read_only, prompt: Draft the announcement. }
edges:
  - { from: triage, to: audit, when: { choice: risky } }
  - { from: triage, to: skim, when: { choice: routine } }
  - { from: audit, to: verdict }
  - { from: skim, to: verdict }
  - { from: metrics, to: verdict }
  - { from: verdict, to: accept }
  - { from: accept, to: announce }
`;

/** @type {import("./model.js").Replier} */
function reply({ prompt, turn }) {
  const path = /src\/\w+\.py/.exec(prompt)?.[0] ?? "";
  if (prompt.startsWith("Triage")) return { json: { choice: "risky" } };
  if (prompt.startsWith("Judge")) return { json: PACKET };
  if (prompt.startsWith("List")) return { text: FILES.map((name) => `src/${name}.py`).join("\n") };
  if (prompt.startsWith("Write")) return { text: REPORT };
  if (prompt.startsWith("Fix") && turn === 0) {
    const content = SOURCE.replace("price - coupon.amount", "max(0, price - coupon.amount)");
    return {
      calls: [
        ["read_file", { path }],
        ["write_file", { path, content }],
      ],
    };
  }
  if (!prompt.startsWith("Review")) return { text: "Done. The total is now never below zero." };
  if (path.includes("search")) return { status: 400, text: "the model could not read this request" };
  if (turn === 0) {
    const calls = /** @type {[string, object][]} */ ([
      ["read_file", { path }],
      ["grep", { pattern: "coupon.amount" }],
    ]);
    return { text: "I will read the file, and then look for its callers.", calls };
  }
  const finding = { file: path, line: 3, severe: true, claim: "A coupon can make the total negative." };
  return { json: { findings: /cart|orders|refunds/.test(path) ? [finding] : [] } };
}

/**
 * Fills the workspace, and starts a model that takes about `paceMs` for a reply.
 * @param {Sandbox} box
 * @param {number} [paceMs]
 */
export async function setUpShop(box, paceMs = 0) {
  for (const name of FILES) box.write(`src/${name}.py`, SOURCE);
  box.write("review.py", REVIEW);
  box.write("release/WORKFLOW.yaml", PACKAGE);
  box.write("release/WORKFLOW.md", "---\nname: release\ndescription: Decide on a release.\n---\nDecides.\n");
  box.makeRepository();
  let isLimited = paceMs > 0;
  await box.answerWith(async (seen) => {
    await sleep(paceMs * (0.5 + ((seen.prompt.length * 7 + seen.turn * 3) % 11) / 6));
    if (!isLimited || !seen.prompt.includes("inventory") || seen.turn === 0) return reply(seen);
    isLimited = false;
    return { status: 429, text: "rate limit reached" };
  });
  return {
    review: (/** @type {string[]} */ ...flags) => box.runFile("review.py", "--mode", "auto", ...flags),
    release: () => box.runFile("./release", "--max-parallel", "2"),
  };
}

export const WIDE_RUN = ["await parallel([agent(f'task {number}') for number in range(20000)])", "return 'ok'"];

/**
 * Runs an agent that says `megabytes` in all, over three turns with a tool call each.
 * @param {Sandbox} box
 * @param {number} megabytes
 */
export async function talkAtLength(box, megabytes) {
  const words = "many words ".repeat((megabytes * 1e6) / 33);
  await box.answerWith(({ turn }) =>
    turn < 3
      ? { text: `${words} the end of turn ${turn}`, calls: [["grep", { pattern: `word ${turn}` }]] }
      : { text: "fine" },
  );
  return box.run(["return await agent('Talk.')"]);
}
