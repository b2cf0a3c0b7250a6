// Large runs and texts are shown a part at a time. `measure.js` times them.

import assert from "node:assert/strict";
import { talkAtLength, WIDE_RUN } from "./samples.js";
import { click, scenario, see } from "./sandbox.js";

scenario("of 20,000 agents only the rows on view are drawn, and each can be reached", async (box) => {
  await box.run(WIDE_RUN, "--simulate", "--max-agents", "20000");
  const page = await box.open();
  await see(page, ".tile", "20,000");
  await see(page, ".step-row", "task 0");
  await page.locator("#steps").evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await click(page, ".step-row", "task 19999");
  await see(page, ".inspector h2", "task 19999");
  assert.ok((await page.locator(".step-row").count()) < 100);
  await page.reload();
  await see(page, ".step-row[aria-current]", "task 19999");
  await page.fill("#search", "task 12345");
  await see(page, ".step-row", "task 12345");
});

scenario("a long transcript comes a page at a time", async (box) => {
  await talkAtLength(box, 3);
  const page = await box.open();
  await click(page, ".step-row");
  await click(page, ".inspector .tabs a", "Transcript");
  await see(page, ".pager", "Messages 1–", "of 8");
  await click(page, ".transcript > .pager button", "Next");
  await see(page, ".message .pager", "Page 1 of");
  await click(page, ".message .pager button", "Last");
  await see(page, ".message pre", "the end of turn");
  assert.ok((await page.locator(".inspector").innerText()).length < 100_000);
});
