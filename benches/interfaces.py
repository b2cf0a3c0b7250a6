#!/usr/bin/env python3
"""Times every command, MCP tool and Viewer request on inputs of three sizes, and prints a Markdown table.

A command is timed as a whole process, and a request from sending it to its reply. Each figure is the best of 5, or of
as many as fit in 2 s. The large input is ten times the medium one, so a growth well over 10 is a fault. The model is
a loopback mock that answers at once. `kinflow worker` needs a Temporal server, so scripts/bench-temporal times it.
This needs git, 2 GB of temporary files and about ten minutes.
"""

import argparse
import dataclasses
import http.cookiejar
import itertools
import json
import os
import pty
import subprocess
import sys
import tempfile
import termios
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timed_workspace import Clock, Workspace, best, cpu_time_of_children

PROJECT = Path(__file__).resolve().parent.parent


@dataclasses.dataclass
class Size:
    files: int
    runs: int
    names: int
    lines: int
    agents: int
    nodes: int
    calls: int
    steps: int
    trees: int


MEANINGS = {
    "files": "files in the repository of the last group",
    "runs": "stored runs",
    "names": "saved commands, and as many packages and profiles",
    "lines": "lines in flow.py",
    "agents": "simulated agents in wide.py, and what is called many",
    "nodes": "nodes in the package `graph`",
    "calls": "agents on the mock model in paid.py, and files that one step changes",
    "steps": "commands, turns, tool calls, resumes or subagents in a row",
    "trees": "kept worktrees, of 500 files each",
}
SIZES = {
    "small": Size(files=20, runs=3, names=2, lines=30, agents=20, nodes=3, calls=6, steps=2, trees=2),
    "medium": Size(files=10_000, runs=1000, names=50, lines=500, agents=2000, nodes=12, calls=300, steps=40, trees=10),
}
SIZES["large"] = Size(*(10 * number for number in dataclasses.astuple(SIZES["medium"])))

HELPER = """
async def review_{n}(paths):
    found = await parallel([lambda path=path: agent(f"Check {{path}} for fault {n}.") for path in paths])
    kept = [answer.strip() for answer in found if answer and "none" not in answer.lower()]
    log(f"{n}: {{len(kept)}} of {{len(paths)}}")
    return kept
"""
# One agent for each list of tool calls in the file.
CALLS = "await parallel([agent(json.dumps(calls), {}) for calls in json.loads(args)])"

Timings = Iterator[tuple[str, float]]


def write_scripts(space: Workspace, size: Size) -> None:
    helpers = range(size.lines // 7)
    calls = "".join(f"    kept += await review_{n}(['a', 'b'])\n" for n in helpers)
    main = f"\nasync def main():\n    kept = []\n{calls}    return str(len(kept))\n"
    space.write("flow.py", "".join(HELPER.format(n=n) for n in helpers) + main)
    for name, count in (("wide.py", size.agents), ("paid.py", size.calls)):
        space.write_script(name, f"await parallel([agent(f'Item {{n}}') for n in range({count})])")
    space.write_script("tiny.py", "await agent('Hello')")
    space.write_package("graph", size.nodes)


def write_names(space: Workspace, size: Size) -> None:
    tiny = (space.folder / "tiny.py").read_text()
    for n in range(size.names):
        space.write(f".kin/commands/command-{n}.md", f"---\nkind: workflow\ndescription: A command.\n---\n{tiny}")
        space.write(f".kin/agents/profile-{n}.md", f"---\nname: profile-{n}\ntools: Read, Grep\n---\nLook.\n")
        space.write_package(f"package-{n}", nodes=3)


def store_runs(space: Workspace, size: Size) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(space.run, ["run tiny.py --simulate"] * size.runs))


def tool_calls(space: Workspace, name: str, options: str, *agents: list[tuple[str, dict[str, str]]]) -> str:
    """The command for a script with one agent for each list of tool calls."""
    space.write_script(f"../{name}.py", CALLS.format(options))
    space.write(f"../{name}.json", json.dumps(agents))
    return f"run ../{name}.py --args-file ../{name}.json --yes"


