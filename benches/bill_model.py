"""A loopback model that bills as a hosted one does, on each of the three wires.

It plays Anthropic's published rules for a prompt cache. An entry is a prefix of whole blocks that ends at
a mark, has at least 512 tokens, and can be read once the reply that writes it has begun. A request has at
most four marks, and each looks back 20 blocks. Four bytes count as a token.

A prompt drives it: each `[[TOOL ARGUMENTS]]` in the last one is called in turn, and then it reports.
"""

import collections
import contextlib
import dataclasses
import hashlib
import json
import re
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# Claude Sonnet 5.6, in dollars a million tokens.
FRESH, WRITTEN, READ, OUTPUT = 2.0, 2.5, 0.1, 10.0
SMALLEST_ENTRY, MOST_MARKS, LOOKBACK = 512, 4, 20
SECONDS_TO_FIRST_TOKEN = 0.2
MARKS = ("cache_control", "prompt_cache_breakpoint")
RECORDER = "structured_output"
Json = dict[str, Any]


@dataclasses.dataclass
class Block:
    role: str
    text: str
    is_marked: bool = False


@dataclasses.dataclass
class Bill:
    blocks: list[Block]
    # Entries outlive no resume: it is taken to come later than they expire.
    sitting: int
    fresh: int
    written: int
    read: int
    output: int


def tokens(text: str) -> float:
    return len(text.encode()) / 4


def blocks_in(role: str, content: Any) -> Iterator[Block]:
    for part in [{"text": content}] if isinstance(content, str) else content or []:
        is_marked = any(mark in part for mark in MARKS)
        if part.get("type") == "tool_result":
            yield Block("result", "".join(block.text for block in blocks_in(role, part["content"])), is_marked)
        else:
            plain = {name: value for name, value in part.items() if name not in MARKS}
            yield Block(role, part["text"] if "text" in part else json.dumps(plain), is_marked)


def blocks_of(body: Json) -> list[Block]:
    """What the model reads, in the order in which it is cached."""
    blocks = [*blocks_in("tool", body.get("tools")), *blocks_in("system", body.get("system"))]
    for item in body.get("messages") or body["input"]:
        if item.get("role") == "tool" or "output" in item:
            blocks += blocks_in("result", item.get("output", item.get("content")))
        elif "role" in item:
            blocks += [*blocks_in(item["role"], item["content"]), *blocks_in("assistant", item.get("tool_calls"))]
        else:
            blocks += blocks_in("assistant", [item])
    return blocks


def prefixes(pieces: list[str], seed: int) -> Iterator[bytes]:
    digest = hashlib.sha256(bytes([seed]))
    for piece in pieces:
        digest.update(piece.encode() + b"\0")
        yield digest.digest()


def next_step(body: Json, blocks: list[Block]) -> tuple[str, str]:
    """The tool to call and its arguments, or no tool and the answer."""
    start = max(at for at, block in enumerate(blocks) if block.role == "user")
    results = sum(block.role == "result" for block in blocks[start:])
    prompt = ""
    while blocks[start].role == "user":
        prompt, start = blocks[start].text + prompt, start - 1
    calls = re.findall(r"\[\[(\w+) (.*?)\]\]", prompt)
    if results < len(calls):
        return calls[results][0], calls[results][1]
    report = f"Report {hashlib.sha256(prompt.encode()).hexdigest()[:8]}: " + "A finding. " * 60
    if any(block.role == "tool" and RECORDER in block.text for block in blocks):
        return RECORDER, json.dumps({"report": report})
    has_format = "response_format" in body or "text" in body or "format" in body.get("output_config", {})
    return "", json.dumps({"report": report}) if has_format else report


def reply_to(path: str, tool: str, text: str, call_id: str, bill: Bill) -> Json:
    details = {"cached_tokens": bill.read, "cache_write_tokens": bill.written}
    all_input = bill.fresh + bill.written + bill.read
    usage: Json
    if path.endswith("/messages"):
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": json.loads(text)} if tool else None
        usage = {"input_tokens": bill.fresh, "output_tokens": bill.output}
        usage |= {"cache_creation_input_tokens": bill.written, "cache_read_input_tokens": bill.read}
        return {"type": "message", "content": [block or {"type": "text", "text": text}], "usage": usage}
    if path.endswith("/responses"):
        call = {"type": "function_call", "call_id": call_id, "name": tool, "arguments": text}
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        usage = {"input_tokens": all_input, "output_tokens": bill.output, "input_tokens_details": details}
        return {"type": "response.completed", "response": {"output": [call if tool else said], "usage": usage}}
    calls = [{"id": call_id, "function": {"name": tool, "arguments": text}}]
    choice = {"delta": {"tool_calls": calls} if tool else {"content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": all_input, "completion_tokens": bill.output, "prompt_tokens_details": details}
    return {"choices": [choice], "usage": usage}


class BillingModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bills: list[Bill] = []
        self.entries: set[bytes] = set()
        self.sitting = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, path: str, body: Json) -> Json:
        blocks = blocks_of(body)
        keys = list(prefixes([block.role + block.text for block in blocks], self.sitting))
        sizes = [sum(tokens(block.text) for block in blocks[: at + 1]) for at in range(len(blocks))]
        marks = [at for at, block in enumerate(blocks) if block.is_marked]
        assert len(marks) <= MOST_MARKS
        marks = [at for at in marks if sizes[at] >= SMALLEST_ENTRY]
        reachable = [at for mark in marks for at in range(max(mark - LOOKBACK, 0), mark + 1)]
        read = max((sizes[at] for at in reachable if keys[at] in self.entries), default=0)
        written = max((sizes[at] - read for at in marks), default=0)
        tool, text = next_step(body, blocks)
        counts = [round(count) for count in (sizes[-1] - read - written, written, read, tokens(text))]
        bill = Bill(blocks, self.sitting, *counts)
        self.bills.append(bill)
        time.sleep(SECONDS_TO_FIRST_TOKEN)
        self.entries.update(keys[at] for at in marks)
        return reply_to(path, tool, text, f"call_{sum(block.role == 'result' for block in blocks)}", bill)

    def dollars(self) -> float:
        parts = (
            each.fresh * FRESH + each.written * WRITTEN + each.read * READ + each.output * OUTPUT for each in self.bills
        )
        return sum(parts) / 1e6

    def uncached_dollars(self) -> float:
        return sum((each.fresh + each.written + each.read) * FRESH + each.output * OUTPUT for each in self.bills) / 1e6

    def least_dollars(self) -> float:
        """The bill if no request were sent twice, and a cache with foresight could end at any line."""
        needed = {"".join(block.text for block in bill.blocks): bill for bill in self.bills}
        uses: collections.Counter[tuple[bytes, float]] = collections.Counter()
        for text, bill in needed.items():
            lines = re.findall(r"[^\n]{1,64}\n?|\n", text)
            uses.update(zip(prefixes(lines, bill.sitting), map(tokens, lines), strict=True))
        for_input = sum(size * min(FRESH * count, WRITTEN + READ * (count - 1)) for (_, size), count in uses.items())
        return (for_input + OUTPUT * sum(bill.output for bill in needed.values())) / 1e6


class Handler(BaseHTTPRequestHandler):
    server: BillingModel

    def do_POST(self) -> None:
        # A run that is interrupted leaves half a request, or does not take the reply.
        with contextlib.suppress(OSError, json.JSONDecodeError):
            reply = self.server.answer(self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
