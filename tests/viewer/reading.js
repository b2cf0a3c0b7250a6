// Understanding a run.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { setUpShop } from "./samples.js";
import { click, eventually, scenario, see } from "./sandbox.js";

/** @type {(page: import("playwright-core").Page, count: number) => Promise<void>} */
const seeRows = (page, count) => eventually(async () => (await page.locator(".step-row").count()) === count);

scenario("each view shows its part of a run, also in an export", async (box) => {
  const outcome = await (await setUpShop(box)).review();
  const total = `$${outcome.usage.cost_usd.toFixed(outcome.usage.cost_usd < 0.1 ? 4 : 2)}`;
  const live = await box.open();
  await see(live, ".run-item", "review.py", "partial", total);
  for (const page of [live, await box.openExport(outcome.run_id)]) {
    await see(page, ".tile", "Cost", total);
    await seeRows(page, 17);
    await see(page, ".step-row:has(.track [data-status=failed])", "search.py");
    await see(page, ".step-row:has(.track [data-status=queued])", "shipping.py");

    await click(page, ".tabs a", "Plan");
    await click(page, ".plan-group .states", "11");
    await seeRows(page, 12);
    await click(page, ".tabs a", "Script");
    await click(page, ".source-line:has-text('Write the report') .chip");
    await see(page, ".inspector .markdown td", "A refund can exceed the payment");
    await click(page, ".inspector .tabs a", "Artifacts");
    await see(page, ".inspector .artifact li strong", "src/cart.py");

    await click(page, ".tabs a", "Cost");
    await see(page, ".breakdown tr", "openai:small");
    await click(page, ".breakdown a", /^Fix$/);
    await seeRows(page, 3);
    await click(page, ".step-row", "fix src/cart.py");
    await click(page, ".inspector .tabs a", "Diff");
    await see(page, ".diff-line.added", "max(0, price");
    await click(page, ".inspector .tabs a", "Transcript");
    await see(page, ".tool-call", "read_file");
    assert.equal(await page.getByText("sum(item.price").count(), 0);
    await click(page, ".tool-call button", "read_file");
    await see(page, ".tool-call pre", "sum(item.price");

    await click(page, ".chip", "phase Fix");
    await click(page, ".step-row", "review src/cart.py");
    await click(page, ".inspector .tabs a", "Answer");
    await see(page, ".json .leaf", "claim", "negative");
    await click(page, ".tabs a", "Result");
    await see(page, ".entries li", "search.py", "could not read");
    await see(page, ".section", "Kept worktrees · 3");
  }
});

scenario("search finds words in prompts and answers, live and in an export", async (box) => {
  await box.answerWith(({ prompt }) => ({ text: prompt.includes("a/../b?") ? "Überall" : "nowhere" }));
  const calls =
    "agent('look in a/../b?', label='one'), agent('look elsewhere', label='two'), agent('x', label='three')";
  const { run_id } = await box.run([`return await parallel([${calls}])`]);
  for (const page of [await box.open(), await box.openExport(run_id)]) {
    for (const [words, count, label] of /** @type {const} */ ([
      ["LOOK", 2, "two"],
      ["/../b?", 1, "one"],
      ["nowhere", 2, "three"],
      ["two nowhere look", 1, "two"],
      ["üBER", 1, "one"],
    ])) {
      await page.getByLabel("Search steps").fill(words);
      await see(page, ".step-row", label);
      await seeRows(page, count);
    }
  }
});

