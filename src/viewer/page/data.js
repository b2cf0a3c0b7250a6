// Documents come from the server, or from the page itself when it is an export.

/** @import { Control, Run, RunList, Step, StepDetail } from "./types.js" */

import { redraw } from "./dom.js";
import { isLive } from "./format.js";

const POLL_MS = 100;
const RETRY_MS = 1000;
const NO_STEPS = /** @type {number[]} */ ([]);

const embedded = new Map(
  [...document.querySelectorAll("script[data-path]")].map((script) => [script.getAttribute("data-path"), script]),
);

export const isExport = embedded.size > 0;

/** `refused`: another server has the port, or the browser has dropped its cookie. */
export const connection = { state: /** @type {"open" | "lost" | "refused"} */ ("open"), heardAt: Date.now() };

/** @param {typeof connection.state} state */
function setConnection(state) {
  if (connection.state !== state) redraw();
  connection.state = state;
  if (state === "open") connection.heardAt = Date.now();
}

/**
 * Null if nothing has changed since what `query` names.
 * @param {string} path
 * @param {string} [query]
 * @param {RequestInit} [request]
 */
async function load(path, query = "", request = {}) {
  if (isExport) {
    const found = JSON.parse(embedded.get(path)?.textContent ?? '{"problem":"This is not in the export."}');
    if (found.problem) throw new Error(found.problem);
    return found;
  }
  const address = `api/${path.split("/").map(encodeURIComponent).join("/")}${query}`;
  const response = await fetch(address, request).catch(() => null);
  setConnection(!response ? "lost" : response.status === 403 ? "refused" : "open");
  if (!response) throw new Error("kinflow ui does not answer.");
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template T
 * @typedef {{ value?: T, problem?: string }} Loaded
 */

/** @type {Map<string, Loaded<unknown> & { version?: unknown, isLoading?: boolean, isUsed?: boolean }>} */
const documents = new Map();

/**
 * A document as far as it has arrived. It is loaded again when `version` changes, and the old one
 * stays on view meanwhile.
 * @template T
 * @param {string} path
 * @param {unknown} [version]
 * @param {string} [query]
 * @returns {Loaded<T>}
 */
export function documentAt(path, version = null, query = "") {
  const entry = documents.get(path + query) ?? {};
  documents.set(path + query, entry);
  entry.isUsed = true;
  if (entry.version !== version && !entry.isLoading && connection.state === "open") {
    Object.assign(entry, { version, isLoading: true });
    load(path, query)
      .then((value) => Object.assign(entry, { value, problem: undefined }))
      .catch((error) => {
        if (connection.state === "open") entry.problem = messageOf(error);
        else entry.version = undefined;
      })
      .finally(() => {
        entry.isLoading = false;
        redraw();
      });
  }
  return /** @type {Loaded<T>} */ (entry);
}

/**
 * The numbers of the steps whose prompt or answer has this word, which is in lower case. Undefined
 * until the server has searched.
 * @type {(run: Run, word: string) => number[] | undefined}
 */
export function stepsWithWord(run, word) {
  const [path, query] = [`runs/${run.run_id}/search`, `?${new URLSearchParams({ word })}`];
  if (isExport && !documents.has(path + query)) {
    const hasWord = (/** @type {Step} */ step) => {
      /** @type {StepDetail} */
      const detail = JSON.parse(embedded.get(`runs/${run.run_id}/steps/${step.number}`)?.textContent ?? "{}");
      return [detail.prompt, detail.answer].some((text) => text?.text.toLowerCase().includes(word));
    };
    documents.set(path + query, { version: run.revision, value: run.steps.filter(hasWord).map((step) => step.number) });
  }
  /** @type {Loaded<number[]>} */
  const found = documentAt(path, run.revision, query);
  return found.value ?? (found.problem ? NO_STEPS : undefined);
}

/** Drops the documents that no view has asked for since the last call. */
export function forgetUnused() {
  for (const [path, entry] of documents) {
    if (!entry.isUsed) documents.delete(path);
    entry.isUsed = false;
  }
}

/** @param {number} ms */
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/**
 * Keeps `target` up to date for as long as `goesOn`.
 * @template T
 * @param {Loaded<T>} target
 * @param {() => Promise<T | null>} next Null if nothing has changed.
 * @param {() => boolean} goesOn
 */
async function poll(target, next, goesOn) {
  do {
    let pause = document.hidden ? RETRY_MS : POLL_MS;
    try {
      const value = await next();
      if (value || target.problem) redraw();
      Object.assign(target, { value: value ?? target.value, problem: undefined });
    } catch (error) {
      if (connection.state === "open") target.problem = messageOf(error);
      pause = RETRY_MS;
      redraw();
    }
    await sleep(pause);
  } while (!isExport && goesOn());
}

/** @type {Loaded<RunList> & { most: number }} */
export const runList = { most: 200 };

export function followRunList() {
  const next = () => load("runs", `?most=${runList.most}&seen=${runList.value?.revision ?? 0}`);
  poll(runList, next, () => true);
}

/** @type {Loaded<Run> & { id?: string }} */
let followed = {};

/**
 * The run with this id. A live one is kept up to date until another is asked for.
 * @param {string} id
 * @returns {Loaded<Run>}
 */
export function followRun(id) {
  if (followed.id === id) return followed;
  /** @type {typeof followed} */
  const target = { id };
  /** @type {Map<number, Step>} */
  const byNumber = new Map();
  const next = async () => {
    /** @type {Run | null} */
    const run = await load(`runs/${id}`, target.value ? `?seen=${target.value.revision}` : "");
    if (!run) return null;
    // Only the steps that have changed are sent.
    for (const step of run.steps) byNumber.set(step.number, step);
    const steps = target.value && !run.steps.length ? target.value.steps : [...byNumber.values()];
    return { ...run, steps, byNumber };
  };
  followed = target;
  poll(target, next, () => followed === target && isLive(target.value?.status ?? "running"));
  return target;
}

/**
 * Milliseconds since the run started. For a live run it goes on between updates.
 * @param {{ status: string, started_at: number, elapsed_ms: number }} run
 */
export function elapsed(run) {
  if (!isLive(run.status) || isExport) return run.elapsed_ms;
  return (connection.state === "open" ? Date.now() : connection.heardAt) - run.started_at;
}

/**
 * Returns why the control was refused, or null.
 * @param {string} id
 * @param {Control} control
 */
export function send(id, control) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(control) };
  return load(`runs/${id}`, "", request).then(() => null, messageOf);
}
