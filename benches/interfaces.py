#!/usr/bin/env python3
"""Times each command on a small and on a large input: whole process, best of 5.

The large workspace has 100,000 files, 10,000 stored runs, one run of 20,000 agents and a script of 5,000 lines.

usage: benches/interfaces.py [KINFLOW]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KINFLOW = sys.argv[1] if sys.argv[1:] else str(Path(__file__).resolve().parent.parent / "target/release/kinflow")
UNCAPPED = ["--max-agents", "1000000"]
HELPER = """
async def review_{n}(paths):
    found = await parallel([lambda path=path: agent(f"Check {{path}} for fault {n}.") for path in paths])
    kept = [answer.strip() for answer in found if answer and "none" not in answer.lower()]
    log(f"{n}: {{len(kept)}} of {{len(paths)}}")
    return kept
"""
MCP_SESSION = [
    ("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}),
    ("tools/list", {}),
]
COMMANDS = [
    ["check", "flow.py", *UNCAPPED],
    ["ir", "flow.py"],
    ["plan", "flow.py", *UNCAPPED],
    ["run", "flow.py", "--simulate", *UNCAPPED],
    ["run", "flow.py", "--simulate", "--resume", "last", *UNCAPPED],
    ["run", "critique", "x", "--simulate"],
    ["run", "wide.py", "--simulate", *UNCAPPED],
    ["runs", "show", "last"],
    ["runs", "list"],
    ["list"],
]


def kinflow(folder: Path, words: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([KINFLOW, *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def workflow_tool(folder: Path) -> float:
    """From the start of `kinflow mcp` to the reply of its `workflow` tool."""
    call = ("tools/call", {"name": "workflow", "arguments": {"script": (folder / "flow.py").read_text()}})
    command = [KINFLOW, "mcp", "--simulate", "--yes", *UNCAPPED]
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout
        for number, (method, params) in enumerate([*MCP_SESSION, call]):
            print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            reply = json.loads(server.stdout.readline())
            assert not reply["result"].get("isError"), reply
        return time.perf_counter() - began


def prepare(folder: Path, helpers: int, agents: int, files: int, runs: int) -> None:
    for number in range(files):
        path = folder / f"src/part{number // 500}/file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text\n")
    calls = "".join(f"    kept += await review_{n}(['a', 'b'])\n" for n in range(helpers))
    main = f"\nasync def main():\n    kept = []\n{calls}    return str(len(kept))\n"
    (folder / "flow.py").write_text("".join(HELPER.format(n=n) for n in range(helpers)) + main)
    fan_out = f"await parallel([lambda n=n: agent(f'Item {{n}}') for n in range({agents})])"
    (folder / "wide.py").write_text(f"async def main():\n    return str(len({fan_out}))\n")
    (folder / "tiny.py").write_text("async def main():\n    return await agent('Hello')\n")
    for _ in range(runs):
        kinflow(folder, ["run", "tiny.py", "--simulate"])


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["HOME"] = root
        small, large = Path(root, "small"), Path(root, "large")
        prepare(small, helpers=4, agents=20, files=20, runs=3)
        prepare(large, helpers=714, agents=20_000, files=100_000, runs=10_000)
        print("| command | small, ms | large, ms |\n|---|--:|--:|")
        for words in COMMANDS:
            times = [min(kinflow(folder, words) for _ in range(5)) * 1e3 for folder in (small, large)]
            print(f"| `{' '.join(word for word in words if word not in UNCAPPED)}` | {times[0]:.1f} | {times[1]:.1f} |")
        times = [min(workflow_tool(folder) for _ in range(5)) * 1e3 for folder in (small, large)]
        print(f"| `mcp`, then `workflow` with flow.py | {times[0]:.1f} | {times[1]:.1f} |")


if __name__ == "__main__":
    main()
