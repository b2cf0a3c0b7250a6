// Times what docs/viewer.md states: scripts/test-viewer BINARY --measure

/** @import { Page } from "playwright-core" */

import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { talkAtLength, WIDE_RUN } from "./samples.js";
import { click, closeBrowser, Sandbox, see } from "./sandbox.js";

/** @type {(name: string, samples: number[]) => number} */
function report(name, samples) {
  const sorted = samples.toSorted((one, other) => one - other);
  const median = sorted[sorted.length >> 1];
  console.log(`${name}: median ${median.toFixed(0)} ms, worst ${sorted.at(-1)?.toFixed(0)} ms of ${samples.length}`);
  return median;
}

/**
 * When the page first had this, in milliseconds since 1970 and since it began to load.
 * @param {Page} page
 * @param {string} selector
 * @param {string} text
 */
async function whenShown(page, selector, text) {
  const shown = await page.waitForFunction(
    ([selector, text]) =>
      [...document.querySelectorAll(selector)].some((found) => found.textContent.includes(text)) && [
        Date.now(),
        performance.now(),
      ],
    [selector, text],
  );
  return /** @type {[number, number]} */ (await shown.jsonValue());
}

/** @param {Sandbox} box */
async function wideRun(box) {
  const { run_id } = await box.run(WIDE_RUN, "--simulate", "--max-agents", "20000");
  const loads = [];
  for (let round = 0; round < 5; round++) {
    const page = await box.open();
    loads.push((await whenShown(page, ".step-row", "task 0"))[1]);
    await page.close();
  }
  report("20,000 agents, from the address to the first rows", loads);
  const page = await box.open();
  await see(page, ".step-row");
  const frames = await page.locator("#steps").evaluate(async (list) => {
    const times = /** @type {number[]} */ ([]);
    for (let frame = 0; frame < 300; frame++) {
      times.push(await new Promise(requestAnimationFrame));
      list.scrollBy(0, 300);
    }
    return times.slice(1).map((time, index) => time - times[index]);
  });
  report("a frame while scrolling them", frames);
  const began = performance.now();
  await box.kinflow("runs", "export", run_id, "../run.html");
  report(`their export, ${(statSync(`${box.root}/run.html`).size / 1e6).toFixed(1)} MB`, [performance.now() - began]);
  report("opening it", [(await whenShown(await box.open(`file://${box.root}/run.html`), ".step-row", "task 0"))[1]]);
}

/** @param {Sandbox} box */
async function latency(box) {
  const page = await box.open();
  /** @type {number[]} */
  const answered = [];
  await box.answerWith(async () => {
    await sleep(400 + Math.random() * 200);
    answered.push(Date.now());
    return { text: "fine" };
  });
  box.run(["for number in range(20):", "    await agent(f'task {number}.')", "return 'ok'"]);
  const delays = [];
  for (let number = 0; number < 20; number++) {
    const [shown] = await whenShown(page, ".step-row:has([data-status=done])", `task ${number}.`);
    delays.push(shown - answered[number]);
  }
  report("from a model's reply to the page", delays);
}

/** @param {Sandbox} box */
async function slowdown(box) {
  await box.answerWith(() => sleep(200, { text: "fine" }));
  const script = ["await parallel([agent(f'task {number}') for number in range(1000)])", "return 'ok'"];
  const times = { alone: /** @type {number[]} */ ([]), watched: /** @type {number[]} */ ([]) };
  for (let round = 0; round < 10; round++) {
    const page = round % 2 ? await box.open() : undefined;
    const began = performance.now();
    const ended = box.run(script, "--max-agents", "1000", "--max-parallel", "50");
    if (page) await click(page, ".run-item", "running");
    await ended;
    times[page ? "watched" : "alone"].push(performance.now() - began);
    await page?.close();
  }
  const alone = report("1,000 agents of 200 ms, 50 at once", times.alone);
  console.log(`ratio: ${(report("the same, watched", times.watched) / alone).toFixed(3)}`);
}

/** @param {Sandbox} box */
async function longTranscript(box) {
  await talkAtLength(box, 50);
  const page = await box.open();
  await click(page, ".step-row");
  const began = Date.now();
  await click(page, ".inspector .tabs a", "Transcript");
  report("the first page of a 50 MB transcript", [(await whenShown(page, ".pager", "Messages"))[0] - began]);
}

for (const measure of [wideRun, latency, slowdown, longTranscript]) {
  const box = new Sandbox();
  await measure(box).finally(() => box.close());
}
await closeBrowser();
