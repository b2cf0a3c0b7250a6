// Working the controls of a run in another process.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setUpShop } from "./samples.js";
import { click, eventually, KEY, latch, scenario, see } from "./sandbox.js";

/** @type {(page: import("playwright-core").Page, label: string) => Promise<void>} */
async function clickAndConfirm(page, label) {
  await click(page, "button", label);
  await click(page, "button", label, "are you sure");
}

scenario("the page opens on the run that waits, and approves it beside its Decision Packet", async (box) => {
  const shop = await setUpShop(box);
  const ended = shop.release();
  await eventually(async () => (await box.kinflow("runs", "list")).runs[0]?.status === "waiting");
  await box.run(["return 'newer'"]);
  const page = await box.open();
  await see(page, ".question", "Widen the canary as recommended?");
  await see(page, ".question .packet .recommendation", "Widen the canary to 25%.");
  await click(page, ".tabs a", "Plan");
  await see(page, ".node", "skim", "skipped");
  await see(page, ".node", "accept", "waiting");
  await see(page, ".node", "announce", "not reached yet");
  await click(page, "button", "Approve");
  await see(page, ".node", "announce", "done");
  assert.equal((await ended).status, "done");

  const rejected = shop.release();
  await click(page, ".run-item", "waiting");
  await click(page, "button", "Reject");
  assert.match(JSON.stringify(await rejected), /APPROVAL_REJECTED/);
});

scenario("a script's questions are answered, with the output that led there beside them", async (box) => {
  const ended = box.run(
    [
      "await shell('echo two tests failed; exit 3')",
      "name = await ask('Which test?')",
      "return name + await ask('Go on?', choices=['yes', 'no'])",
    ],
    "--mode",
    "auto",
  );
  const page = await box.open();
  await see(page, ".question", "Which test?");
  await see(page, ".question .context pre", "two tests failed");
  await page.getByLabel("Your answer").fill("cart, ");
  await click(page, "button", "Send answer");
  await click(page, ".question .asked button", /^no$/);
  assert.equal((await ended).result, "cart, no");
  await click(page, ".step-row", "echo two");
  await see(page, ".inspector .facts", /Exit code\s*3/);
});

scenario("a run is paused, has its caps raised, and goes on", async (box) => {
  const held = latch();
  const model = await box.answerWith(() => held.released.then(() => ({ text: "fine" })));
  const ended = box.run(
    ["first = await agent('first')", "for word in first * 2:", "    await agent(word)", "return 'ok'"],
    "--max-cost",
    "0.02",
  );
  const page = await box.open();
  await see(page, ".step-row:has([data-status=running])", "first");
  await click(page, "button", "Pause");
  await see(page, ".banner", "Paused");
  held.release();
  await see(page, ".step-row:has([data-status=done])", "first");
  await click(page, "button", "Raise caps");
  await page.getByLabel("Cost in dollars").fill("5");
  assert.deepEqual(model.prompts, ["first"]);
  await click(page, "button", "Raise and continue");
  assert.equal((await ended).result, "ok");
  await see(page, ".tile", "of $5.00");
});

scenario("the question at a cap is answered both ways", async (box) => {
  const body = ["word = await agent('a')", "for letter in word * 9:", "    await agent(letter)", "return 'ok'"];
  const ended = box.runAtTerminal(body, "--max-agents", "2");
  const page = await box.open();
  await see(page, ".question", "Paused at a cap", "cap of 2 agents", "Raise it to 4 agents");
  await click(page, "button", "Go on");
  await see(page, ".question", "cap of 4 agents");
  await click(page, "button", "End the run");
  const { status, agents, resume } = await ended;
  assert.deepEqual([status, agents.live], ["error", 4]);
  await click(page, ".tabs a", "Result");
  await see(page, ".section", "To resume", resume.command);
});

scenario("requests for permission are refused, allowed once, and allowed for the rest of the run", async (box) => {
  const names = ["refused", "once", "always", "unasked"];
  await box.answerWith(({ turn }) =>
    turn < names.length ? { calls: [["write_file", { path: names[turn], content: `<b>${KEY}` }]] } : { text: "ok" },
  );
  const ended = box.runAtTerminal(["return await agent('write', label='writer')"]);
  const page = await box.open();
  for (const [name, choice] of [
    ["refused", /^Refuse$/],
    ["once", /^Allow$/],
    ["always", "Allow edits for the rest of the run"],
  ]) {
    await see(page, ".question", "Waiting for your permission", `writer wants to write ${name}`, "+<b>[key]");
    await click(page, ".question button", choice);
  }
  const { status, run_id } = await ended;
  assert.equal(status, "done");
  assert.deepEqual(
    names.filter((name) => existsSync(join(box.workspace, name))),
    names.slice(1),
  );
  assert.ok(!readFileSync(box.journal(run_id), "utf8").includes(KEY));
});

scenario("one agent is restarted and stopped, and then the run is cancelled", async (box) => {
  const model = await box.answerWith(() => latch().released.then(() => ({})));
  const ended = box.run(["return await parallel([agent('stuck', {'label': '1'}), agent('other')])"]);
  const page = await box.open();
  await eventually(() => model.prompts.length === 2);
  await click(page, ".step-row:has([data-status=running]) .label", /^1$/);
  await clickAndConfirm(page, "Restart");
  await eventually(() => model.prompts.at(2) === "stuck");
  await clickAndConfirm(page, "Stop");
  await see(page, ".inspector .pill", "failed");
  await see(page, ".step-row:has([data-status=running])", "other");
  await clickAndConfirm(page, "Cancel run");
  assert.equal((await ended).status, "cancelled");
  await see(page, ".banner", "Cancelled");
});

scenario("an agent that waits out a rate limit says so", async (box) => {
  await box.answerWith(() => ({ status: 429, text: "slow down" }));
  box.run(["return await agent('limited')"]);
  const page = await box.open();
  await click(page, ".step-row:has(.track [data-status=waiting])", "slow down");
  await see(page, ".inspector .banner", /Waiting \d+s more/, "slow down");
});
