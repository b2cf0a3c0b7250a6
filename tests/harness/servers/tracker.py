"""A small MCP server on stdio. It adds a line to the file in its first argument for each start and call."""

import json
import os
import sys
from typing import Any

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
READ_ONLY = ["search", "big", "picture", "env", "hang", "die", "wrong", "a.b", "a_b", "long" * 20]


def note(line: str) -> None:
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(line, file=log)


def call(name: str) -> dict[str, Any] | None:
    note(name)
    if name == "die":
        sys.exit("the database is gone")
    if name == "hang":
        return None
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL}]}
    texts = {"big": "row\n" * 500_000, "env": json.dumps(dict(os.environ))}
    return {"content": [{"type": "text", "text": texts.get(name, f"did {name}")}], "isError": name == "wrong"}


def main() -> None:
    note(f"start {os.getpid()}")
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name in READ_ONLY}}
        for name in [*READ_ONLY, "file_ticket"]
    ]
    info = {"name": "tracker", "version": "1"}
    results: dict[str, Any] = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": tools},
    }
    for request in map(json.loads, sys.stdin):
        method = request.get("method")
        reply: dict[str, Any] = {"error": {"code": -32601, "message": "no such method"}}
        if method == "tools/call":
            reply = {"result": call(request["params"]["name"])}
        elif method in results:
            reply = {"result": results[method]}
        if "id" in request and reply.get("result", True):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


main()
