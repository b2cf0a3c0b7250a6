#!/usr/bin/env python3
"""Times every command and MCP tool on a small and on a large input, and prints a Markdown table.

A command is timed as a whole process, and an MCP request from sending it to its reply. Each figure is the best of 5,
or of as many as fit in 2 s. The model is a loopback mock that answers at once. `kinflow worker` needs a Temporal
server, so scripts/bench-temporal times it. This needs git, 2 GB of temporary files and a few minutes.

usage: benches/interfaces.py [KINFLOW]
"""

import itertools
import json
import os
import pty
import shlex
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT / "scripts"))

from tool_calling_model import ToolCallingModel, clean_environment  # noqa: E402

KINFLOW = Path(sys.argv[1]).resolve() if sys.argv[1:] else PROJECT / "target/release/kinflow"


@dataclass
class Size:
    files: int
    runs: int
    names: int
    lines: int
    agents: int
    nodes: int
    turns: int
    trees: int
    tree_files: int

    def __str__(self) -> str:
        return (
            f"a repository of {self.files:,} files with {self.runs:,} stored runs, and {self.names} each of saved "
            f"commands, packages and profiles. flow.py has {self.lines:,} lines, wide.py starts {self.agents:,} agents "
            f"and the package `graph` has {self.nodes} nodes. The chat has {self.turns} earlier turns, and the MCP "
            f"server as many subagents. The {self.trees} kept worktrees each have {self.tree_files} files."
        )


SMALL = Size(files=20, runs=3, names=2, lines=30, agents=20, nodes=3, turns=2, trees=2, tree_files=20)
LARGE = Size(
    files=100_000, runs=10_000, names=500, lines=5_000, agents=20_000, nodes=128, turns=500, trees=100, tree_files=500
)

HELPER = """
async def review_{n}(paths):
    found = await parallel([lambda path=path: agent(f"Check {{path}} for fault {n}.") for path in paths])
    kept = [answer.strip() for answer in found if answer and "none" not in answer.lower()]
    log(f"{n}: {{len(kept)}} of {{len(paths)}}")
    return kept
"""
EDIT = """
async def main():
    calls = [[["write_file", {"path": f"new/{n}.txt", "content": "new"}]] for n in range(int(args))]
    return str(await parallel([agent(json.dumps(call), isolation="worktree") for call in calls]))
"""

Timings = Iterator[tuple[str, float]]


