#!/usr/bin/env python3
"""Times an MCP server from its start to its answer to tools/list: kinflow, and a minimal one on the Python SDK.

    scripts/mcp-start-time.py target/release/kinflow

Run it with a Python that has the `mcp` package, such as the one that scripts/test-mcp installs.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 11
MINIMAL_SERVER = """
from mcp.server import MCPServer

server = MCPServer("minimal")

@server.tool()
def echo(text: str) -> str:
    return text

server.run()
"""
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "timer", "version": "1"}}
MESSAGES: list[dict[str, object]] = [
    {"id": 1, "method": "initialize", "params": HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
]


def milliseconds_to_list(command: list[str], folder: str) -> float:
    began = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder, env={"HOME": folder}) as server:
        assert server.stdin and server.stdout
        for message in MESSAGES:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                reply = json.loads(server.stdout.readline())
        took = time.perf_counter() - began
        server.stdin.close()
    assert reply["result"]["tools"]
    return took * 1000


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    commands = [[os.path.abspath(sys.argv[1]), "mcp"], [sys.executable, "-c", MINIMAL_SERVER]]
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[milliseconds_to_list(command, folder) for command in commands] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"kinflow {ours:.1f} ms, Python SDK {theirs:.0f} ms: {theirs / ours:.0f} times as fast (medians of {ROUNDS})")


if __name__ == "__main__":
    main()
