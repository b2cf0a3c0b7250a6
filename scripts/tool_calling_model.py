"""A loopback chat-completions server for measuring kinflow's tools.

An agent's prompt is a JSON list of [tool, arguments]. The model makes those calls, one a turn.
"""

import contextlib
import dataclasses
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


@dataclasses.dataclass
class AnsweredCall:
    tool: str
    arguments: dict[str, Any]
    result: str
    seconds: float


class ToolCallingModel(ThreadingHTTPServer):
    # A connection that finds the queue full is tried again only after a second.
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answered: list[AnsweredCall] = []
        self.asked_at: dict[str, float] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def flags(self) -> list[str]:
        url = f"http://127.0.0.1:{self.server_port}/v1"
        return ["--yes", "--json", "--model", "openai:tools", "--base-url", url]

    def next_step(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        results = [message["content"] for message in messages if message["role"] == "tool"]
        calls = json.loads(prompt)
        if results:
            tool, arguments = calls[len(results) - 1]
            seconds = time.monotonic() - self.asked_at[prompt]
            self.answered.append(AnsweredCall(tool, arguments, results[-1], seconds))
        if len(results) == len(calls):
            return {"delta": {"content": "done"}, "finish_reason": "stop"}
        tool, arguments = calls[len(results)]
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call{len(results)}", "type": "function", "function": function}
        self.asked_at[prompt] = time.monotonic()
        return {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


class Handler(BaseHTTPRequestHandler):
    server: ToolCallingModel
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        # A kinflow that is killed leaves half a request, or does not take the answer.
        with contextlib.suppress(OSError, json.JSONDecodeError):
            request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
            chunk = json.dumps({"choices": [self.server.next_step(request["messages"])]})
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def clean_environment(scratch: Path) -> dict[str, str]:
    """A fresh home, a dummy key, and nothing of this machine's but PATH."""
    environment = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": "dummy", "HOME": str(scratch), "TMPDIR": str(scratch)}
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    return environment
