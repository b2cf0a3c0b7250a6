// An agent's messages, a page at a time, with each tool call folded together with its result.

/** @import { Message, Step, TranscriptPage } from "./types.js" */

import { documentAt } from "./data.js";
import { h, remembered } from "./dom.js";
import { grouped, isLive } from "./format.js";
import { pager, plain, readable } from "./text.js";
import { emptyState, fold, mark, whenLoaded } from "./widgets.js";

/** How often the transcript of a running agent is read again, besides when its row changes. */
const REFRESH_MS = 1000;

/**
 * @param {string} key
 * @param {import("./types.js").ToolCall | null} call Null if it is on an earlier page.
 * @param {Message | undefined} result
 */
function toolCall(key, call, result) {
  const status = result ? (result.failed ? "failed" : "done") : "queued";
  const summary = [mark(status), h("strong", null, call?.name ?? "result"), h("span.cut", null, call?.summary)];
  const body = () => [
    call && readable(`${key}/arguments`, call.arguments),
    result ? plain(`${key}/result`, result.text.text) : h("p.faint", null, "Its result is not on this page."),
  ];
  return h(".tool-call", null, fold(key, summary, body));
}

/**
 * @param {string} key
 * @param {Message[]} messages
 */
function conversation(key, messages) {
  /** @type {Set<Message | undefined>} */
  const paired = new Set();
  return messages.map((message, index) => {
    if (message.role === "tool") return !paired.has(message) && toolCall(`${key}/${index}`, null, message);
    const calls = message.calls.map((call, number) => {
      // Some servers use one id for every call.
      const result = messages.find((each, at) => at > index && each.call_id === call.id && !paired.has(each));
      paired.add(result);
      return toolCall(`${key}/${index}/${number}`, call, result);
    });
    const said = message.text.text.trim() && readable(`${key}/${index}`, message.text);
    const speaker = message.role === "user" ? "Prompt" : "Agent";
    return h(".message", { class: message.role }, said && h("h4", null, speaker), said, calls);
  });
}

/**
 * @param {string} stepPath
 * @param {Step} step
 */
export function transcript(stepPath, step) {
  const [starts, setStarts] = remembered(`${stepPath}/starts`, [0]);
  const from = starts[starts.length - 1];
  const path = `${stepPath}/transcript/${from}`;
  const version = isLive(step.status) ? `${step.detail} ${Math.floor(Date.now() / REFRESH_MS)}` : null;
  return whenLoaded(documentAt(path, version), "the transcript", (/** @type {TranscriptPage} */ page) => {
    if (page.total === 0) {
      const why = isLive(step.status) ? "Messages appear here as they come." : "This step kept no messages.";
      return emptyState("No transcript", why);
    }
    const end = from + page.messages.length;
    const moves = {
      Previous: from > 0 && (() => setStarts(starts.slice(0, -1))),
      Next: end < page.total && (() => setStarts([...starts, end])),
    };
    const place = `Messages ${grouped(from + 1)}–${grouped(end)} of ${grouped(page.total)}`;
    const isPaged = from > 0 || end < page.total;
    return h(".transcript", { key: path }, isPaged && pager(place, moves), conversation(path, page.messages));
  });
}