class Model(ToolCallingModel):
    """Answers with `answer`, unless the prompt is a list of tool calls."""

    answer = "Done."

    def next_step(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        if any(message["role"] == "user" and message["content"].startswith("[[") for message in messages):
            return super().next_step(messages)
        return {"delta": {"content": self.answer}, "finish_reason": "stop"}


def best(action: Callable[[], object], before: Callable[[], object] = lambda: None, tries: int = 5) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + 2
    while not times or (len(times) < tries and time.perf_counter() < deadline):
        before()
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


class Workspace:
    """A git repository with a home folder of its own, whose default model is the mock."""

    def __init__(self, root: Path, model: Model, files: int) -> None:
        self.folder = root / "work"
        self.environment = clean_environment(root)
        url = f"http://127.0.0.1:{model.server_port}/v1"
        config = f'model = "mock:m"\nmode = "auto"\nmax-agents = 1000000\n[endpoints.mock]\nbase-url = "{url}"\n'
        self.write(root / ".config/kinflow/config.toml", config)
        for n in range(files):
            self.write(f"src/part{n // 500}/file{n}.txt", f"text {n % 500}\n")
        self.write("edit.py", EDIT)
        for words in ("init -q", "add -A", "commit -qm first"):
            subprocess.run(["git", *words.split()], cwd=self.folder, env=self.environment, check=True)

    def write(self, name: str | Path, text: str) -> None:
        path = self.folder / name
        os.makedirs(path.parent, exist_ok=True)
        path.write_text(text)

    def write_package(self, name: str, nodes: int, ends_with_approval: bool = False) -> None:
        agent = {
            "kind": "agent",
            "runtime": "codex",
            "access": "read_only",
            "prompt": "Look.",
            "output": {"type": "text"},
        }
        listed = [{"id": f"n{n}", **agent} for n in range(nodes)]
        edges = [{"from": f"n{n // 2}", "to": f"n{n + 1}", "input": "notes"} for n in range(nodes - 1)]
        if ends_with_approval:
            listed.append({"id": "accept", "kind": "approval", "question": "Accept?"})
            edges.append({"from": "n0", "to": "accept"})
        definition = {"schemaVersion": 1, "workflow": {"id": name, "name": name}, "nodes": listed, "edges": edges}
        self.write(f".agents/workflows/{name}/WORKFLOW.yaml", json.dumps(definition, indent=1))
        self.write(f".agents/workflows/{name}/WORKFLOW.md", f"---\nname: {name}\ndescription: A package.\n---\n")

    def start(self, line: str, **streams: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen([KINFLOW, *shlex.split(line)], cwd=self.folder, env=self.environment, **streams)

    def run(self, line: str, code: int = 0, typed: str = "") -> bytes:
        process = self.start(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(typed.encode())
        if process.returncode != code:
            sys.exit(f"kinflow {line} exited with {process.returncode}:\n{errors[-2000:].decode(errors='replace')}")
        return output

    def time(self, line: str, after: str = "", code: int = 0, typed: str = "", tries: int = 5) -> tuple[str, float]:
        """`after` is a command that runs, untimed, before each try."""
        return f"`{line}`", best(lambda: self.run(line, code, typed), lambda: after and self.run(after), tries)


def fill(space: Workspace, size: Size) -> None:
    helpers = range(size.lines // 7)
    calls = "".join(f"    kept += await review_{n}(['a', 'b'])\n" for n in helpers)
    main = f"\nasync def main():\n    kept = []\n{calls}    return str(len(kept))\n"
    space.write("flow.py", "".join(HELPER.format(n=n) for n in helpers) + main)
    fan_out = f"await parallel([lambda n=n: agent(f'Item {{n}}') for n in range({size.agents})])"
    space.write("wide.py", f"async def main():\n    return str(len({fan_out}))\n")
    tiny = "async def main():\n    return await agent('Hello')\n"
    space.write("tiny.py", tiny)
    for n in range(size.names):
        space.write(f".kin/commands/command-{n}.md", f"---\nkind: workflow\ndescription: A command.\n---\n{tiny}")
        space.write(f".kin/agents/profile-{n}.md", f"---\nname: profile-{n}\ntools: Read, Grep\n---\nLook.\n")
        space.write_package(f"package-{n}", nodes=3)
    space.write_package("graph", size.nodes)
    space.write_package("gate", nodes=1, ends_with_approval=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(space.run, ["run tiny.py --simulate"] * size.runs))


def workflows(space: Workspace, model: Model, size: Size) -> Timings:
    for line in (
        "--help",
        "check flow.py",
        "check graph",
        "check .",
        "ir flow.py",
        "plan flow.py",
        "plan graph",
        "run tiny.py --simulate",
        "run tiny.py --yes",
        "run critique x --simulate",
        "run command-1 --simulate",
        "run graph --simulate",
        "run flow.py --simulate",
        "run flow.py --simulate --resume last",
        "run wide.py --simulate",
        "plan wide.py --simulate --resume last",
        "save kept --force",
        "list",
        "doctor",
        "completions zsh",
        "completions --man ../man",
    ):
        yield space.time(line)
    numbers = itertools.count()
    yield "`init ID`", best(lambda: space.run(f"init new-{next(numbers)}"))
    space.run("chat", typed="Hello\n" * size.turns)
    yield space.time("chat --continue", typed="Hello\n")
    yield space.time("chat", typed="Hello\n")
    model.answer = f"```python\n{(space.folder / 'flow.py').read_text()}```"
    yield "`ask GOAL --simulate`, where the model writes flow.py", best(lambda: space.run("ask go --simulate"))
    model.answer = "Done."


def stored_runs(space: Workspace) -> Timings:
    wide = "run wide.py --simulate"
    for line in ("runs show last", "runs wait last", "runs resume last", "runs rerun last"):
        name, seconds = space.time(line, after=wide)
        yield f"{name}, of wide.py", seconds
    failing = f"{wide} --fail-rate 0.5"
    yield (
        "`runs retry last`, of wide.py half failed",
        best(lambda: space.run("runs retry last --simulate --fail-rate 0"), lambda: space.run(failing, code=3)),
    )
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for verb in ("approve", "reject", "cancel"):
        with space.start("run gate --model mock:m --yes --approval-timeout 30", **quiet) as gate:
            while gate.poll() is None and b'"waiting"' not in space.run("runs list --limit 1 --json"):
                time.sleep(0.01)
            yield space.time(f"runs {verb} last", tries=1)
    for line in ("runs list", "runs list --all", "runs clean --dry-run"):
        yield space.time(line)
    yield "`runs`, until the panel shows a run", best(lambda: open_panel(space))


def open_panel(space: Workspace) -> None:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    with space.start("runs", stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True) as panel:
        os.close(terminal)
        drawn = b""
        while b"gate" not in drawn:
            drawn += os.read(screen, 1 << 16)
        panel.kill()
    os.close(screen)


def mcp(space: Workspace, size: Size) -> Timings:
    began = time.perf_counter()
    with space.start("mcp --simulate --yes", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        numbers = itertools.count()

        def request(method: str, **params: object) -> str:
            assert server.stdin and server.stdout
            message = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
            server.stdin.write(json.dumps(message).encode() + b"\n")
            server.stdin.flush()
            reply = json.loads(server.stdout.readline())
            if "result" not in reply or reply["result"].get("isError"):
                sys.exit(f"{method} failed: {reply}")
            return str(reply)

        def call(tool: str, **arguments: object) -> str:
            return request("tools/call", name=tool, arguments=arguments)

        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
        yield "`mcp`, from its start to the reply to `initialize`", time.perf_counter() - began
        yield "MCP `tools/list`", best(lambda: request("tools/list"))
        yield "MCP `prompts/list`", best(lambda: request("prompts/list"))
        yield "MCP `prompts/get`", best(lambda: request("prompts/get", name="command-1"))
        flow, wide = ((space.folder / name).read_text() for name in ("flow.py", "wide.py"))
        yield "MCP `workflow` with flow.py", best(lambda: call("workflow", script=flow))
        yield "MCP `workflow` with wide.py", best(lambda: call("workflow", script=wide))
        yield (
            "MCP `workflow`, resuming that run",
            best(lambda: call("workflow", script=wide, resume_from_run_id="last")),
        )
        yield "MCP `workflow_wait`, of that run", best(lambda: call("workflow_wait", run_id="last"))
        for _ in range(size.turns):
            call("task", prompt="Look.", subagent_type="explorer")
        yield "MCP `task`", best(lambda: call("task", prompt="Look.", subagent_type="explorer"))
        yield "MCP `agent_list`", best(lambda: call("agent_list"))
        yield "MCP `agent_output`", best(lambda: call("agent_output", agent_id="agent1"))
        yield "MCP `agent_message`", best(lambda: call("agent_message", agent_id="agent1", message="Again."))
        yield "MCP `agent_kill`", best(lambda: call("agent_kill", agent_id="agent1"), tries=1)


def one_worktree(space: Workspace) -> Timings:
    yield "`run`, of one agent that edits in a worktree", space.time("run edit.py 1 --yes", tries=1)[1]
    for line in ("worktrees diff last", "worktrees merge last"):
        yield space.time(line, tries=1)


def kept_worktrees(space: Workspace, size: Size) -> Timings:
    edit = f"run edit.py {size.trees} --yes"
    space.run(edit)
    for name, seconds in (
        space.time("worktrees list"),
        space.time("worktrees diff"),
        space.time("worktrees remove --all --force", tries=1),
        space.time("worktrees merge --all", after=edit, tries=1),
    ):
        yield f"{name}, of the kept worktrees", seconds


def measure(size: Size) -> dict[str, float]:
    model = Model()
    with tempfile.TemporaryDirectory() as root:
        space = Workspace(Path(root, "main"), model, size.files)
        fill(space, size)
        timings = dict([*workflows(space, model, size), *mcp(space, size), *stored_runs(space)])
        timings.update([space.time("runs clean", tries=1), *one_worktree(space)])
        trees = Workspace(Path(root, "trees"), model, size.tree_files)
        timings.update(kept_worktrees(trees, size))
    return timings


def main() -> None:
    print(f"- Small: {SMALL}\n- Large: {LARGE}")
    small, large = measure(SMALL), measure(LARGE)
    print("\n| interface | small, ms | large, ms |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {small[name] * 1e3:,.1f} | {large[name] * 1e3:,.1f} |")


if __name__ == "__main__":
    main()