scenario("search, filters and keys select steps, and reload and Back keep the selection", async (box) => {
  await (await setUpShop(box)).review();
  const page = await box.open();
  const chart = await (await see(page, ".load")).boundingBox();
  assert.ok(chart);
  await page.mouse.move(chart.x + chart.width / 2, chart.y + 5);
  await page.mouse.down();
  await see(page, ".dragged");
  await page.mouse.move(chart.x + chart.width, chart.y + 5);
  await page.mouse.up();
  await see(page, "button", "Zoom out");
  assert.equal(await page.isVisible(".step-row:has-text('list the files') .track [data-status=done]"), false);
  await click(page, ".chip", "1 failed");
  await seeRows(page, 1);
  await page.goBack();
  await seeRows(page, 17);
  await page.keyboard.press("/");
  await page.keyboard.type("nothing");
  await click(page, "button", "Clear the filters");
  await seeRows(page, 17);
  await page.keyboard.press("/");
  await page.keyboard.type("FIX src");
  await seeRows(page, 3);
  for (const key of ["Enter", "j", "ArrowDown", "k"]) await page.keyboard.press(key);
  await see(page, ".inspector h2", "fix src/orders.py");
  await page.keyboard.press("]");
  await see(page, ".inspector .markdown", "Fix src/orders.py");
  await page.keyboard.press("4");
  await page.reload();
  await see(page, ".breakdown");
  await see(page, ".inspector .markdown", "Fix src/orders.py");
  await page.goBack();
  await seeRows(page, 3);
  await page.keyboard.press("Escape");
  await page.locator(".inspector").waitFor({ state: "detached" });
});

scenario("a narrow window shows one pane at a time, and the theme can be switched", async (box) => {
  await (await setUpShop(box)).review();
  const page = await box.open();
  await page.setViewportSize({ width: 380, height: 700 });
  const fits = () =>
    [document.documentElement, ...document.querySelectorAll("main, .view, .inspector")].every(
      (pane) => pane.scrollWidth <= pane.clientWidth,
    );
  for (const tab of ["Plan", "Script", "Cost", "Result", "Resumes", "Timeline"]) {
    await click(page, ".tabs a", tab);
    await see(page, "main:not(:has(.loading)) .tabs [aria-current]", tab);
    assert.ok(await page.evaluate(fits), tab);
  }
  await click(page, ".step-row", "review src/auth.py");
  await see(page, ".inspector .json");
  assert.deepEqual([await page.evaluate(fits), await page.isVisible("main")], [true, false]);
  await page.getByLabel("All runs").click();
  await click(page, ".run-item");
  await see(page, ".timeline");

  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByLabel("Switch between light and dark").click();
  await page.reload();
  assert.equal(await background(), light);
});

scenario("a resumed run shows its chain, and why a step did not replay", async (box) => {
  box.write("a.txt", "one\n");
  await box.answerWith(({ prompt, turn }) =>
    prompt === "reader" && !turn ? { calls: [["read_file", { path: "a.txt" }]] } : { text: "fine" },
  );
  const script = ["return await agent('thinker') + await agent('reader')"];
  const first = await box.run(script);
  box.write("a.txt", "two\n");
  await box.run(script, "--resume", "last");
  const page = await box.open();
  await see(page, ".step-row:has(.track [data-status=replayed])", "thinker");
  await see(page, ".tile", "replay saved $");
  await click(page, ".tabs a", "Resumes");
  await see(page, ".artifact", "a.txt", "reader");
  await click(page, "td a", first.run_id);
  await see(page, ".run-head", first.run_id);
});

scenario("empty, damaged, unknown and disconnected each say what to do", async (box) => {
  const { server, url } = await box.serve();
  const page = await box.open(url);
  await see(page, ".empty", "No runs", "kinflow run");
  const { run_id } = await box.run(["return await agent('one') + await agent('two')"]);
  await see(page, ".step-row", "two");

  const [damaged, newer] = ["0", "1"].map((digit) => digit.repeat(14));
  const journal = readFileSync(box.journal(run_id), "utf8");
  writeFileSync(box.journal(damaged), journal.replace("async def", "xxxxx def"));
  appendFileSync(box.journal(damaged), '{"type":"ans');
  writeFileSync(box.journal(newer), '{"type":"run","version":999}\n');
  await see(page, ".runs .banner", "upgrade kinflow");
  await page.goto(page.url().replace(run_id, damaged));
  await see(page, ".banner", "1 damaged line");
  await see(page, ".step-row", "two");
  await click(page, ".tabs a", "Script");
  await see(page, ".empty", "damaged");
  await page.goto(page.url().replace(damaged, "2".repeat(14)));
  await see(page, ".empty", "there is no run");

  await click(page, ".run-item");
  await see(page, ".step-row", "two");
  server.kill();
  await see(page, ".disconnected", "kinflow ui");
  await see(page, ".step-row", "two");
});
