// Who the server lets in.

import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, statSync } from "node:fs";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { eventually, latch, scenario, see } from "./sandbox.js";

/**
 * @param {string | URL} url
 * @param {Record<string, string>} [headers]
 * @param {object} [control] Makes it a POST.
 */
async function ask(url, headers = {}, control = undefined) {
  const sent = request(url, {
    method: control ? "POST" : "GET",
    headers: { "content-type": "application/json", ...headers },
  });
  const [response] = await once(sent.end(JSON.stringify(control)), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

scenario("a request needs the credential, the right Host and, to steer, the right origin", async (box) => {
  const held = latch();
  const model = await box.answerWith(() => held.released.then(() => ({ text: "fine" })));
  const ended = box.run(["return await agent('work')"]);
  await eventually(() => model.prompts.length > 0);
  const id = (await box.kinflow("runs", "list")).runs[0].run_id;
  const { url } = await box.serve();
  const { origin, port } = new URL(url);

  assert.equal((await ask(url, { host: `rebound.example:${port}` })).status, 403);
  const first = await ask(url);
  assert.equal(first.status, 303);
  assert.match((await ask(url)).body, /works once/);
  const cookie = first.headers["set-cookie"][0].split(";")[0];
  const page = origin + first.headers.location;
  for (const path of ["/", "", "main.js", "style.css", "api/runs", `api/runs/${id}`, "nothing"]) {
    const refused = await ask(new URL(path, page));
    assert.deepEqual([refused.status, refused.body.includes(id)], [403, false], path);
  }
  const run = `${page}api/runs/${id}`;
  assert.equal((await ask(run, { cookie })).status, 200);
  assert.equal((await ask(run, { cookie, host: `rebound.example:${port}` })).status, 403);
  assert.notEqual((await ask(`${run}/artifacts/..%2F..%2Fruns%2F.gitignore`, { cookie })).status, 200);
  assert.match(
    (await ask(page, { cookie })).headers["content-security-policy"],
    /default-src 'none'; script-src 'self';/,
  );
  for (const from of [{ origin }, { cookie }, { cookie, origin: "null" }, { cookie, origin: "http://other.example" }]) {
    assert.equal((await ask(run, /** @type {Record<string, string>} */ (from), { action: "cancel" })).status, 403);
  }
  const tooFew = await ask(run, { cookie, origin }, { action: "continue", caps: { "max-parallel": "0" } });
  assert.deepEqual([tooFew.status, tooFew.body.startsWith("max-parallel")], [409, true]);
  held.release();
  assert.equal((await ended).status, "done");
});

scenario("a server on another port of the same host gets no cookie", async (box) => {
  const viewer = await box.open();
  await see(viewer, ".empty", "No runs");
  const other = createServer((incoming, response) => response.end(`cookie: ${incoming.headers.cookie}`));
  await once(other.listen(0, "127.0.0.1"), "listening");
  box.cleanups.push(() => other.close().closeAllConnections());
  const page = await viewer.context().newPage();
  await page.goto(`http://127.0.0.1:${/** @type {{ port: number }} */ (other.address()).port}/`);
  await see(page, "body", "cookie: undefined");
  assert.equal(await viewer.evaluate(() => document.cookie), "");
  assert.doesNotMatch(viewer.url(), /token/);
});

scenario("the browser is opened through a private file, which agents' commands cannot read", async (box) => {
  for (const opener of ["../bin/xdg-open", "../bin/open"]) {
    box.write(
      opener,
      `#!/bin/sh\nprintf %s "$*" > '${box.root}/draft' && mv '${box.root}/draft' '${box.root}/opened'\n`,
    );
    chmodSync(`${box.workspace}/${opener}`, 0o755);
  }
  box.environment.PATH = `${box.root}/bin:${process.env.PATH}`;
  const server = box.spawn(["ui"]);
  await eventually(() => existsSync(`${box.root}/opened`));
  const file = readFileSync(`${box.root}/opened`, "utf8");
  assert.equal(statSync(file).mode & 0o777, 0o600);
  const read = await box.run([`return str(await shell(['cat', '${file}']))`], "--mode", "auto");
  assert.doesNotMatch(JSON.stringify(read), /token=/);

  const page = await (await box.newContext()).newPage();
  await page.goto(`file://${file}`, { waitUntil: "commit" });
  await see(page, ".run-item", "flow.py");
  await page.reload();
  await see(page, ".run-item", "flow.py");
  server.kill();
  assert.deepEqual([(await once(server, "exit"))[0], existsSync(file)], [0, false]);
});
