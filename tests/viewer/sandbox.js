// The real binary in a scratch folder with a clean environment, and a real browser on its Viewer.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { startModel } from "./model.js";

export const KEY = "dummy-key-for-the-viewer-tests";

/** Generous, because machines are loaded. */
const PATIENCE_MS = Number(process.env.KINFLOW_PATIENCE_MS ?? 60_000);

const CONFIG = `[prices."openai:large"]
input = 5
cache-read = 0.5
output = 25

[prices."openai:small"]
input = 1
cache-read = 0.1
output = 5
`;

/** @type {import("./model.js").Replier} */
const echo = ({ prompt }) => ({ text: `re: ${prompt}` });

/** @type {Promise<import("playwright-core").Browser> | undefined} */
let browser;

export const closeBrowser = async () => (await browser)?.close();

/** @type {import("node:child_process").ChildProcess[]} */
const children = [];

// A crash skips the cleanups, and a Viewer would serve for ever.
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

export class Sandbox {
  root = realpathSync(mkdtempSync(join(tmpdir(), "kinflow-viewer-")));
  workspace = join(this.root, "shop");
  environment = {
    PATH: process.env.PATH,
    HOME: join(this.root, "home"),
    OPENAI_API_KEY: KEY,
    GIT_CONFIG_NOSYSTEM: "1",
  };
  /** Exceptions and policy violations in the pages, and their requests to anywhere else. */
  faults = /** @type {string[]} */ ([]);
  cleanups = /** @type {(() => unknown)[]} */ ([]);
  model = /** @type {Awaited<ReturnType<typeof startModel>> | undefined} */ (undefined);

  constructor() {
    mkdirSync(this.workspace);
    this.write("../home/.config/kinflow/config.toml", CONFIG);
  }

  /** @type {(path: string, content: string) => void} */
  write(path, content) {
    mkdirSync(dirname(join(this.workspace, path)), { recursive: true });
    writeFileSync(join(this.workspace, path), content);
  }

  /** @param {string} id */
  journal(id) {
    return join(this.workspace, `.kin/runs/${id}.workflow.jsonl`);
  }

  makeRepository() {
    const commands = ["init -q", "config user.name t", "config user.email t@example.com", "add -A", "commit -qm first"];
    for (const words of commands) execFileSync("git", words.split(" "), { cwd: this.workspace, env: this.environment });
  }

  /** @param {import("./model.js").Replier} replier */
  async answerWith(replier) {
    this.model = await startModel(replier);
    this.cleanups.push(this.model.stop);
    return this.model;
  }

  /** @type {(words: string[], program?: string) => import("node:child_process").ChildProcessWithoutNullStreams} */
  spawn(words, program = process.env.KINFLOW ?? "") {
    const child = spawn(program, words, { cwd: this.workspace, env: this.environment });
    const exited = once(child, "exit");
    this.cleanups.push(() => child.kill("SIGKILL") && exited);
    children.push(child);
    return child;
  }

  /**
   * The JSON that a command prints.
   * @param {...string} words
   */
  async kinflow(...words) {
    const child = this.spawn([...words, "--json"]);
    const [output, errors] = await Promise.all([text(child.stdout), text(child.stderr)]);
    const printed = JSON.parse(output || '{"status":"killed"}');
    assert.notEqual(printed.status, "rejected", errors);
    return printed;
  }

  /**
   * Runs a script or a package to its end.
   * @param {string} path
   * @param {...string} flags
   */
  async runFile(path, ...flags) {
    const { url } = this.model ?? (await this.answerWith(echo));
    const model = flags.includes("--simulate") ? [] : ["--model", "openai:large", "--base-url", url, "--yes"];
    return this.kinflow("run", path, ...model, ...flags);
  }

  /**
   * @param {string[]} lines The body of `main`.
   * @param {...string} flags
   */
  run(lines, ...flags) {
    return this.runFile(this.writeScript(lines), ...flags);
  }

  /** @param {string[]} lines The body of `main`. */
  writeScript(lines) {
    const path = `../scripts/${this.cleanups.length}/flow.py`;
    this.write(path, `async def main():\n${lines.map((line) => `    ${line}\n`).join("")}`);
    return path;
  }

