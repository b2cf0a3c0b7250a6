// A model server on loopback that speaks streamed chat completions. A function decides each reply.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * @typedef {{ prompt: string, turn: number }} Seen `turn` counts the model's earlier replies.
 * @typedef {{ text?: string, json?: unknown, calls?: [string, object][], status?: number }} Reply
 * @typedef {(seen: Seen) => Reply | Promise<Reply>} Replier
 * @typedef {{ role: string, content: string | null }} ChatMessage
 * @typedef {{ messages: ChatMessage[], tools?: { function: { name: string } }[] }} ChatRequest
 */

/** @type {(request: ChatRequest, reply: Reply, turn: number) => object[]} */
function chunks(request, reply, turn) {
  const structuring = request.tools?.find((tool) => tool.function.name === "structured_output");
  const calls = reply.json && structuring ? [["structured_output", reply.json]] : (reply.calls ?? []);
  const tool_calls = calls.map(([name, values], index) => ({
    index,
    id: `call_${turn}_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(values) },
  }));
  const content = reply.json && !structuring ? JSON.stringify(reply.json) : reply.text;
  const delta = { content, tool_calls };
  const prompt_tokens = Math.ceil(JSON.stringify(request).length / 4);
  const usage = {
    prompt_tokens,
    completion_tokens: Math.ceil(JSON.stringify(delta).length / 4),
    prompt_tokens_details: { cached_tokens: turn > 0 ? Math.floor(prompt_tokens * 0.8) : 0 },
  };
  return [
    { choices: [{ index: 0, delta, finish_reason: calls.length ? "tool_calls" : "stop" }] },
    { choices: [], usage },
  ];
}

/** @param {Replier} replier */
export async function startModel(replier) {
  /** @type {string[]} */
  const prompts = [];
  const server = createServer(async (incoming, response) => {
    const request = /** @type {ChatRequest} */ (await json(incoming));
    const prompt = request.messages.find((message) => message.role === "user")?.content ?? "";
    const turn = request.messages.filter((message) => message.role === "assistant").length;
    prompts.push(prompt);
    const reply = await replier({ prompt, turn });
    if (reply.status) {
      response.writeHead(reply.status, { "retry-after": "2" });
      return void response.end(JSON.stringify({ error: { message: reply.text } }));
    }
    const events = chunks(request, reply, turn).map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" }).end(`${events.join("")}data: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${port}/v1`, prompts, stop };
}