def commands(space: Workspace, size: Size) -> Timings:
    write_names(space, size)
    store_runs(space, size)
    for line in (
        "--help",
        "check flow.py",
        "check graph",
        "check .",
        "check --stubs",
        "ir flow.py",
        "plan flow.py",
        "plan wide.py",
        "plan graph",
        "run tiny.py --simulate",
        "run tiny.py --yes",
        "run critique x --simulate",
        "run command-1 --simulate",
        "run graph --simulate",
        "run flow.py --simulate",
        "run flow.py --simulate --resume last",
        "run wide.py --simulate --events ../events.jsonl",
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
    yield "`init ID`", best(lambda: space.run(f"init new-{next(numbers)}"), clock=space.clock)
    space.write_script("profiles.py", *(f"await agent('Look.', agentType='profile-{n}')" for n in range(size.names)))
    yield space.time("run profiles.py --yes", "an agent of each profile")
    space.write_script("caller.py", *(f"await workflow('command-{n}')" for n in range(size.names // 2)))
    yield space.time("run caller.py --simulate", "a `workflow()` of half the commands")
    space.run("chat", typed="Hello\n" * size.steps)
    yield space.time("chat --continue", "after its turns", typed="Hello\n")
    yield space.time("chat", typed="Hello\n")
    space.model.answer = f"```python\n{(space.folder / 'flow.py').read_text()}```"
    yield space.time("ask go --simulate", "where the model writes flow.py")


def steps(space: Workspace, size: Size) -> Timings:
    space.commit_files(500)
    space.write(".kin/commands/child.md", "---\nkind: workflow\n---\nasync def main():\n    return await agent(args)\n")
    for name, count, step, flag, note in (
        ("reading", size.steps, "await shell('true')", "--yes", "commands that change nothing"),
        ("writing", size.steps, "await shell(['touch', f'new{n}'])", "--yes", "commands that each add a file"),
        ("tree", size.steps // 2, "await shell(['touch', f'in{n}'], worktree='t')", "--yes", "half as many in a tree"),
        ("thread", size.steps, "await agent(f'Turn {n}', thread='t')", "--yes", "turns of one thread"),
        ("questions", size.agents, "await ask(f'Is {n} right?')", "--simulate", "many questions"),
        ("children", size.agents, "await workflow('child', str(n))", "--simulate", "many calls of `workflow()`"),
        ("artifacts", size.calls, "publish(f'{n}.md', 'text')", "--simulate", "an artifact for each call"),
    ):
        space.write_script(f"../{name}.py", f"for n in range({count}): {step}")
        yield space.time(f"run ../{name}.py {flag}", note, tries=1 if "touch" in step else 5)
        yield space.time("runs resume last --yes", f"of {name}.py")
    yield space.time("run paid.py --yes")
    yield space.time("runs resume last --yes", "of paid.py")
    space.run("run paid.py --yes")
    yield space.time("run paid.py --yes --max-cost 1000")

    reads = [("read_file", {"path": space.file_name(n)}) for n in range(size.steps)]
    agents = [reads[start : start + 10] for start in range(0, len(reads), 10)]
    writes = [[("write_file", {"path": f"written/{n}", "content": "new"})] for n in range(size.steps)]
    for name, note, line in (
        ("read", "calls of `read_file`, ten to an agent", tool_calls(space, "read", "{}", *agents)),
        ("write", "agents that each write a file", tool_calls(space, "write", "{}", *writes)),
    ):
        yield f"`run`, of {note}", space.time(line, tries=1)[1]
        yield space.time("runs resume last --yes", f"of the agents that {name}")

    space.write_script("../many.py", f"await shell('mkdir many && cd many && seq {size.calls} | xargs touch')")
    yield space.time("run ../many.py --yes", "a command that adds files", tries=1)
    yield space.time("runs resume last --yes", "of many.py")

    space.run("run tiny.py --yes")
    for _ in range(size.steps):
        space.run("runs resume last --yes")
    yield space.time("runs resume last --yes", "after as many resumes")
    yield space.time("runs show last", "after as many resumes")


def mcp_servers(space: Workspace, size: Size) -> Timings:
    server = {"command": sys.executable, "args": [str(PROJECT / "tests/harness/servers/tracker.py"), os.devnull]}
    space.write(".mcp.json", json.dumps({"mcpServers": {"tracker": server}}))
    yield space.time("trust --yes")
    yield space.time("doctor", "with an MCP server in Python")
    searches = [[("mcp__tracker__search", {"query": str(n)})] for n in range(size.steps)]
    line = tool_calls(space, "search", "tools=['mcp__tracker']", *searches)
    yield "`run`, of agents that each call that server", space.time(line)[1]
    yield space.time("runs resume last --yes", "of those")


def mcp_tools(space: Workspace, size: Size) -> Timings:
    write_names(space, size)
    began = time.perf_counter()
    with space.running("mcp --simulate --yes", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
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
        for _ in range(size.steps):
            call("task", prompt="Look.", subagent_type="explorer")
        yield "MCP `task`", best(lambda: call("task", prompt="Look.", subagent_type="explorer"))
        yield "MCP `agent_list`", best(lambda: call("agent_list"))
        yield "MCP `agent_output`", best(lambda: call("agent_output", agent_id="agent1"))
        yield "MCP `agent_message`", best(lambda: call("agent_message", agent_id="agent1", message="Again."))
        yield "MCP `agent_kill`", best(lambda: call("agent_kill", agent_id="agent1"), tries=1)


def stored_runs(space: Workspace, size: Size) -> Timings:
    store_runs(space, size)
    wide = "run wide.py --simulate"
    for line in ("runs show last", "runs show last --all", "runs wait last", "runs resume last", "runs rerun last"):
        yield space.time(line, "of wide.py", after=wide)
    yield space.time("runs export last ../run.html", "of wide.py")
    retry, fail = "runs retry last --simulate --fail-rate 0", f"{wide} --fail-rate 0.5"
    yield (
        "`runs retry last`, of wide.py half failed",
        best(lambda: space.run(retry), lambda: space.run(fail, code=3), clock=space.clock),
    )
    space.run("run paid.py --yes")
    for line in ("runs show last", "runs show last --json", "runs export last ../run.html"):
        yield space.time(line, "of paid.py")
    for line in ("runs list", "runs list --all", "runs clean --dry-run"):
        yield space.time(line)
    yield "`runs`, until the panel shows a run", best(lambda: open_panel(space))
    yield from viewer(space)
    yield space.time("runs clean", tries=1)


def open_panel(space: Workspace) -> None:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    with space.start("runs", stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True) as panel:
        os.close(terminal)
        drawn = b""
        while b"paid" not in drawn:
            drawn += os.read(screen, 1 << 16)
        panel.kill()
    os.close(screen)


def viewer(space: Workspace) -> Timings:
    paid, wide = (
        json.loads(space.run(f"run {flags} --json"))["run_id"] for flags in ("paid.py --yes", "wide.py --simulate")
    )
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    )
    began = time.perf_counter()
    with space.running("ui --no-open --json", stdout=subprocess.PIPE) as server:
        assert server.stdout
        page = browser.open(json.loads(server.stdout.readline())["url"]).url
        yield "`ui`, from its start to the page", time.perf_counter() - began

        def fetch(path: str, tries: int) -> float:
            return best(lambda: browser.open(f"{page}api/{path}").read(), tries=tries)

        yield "Viewer, the list of runs", fetch("runs?most=50", 1)
        yield "Viewer, that list again", fetch("runs?most=50", 5)
        yield "Viewer, the run of wide.py", fetch(f"runs/{wide}", 1)
        yield "Viewer, its plan", fetch(f"runs/{wide}/plan", 5)
        yield "Viewer, the run of paid.py", fetch(f"runs/{paid}", 1)
        yield "Viewer, a transcript of it", fetch(f"runs/{paid}/steps/1/transcript/0", 5)


def live_runs(space: Workspace, size: Size) -> Timings:
    space.write_script("held.py", f"await parallel([agent('Wait.', label=f'a{{n}}') for n in range({size.agents})])")
    with space.live_run("run held.py --yes", until="agent_started"):
        yield space.time("runs show last", "of a live run with many agents queued")
        yield space.time("runs pause last", "of that run", after="runs continue last")
        yield space.time("runs continue last", "of that run", after="runs pause last")
        for line in ("runs restart last --agent a0", "runs stop last --agent a1", "runs cancel last"):
            yield space.time(line, "of that run", tries=1)
    space.write_package("gate", nodes=1, ends_with_approval=True)
    space.write_script("question.py", "await ask('Which?')")
    for run, line in (
        ("gate --model mock:m", "runs approve last"),
        ("gate --model mock:m", "runs reject last"),
        ("question.py", "runs answer last this"),
    ):
        with space.live_run(f"run {run} --yes --approval-timeout 60", until="approval_requested"):
            yield space.time(line, tries=1)


def edit_in_trees(space: Workspace, count: int, folder: str) -> str:
    edits = [[("write_file", {"path": f"{folder}/{n}.txt", "content": "new"})] for n in range(count)]
    return tool_calls(space, "edit", "isolation='worktree'", *edits)


def kept_worktrees(space: Workspace, size: Size) -> Timings:
    space.commit_files(500)
    yield "`run`, of the agents that leave those trees", space.time(edit_in_trees(space, size.trees, "a"), tries=1)[1]
    yield space.time("runs resume last --yes", "of that run")
    yield space.time("worktrees list")
    yield space.time("worktrees diff")
    yield space.time("worktrees remove --all --force", tries=1)
    yield space.time("worktrees merge --all", after=edit_in_trees(space, size.trees, "b"), tries=1)
    yield space.time("worktrees merge --all --squash", after=edit_in_trees(space, size.trees, "c"), tries=1)
    yield space.time("runs resume last --yes", "after that merge")
    space.write_script("../many.py", f"await shell('seq {size.calls} | split -l 1 -a 4 - new-', worktree='t')")
    yield space.time("run ../many.py --yes", "a command that adds files in a tree", tries=1)
    yield space.time("worktrees diff last", "of that tree")
    yield space.time("worktrees merge last", "of that tree", tries=1)


def large_repository(space: Workspace, size: Size) -> Timings:
    space.commit_files(size.files)
    yield space.time("run tiny.py --yes", "among the files")
    space.write_script("../command.py", "await shell('true')")
    yield space.time("run ../command.py --yes", "one command among the files")
    yield space.time("runs resume last --yes", "of command.py")
    yield "`run`, of one agent that edits in a worktree", space.time(edit_in_trees(space, 1, "a"), tries=1)[1]
    yield space.time("runs resume last --yes", "of that agent")
    for line in ("worktrees list", "worktrees diff last", "worktrees merge last"):
        yield space.time(line, "of its tree", tries=1)


Group = Callable[[Workspace, Size], Timings]
GROUPS: list[Group] = [
    commands,
    steps,
    mcp_servers,
    mcp_tools,
    stored_runs,
    live_runs,
    kept_worktrees,
    large_repository,
]


def measure(group: Group, size: Size, kinflow: Path, clock: Clock) -> list[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as home:
        space = Workspace(kinflow, clock, Path(home))
        write_scripts(space, size)
        timings = list(group(space, size))
    for call in space.model.answered:
        assert not call.result.startswith("error"), call
    return timings


def main() -> None:
    groups = {group.__name__: group for group in GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinflow", nargs="?", type=Path, default=PROJECT / "target/release/kinflow")
    parser.add_argument(
        "--only", nargs="+", choices=groups, default=list(groups), metavar="GROUP", help=", ".join(groups)
    )
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cpu", action="store_true", help="give commands' CPU time, which a busy machine changes less")
    options = parser.parse_args()
    sizes, clock = [SIZES[name] for name in options.sizes], cpu_time_of_children if options.cpu else time.perf_counter

    print("| input |", *(f"{name} |" for name in options.sizes))
    print("|---|" + "--:|" * len(sizes))
    for field, meaning in MEANINGS.items():
        print(f"| {meaning} |", *(f"{getattr(size, field):,} |" for size in sizes))
    print(
        "\n| interface |", *(f"{name}, ms |" for name in options.sizes), "growth |\n|---|" + "--:|" * (len(sizes) + 1)
    )
    for name in options.only:
        print(f"| **{name.replace('_', ' ')}** |", flush=True)
        columns = [measure(groups[name], size, options.kinflow.resolve(), clock) for size in sizes]
        for row in zip(*columns, strict=True):
            times = [seconds for _, seconds in row]
            growth = f"{times[-1] / times[-2]:.1f}" if times[1:] else ""
            print(f"| {row[0][0]} |", *(f"{seconds * 1e3:,.1f} |" for seconds in times), f"{growth} |", flush=True)


if __name__ == "__main__":
    main()