  /**
   * As `run`, at a terminal, where a person approves the script and answers nothing else.
   * @param {string[]} lines
   * @param {...string} flags
   */
  async runAtTerminal(lines, ...flags) {
    const { url } = this.model ?? (await this.answerWith(echo));
    const words = ["run", this.writeScript(lines), "--model openai:large --base-url", url, "--json", ...flags];
    const command = `TERM=dumb exec "${process.env.KINFLOW}" ${words.join(" ")} > ../outcome.json`;
    const terminal = this.spawn(["-qec", command, "/dev/null"], "script");
    let shown = "";
    terminal.stdout.on("data", (piece) => {
      shown += piece;
    });
    await eventually(() => shown.includes("Run this workflow?"));
    terminal.stdin.write("y\n");
    await once(terminal, "exit");
    return JSON.parse(readFileSync(join(this.root, "outcome.json"), "utf8"));
  }

  async serve() {
    const server = this.spawn(["ui", "--no-open", "--json"]);
    const [line] = await once(createInterface(server.stdout), "line");
    return { server, url: /** @type {string} */ (JSON.parse(line).url) };
  }

  async newContext() {
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    browser ??= chromium.launch({ executablePath: process.env.CHROMIUM, args: [...args, "--disable-sync"] });
    const context = await (await browser).newContext({ viewport: { width: 1440, height: 900 }, locale: "en-US" });
    context.setDefaultTimeout(PATIENCE_MS);
    this.cleanups.push(() => context.close());
    return context;
  }

  /**
   * A page on this address, or on a new Viewer. With KINFLOW_PAGE_FROM_DISK set, its modules and
   * styles come from the source tree, so that a change needs no build.
   * @param {string} [url]
   */
  async open(url) {
    const address = url ?? (await this.serve()).url;
    const page = await (await this.newContext()).newPage();
    page.on("pageerror", (error) => this.faults.push(String(error.stack)));
    page.on(
      "console",
      (message) => /Content Security|Trusted/.test(message.text()) && this.faults.push(message.text()),
    );
    page.on("request", (request) => {
      const { protocol, origin } = new URL(request.url());
      if (protocol !== "data:" && origin !== new URL(address).origin) this.faults.push(request.url());
    });
    if (process.env.KINFLOW_PAGE_FROM_DISK) await page.route(/\/[0-9a-f]+\/\w+\.(js|css)$/, fromDisk);
    await page.goto(address);
    return page;
  }

  /** @param {string} id */
  async openExport(id) {
    await this.kinflow("runs", "export", id, "../run.html");
    return this.open(`file://${this.root}/run.html`);
  }

  async close() {
    for (const cleanup of this.cleanups.reverse()) await cleanup();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** @param {import("playwright-core").Route} route */
function fromDisk(route) {
  const name = basename(route.request().url());
  const read = (/** @type {string} */ file) => readFileSync(new URL(`../../src/viewer/page/${file}`, import.meta.url));
  return name === "style.css"
    ? route.fulfill({
        contentType: "text/css",
        body: ["base.css", "frame.css", "views.css", "texts.css"].map(read).join(""),
      })
    : route.fulfill({ contentType: "text/javascript", body: read(name) });
}

/**
 * A test with a sandbox of its own. It also fails on any fault in a page.
 * @param {string} name
 * @param {(box: Sandbox) => Promise<void>} body
 */
export function scenario(name, body) {
  test(name, { timeout: 180_000 }, async (context) => {
    const box = new Sandbox();
    context.after(() => box.close());
    await body(box).finally(() => assert.deepEqual(box.faults, []));
  });
}

/**
 * Waits until something that matches has all of the texts.
 * @param {Page} page
 * @param {string} selector
 * @param {...(string | RegExp)} texts
 */
export async function see(page, selector, ...texts) {
  const found = texts.reduce((all, hasText) => all.filter({ hasText }), page.locator(selector)).first();
  await found.waitFor().catch(async () => {
    assert.fail(`never saw ${texts.join(", ")} in ${selector} of:\n${await page.locator("body").innerText()}`);
  });
  return found;
}

/** @type {(page: Page, selector: string, ...texts: (string | RegExp)[]) => Promise<void>} */
export const click = async (page, selector, ...texts) => (await see(page, selector, ...texts)).click();

/** @param {() => boolean | Promise<boolean>} holds */
export async function eventually(holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${holds}`);
    await sleep(20);
  }
}

/** A promise, and the function that resolves it. */
export function latch() {
  let release = () => {};
  const released = new Promise((resolve) => {
    release = () => resolve(undefined);
  });
  return { release, released };
}
