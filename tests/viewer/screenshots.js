// Pictures of every screen, at two widths and in both themes: scripts/test-viewer --screenshots FOLDER

import { join } from "node:path";
import { setUpShop } from "./samples.js";
import { click, closeBrowser, Sandbox, see } from "./sandbox.js";

const box = new Sandbox();
try {
  const shop = await setUpShop(box, 700);
  const { server, url } = await box.serve();
  const page = await box.open(url);

  /** @param {string} name */
  const shoot = async (name) => {
    for (const [width, height] of [
      [1440, 900],
      [420, 860],
    ]) {
      await page.setViewportSize({ width, height });
      for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
        await page.emulateMedia({ colorScheme });
        await page.waitForFunction(() => !document.querySelector(".loading"));
        await page.screenshot({ path: join(process.argv[2], `${name}-${width}-${colorScheme}.png`) });
      }
    }
    await page.setViewportSize({ width: 1440, height: 900 });
  };
  /** @type {(name: string, fragment: string) => Promise<void>} */
  const visit = async (name, fragment) => {
    await page.goto(page.url().replace(/#.*|$/, `#${fragment}`));
    await page.waitForTimeout(400);
    await shoot(name);
  };

  await see(page, ".empty", "No runs");
  await shoot("empty");
  await box.run(["return [][0]"], "--simulate").catch(() => {});
  const first = `run=${(await shop.review()).run_id}`;
  for (const tab of ["timeline", "plan", "script", "cost", "result"]) await visit(tab, `${first}&tab=${tab}`);
  for (const part of ["answer", "prompt"]) await visit(`step-${part}`, `${first}&step=2&part=${part}`);
  await visit("step-markdown", `${first}&step=16`);
  await visit("step-artifacts", `${first}&step=16&part=artifacts`);
  await visit("step-diff", `${first}&step=13&part=diff`);
  await visit("step-failed", `${first}&step=10`);
  await page.goto(page.url().replace(/#.*/, `#${first}&step=2&part=transcript`));
  await click(page, ".tool-call button");
  await shoot("step-transcript");

  box.write("src/auth.py", "def check(user):\n    return user.is_active\n");
  const second = `run=${(await shop.review("--resume", "last")).run_id}`;
  await visit("resumes", `${second}&tab=resumes`);
  await visit("replayed", second);

  shop.release();
  await click(page, ".run-item", "waiting");
  await see(page, ".question .packet");
  await click(page, ".tabs a", "Plan");
  await shoot("approval");
  await click(page, ".node", "verdict");
  await shoot("packet");

  shop.review("--max-parallel", "1");
  await click(page, ".run-item", "running");
  await see(page, ".step-row", "review src/auth.py");
  await click(page, "button", "Raise caps");
  await shoot("running");
  await visit("overview", `${first}&step=2&part=transcript`);
  await visit("runs", `${first}&list=1`);
  await page.keyboard.press("?");
  await shoot("shortcuts");
  await page.keyboard.press("Escape");
  server.kill();
  await see(page, ".disconnected");
  await visit("disconnected", first);
  console.log(box.faults.join("\n"));
} finally {
  await box.close();
  await closeBrowser();
}
