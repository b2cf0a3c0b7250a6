// Text from a model, a script or a file stays text, in the Viewer and in an export.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { PACKET } from "./samples.js";
import { click, KEY, scenario, see } from "./sandbox.js";

/** @param {string} name */
const marked = (name) => `</script><img src=x onerror=alert(1)><b id=made>${name}</b>`;

/** @type {(page: Page, ...names: string[]) => Promise<void>} */
async function seeAsText(page, ...names) {
  for (const name of names) await see(page, "body", marked(name));
  assert.equal(await page.locator("#root :is(img, script, iframe, #made, [href^=javascript])").count(), 0);
}

const FORGED_VIEW = { tag: "b", properties: { id: "made" }, children: [] };

scenario("markup in every text stays text", async (box) => {
  box.write("a.txt", `${marked("file")}\n`);
  box.makeRepository();
  await box.answerWith(({ prompt, turn }) => {
    if (prompt === "refused") return { status: 400, text: marked("cause") };
    if (prompt === "data") return { text: JSON.stringify({ [marked("field")]: marked("value") }) };
    if (prompt === "packet")
      return {
        text: JSON.stringify({ ...PACKET, objective: marked("objective"), unknowns: [{ summary: FORGED_VIEW }] }),
      };
    if (turn > 0)
      return { text: `Said ${marked("answer")} [link](javascript:alert(1)) ![picture](http://other.example/a.png)` };
    const written = { path: "<b id=made>.txt", content: `${marked("diff")}\n` };
    return {
      text: `Said ${marked("aside")}`,
      calls: [
        ["read_file", { path: "a.txt" }],
        ["write_file", written],
        ["grep", { pattern: marked("call") }],
      ],
    };
  });
  const literal = (/** @type {string} */ name) => JSON.stringify(marked(name));
  const { run_id } = await box.run(
    [
      `phase(${literal("phase")})`,
      `log(${literal("log")})`,
      `publish('note.md', 'Says ' + ${literal("artifact")})`,
      `await agent('Do ' + ${literal("prompt")}, {'label': ${literal("label")}, 'isolation': 'worktree'})`,
      "await parallel([agent('refused'), agent('data'), agent('packet')])",
      `fail(${literal("reason")})`,
      `return 'Gave ' + ${literal("result")}`,
    ],
    marked("args"),
    "--mode",
    "auto",
  );
  for (const page of [await box.open(), await box.openExport(run_id)]) {
    await seeAsText(page, "label", "phase", "cause", "reason");
    for (const [tab, ...names] of [
      ["Plan", "phase", "label"],
      ["Script", "args", "log"],
      ["Cost", "phase", "label"],
      ["Result", "result", "log", "artifact", "cause"],
      ["Timeline"],
    ]) {
      await click(page, "main .tabs a", tab);
      await see(page, "main .tabs [aria-current]", tab);
      await seeAsText(page, ...names);
    }
    await click(page, ".step-row", "label");
    for (const [part, ...names] of [
      ["Answer", "answer"],
      ["Prompt", "prompt"],
      ["Diff", "diff"],
      ["Transcript", "aside", "call"],
    ]) {
      await click(page, ".inspector .tabs a", part);
      await seeAsText(page, ...names);
    }
    await click(page, ".tool-call button", "read_file");
    await seeAsText(page, "file");
    await click(page, ".step-row", "data");
    await click(page, ".inspector .tabs a", "Answer");
    await seeAsText(page, "field", "value");
    await click(page, ".step-row", "packet");
    await see(page, ".packet");
    await seeAsText(page, "objective");
  }
  assert.doesNotMatch(readFileSync(`${box.root}/run.html`, "utf8"), /<img|<b id/);
});

scenario("markup in a question and its choices stays text", async (box) => {
  const ended = box.run([
    `return await ask(${JSON.stringify(marked("question"))}, choices=[${JSON.stringify(marked("choice"))}, 'no'])`,
  ]);
  const page = await box.open();
  await see(page, ".question .context .source", "async def main");
  await seeAsText(page, "question", "choice");
  await click(page, ".question button", "choice");
  assert.equal((await ended).result, marked("choice"));
});

scenario("an export has no key and no control", async (box) => {
  const fromEnvironment = "an-odd-password-of-no-known-shape";
  Object.assign(box.environment, { DATABASE_PASSWORD: fromEnvironment });
  const fromFile = `ghp_${"k".repeat(36)}`;
  box.write(".env", `TOKEN=${fromFile}\n`);
  await box.answerWith(({ turn }) =>
    turn ? { text: `It is ${fromFile}` } : { calls: [["read_file", { path: ".env" }]] },
  );
  const { run_id } = await box.run(
    [
      `key = '${KEY}'`,
      `log(key + ' ${fromEnvironment}')`,
      "publish('key.txt', key)",
      "return await agent('Use ' + key) + key",
    ],
    KEY,
  );
  const page = await box.openExport(run_id);
  await click(page, ".tabs a", "Result");
  await see(page, ".markdown", "It is [key removed]");
  const file = readFileSync(`${box.root}/run.html`, "utf8");
  assert.deepEqual(
    [KEY, fromFile, fromEnvironment].filter((key) => file.includes(key.slice(0, 20))),
    [],
  );

  box.run(["return await ask('Which?')"]);
  await see(await box.open(), ".run-item", "waiting");
  const waiting = await box.openExport("last");
  await see(waiting, ".question", "Which?");
  assert.equal(await waiting.locator("main button, main textarea").count(), 0);
});
