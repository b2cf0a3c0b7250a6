#!/usr/bin/env python3
"""Stores what a kinflow binary writes, for the tests that later versions can still read it.

    tests/stored/record.py BINARY tests/stored/version-1

It runs the binary on a loopback model, in a scratch folder and with a clean environment. In the
stored files, that folder is `@ROOT@` and the model's address is `@MODEL@`. A name that begins with a
dot begins with `dot-`, and a folder that is named after the workspace's path is `@DIGEST@`.
"""

import http.server
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

Json = dict[str, Any]

GIT_CALLS: list[Json] = [
    {"command": "status"},
    {"command": "log"},
    {"command": "log", "revision": "main..topic", "path": "src"},
    {"command": "log", "limit": 1},
    {"command": "diff"},
    {"command": "diff", "stat": True},
    {"command": "diff", "staged": True},
    {"command": "diff", "revision": "main...HEAD"},
    {"command": "diff", "revision": "main", "stat": True},
    {"command": "diff", "revision": "absent"},
    {"command": "show"},
    {"command": "show", "revision": "main", "stat": True},
    {"command": "show", "revision": "main:src/add.py"},
    {"command": "blame", "path": "src/add.py"},
]
READS: list[tuple[str, Json]] = [
    ("read_file", {"path": "NOTES.md"}),
    ("read_file", {"path": "absent.txt"}),
    ("ls", {}),
    ("glob", {"pattern": "**/*.py"}),
    ("grep", {"pattern": "return"}),
    ("grep", {"pattern": "nowhere"}),
    ("search_workspace", {"query": "sums"}),
    ("skill", {"name": "style"}),
    ("task", {"prompt": "say A child's answer.", "subagent_type": "explorer"}),
    *(("git", arguments) for arguments in GIT_CALLS),
]
BUNDLED = ["general", "researcher", "coder", "explorer", "planner", "critic", "critic-code", "security-auditor"]


def call(tool: str, arguments: Json) -> str:
    return f"call {tool} {json.dumps(arguments)}"


SCRIPTS = {
    "survey": f"""async def main():
    phase("Profiles")
    said = await parallel([agent("say I am " + name, agentType=name) for name in {BUNDLED + ["scribe"]!r}])
    said.append(await agent({call("grep", {"pattern": "add"})!r}, agentType="auditor", label="audit"))
    phase("Reads")
    said += await parallel([agent(prompt) for prompt in {[call(*read) for read in READS]!r}])
    schema = {{"type": "object", "properties": {{"count": {{"type": "number"}}}}, "required": ["count"]}}
    said.append(str(await agent('say {{"count": 1.0}}', schema=schema)))
    path = publish("notes.md", "Published: " + args)
    await agent('call read_file {{"path": "' + path + '"}}')
    log("surveyed")
    return "\\n".join(said)
""",
    "command": f"""async def main():
    return await agent({call("shell", {"command": "cat NOTES.md"})!r})
""",
    "stopped": """async def main():
    first = await agent("say First.")
    return first + await agent("fail once")
""",
    "edit": f"""async def main():
    prompt = {call("write_file", {"path": "src/sub.py", "content": "pass"})!r}
    await agent(prompt, isolation="worktree", label="subtract")
    return "edited"
""",
}


class Model(http.server.BaseHTTPRequestHandler):
    """Obeys the prompt's first line: `say TEXT`, `call TOOL JSON`, `fail` or `fail once`."""

    has_failed_once = False

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt, result = read_conversation(messages["messages"])
        if prompt == "fail" or (prompt == "fail once" and not Model.has_failed_once):
            Model.has_failed_once |= prompt == "fail once"
            self.reply(400, {"error": {"message": "refused"}})
            return
        text, tool, arguments = result or prompt.removeprefix("say "), None, None
        if prompt.startswith("call ") and result is None:
            text, (_, tool, arguments) = "Let me look.", prompt.split(" ", 2)
        elif messages.get("tool_choice") not in (None, "auto", {"type": "auto"}):
            text, tool, arguments = "", "structured_output", text
        if self.path.endswith("/messages"):
            content: list[Json] = [{"type": "text", "text": text}] if text else []
            if tool:
                content.append({"type": "tool_use", "id": "t1", "name": tool, "input": json.loads(arguments or "")})
            reply = {"type": "message", "content": content, "stop_reason": "tool_use" if tool else "end_turn"}
            self.reply(200, {**reply, "usage": {"input_tokens": 100, "output_tokens": 10}})
            return
        message: Json = {"role": "assistant", "content": text}
        if tool:
            message["tool_calls"] = [{"id": "t1", "function": {"name": tool, "arguments": arguments}}]
        choice = {"message": message, "finish_reason": "tool_calls" if tool else "stop"}
        self.reply(200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})

    def reply(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        pass


def read_conversation(messages: list[Json]) -> tuple[str, str | None]:
    """The latest order, and the tool's result that has come since."""
    prompt, result = "", None
    for message in messages:
        content = message.get("content") or ""
        for part in [{"type": message["role"], "text": content}] if isinstance(content, str) else content:
            text = part.get("text") or part.get("content") or ""
            text = text if isinstance(text, str) else "".join(piece["text"] for piece in text)
            if part["type"] in ("tool", "tool_result"):
                result = text
            elif message["role"] == "user" and text.startswith(("say ", "call ", "fail")):
                prompt, result = text.splitlines()[0], None
    return prompt, result


def make_runs(binary: str, root: Path, address: str) -> Json:
    """Returns what each run, and then `runs list`, printed with `--json`."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
    environment |= {"OPENAI_API_KEY": "dummy-key-for-tests", "ANTHROPIC_API_KEY": "dummy-key-for-tests"}
    openai = ["--model", "openai:mock", "--base-url", f"{address}/v1"]
    anthropic = ["--model", "anthropic:mock", "--base-url", address]

    def execute(*words: str, text: str = "") -> str:
        done = subprocess.run(
            words, cwd=root / "work", env=environment, input=text, capture_output=True, text=True, timeout=120
        )
        if done.returncode == 2:
            sys.exit(f"{words} was rejected: {done.stdout}{done.stderr}")
        return done.stdout

    def run(name: str, *words: str) -> Any:
        if name in SCRIPTS:
            (root / f"{name}.py").write_text(SCRIPTS[name])
        return json.loads(
            execute(binary, "run", f"../{name}.py" if name in SCRIPTS else name, "--yes", "--json", *words)
        )

    execute("sh", str(Path(__file__).resolve().with_name("workspace.sh")))
    runs = {
        "openai": run("survey", "sums", *openai),
        "anthropic": run("survey", "sums", *anthropic, "--max-parallel", "3", "--idle-timeout", "90"),
        "command": run("command", *openai, "--mode", "read-only"),
        "package": run("triage", "--param", "focus=sums", *openai),
        "stopped": run("stopped", *openai),
    }
    runs["resumed"] = json.loads(execute(binary, "runs", "resume", "last", "--json"))
    execute(binary, "save", "twice", "--description", "Asks twice")
    workflow = call("workflow", {"script": 'async def main():\n    return await agent("say From a chat.")\n'})
    task = call("task", {"prompt": "say From a subagent.", "subagent_type": "explorer"})
    execute(binary, "chat", *anthropic, "--yes", text=f"say Hello.\n{workflow}\n{task}\n")
    runs["worktree"] = run("edit", *openai, "--mode", "auto")
    runs["list"] = json.loads(execute(binary, "runs", "list", "--json"))
    return runs


def store(root: Path, address: str, runs: Json, target: Path) -> None:
    (root / "runs.json").write_text(json.dumps(runs, indent=1, ensure_ascii=False) + "\n")
    patterns = [
        "*.*",
        "work/.kin/**/*",
        "home/.local/**/*",
        "work/.git/worktrees/*/*",
        "work/.git/refs/heads/kin-wf/*/*",
    ]
    for path in (path for pattern in patterns for path in root.glob(pattern)):
        name = path.relative_to(root).as_posix()
        is_checked_out = "/checkout/" in name and path.name not in (".git", "sub.py")
        if not path.is_file() or path.name == "index" or is_checked_out:
            continue
        name = re.sub(r"(worktrees/work-|chats/)[0-9a-f]+/", r"\1@DIGEST@/", name).replace("/.", "/dot-")
        text = path.read_text().replace(str(root), "@ROOT@").replace(address, "@MODEL@")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(re.sub(r"worktrees/work-[0-9a-f]+/", "worktrees/work-@DIGEST@/", text))


def main() -> None:
    binary, target = (Path(word).resolve() for word in sys.argv[1:])
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        for folder in ("work", "home"):
            (root / folder).mkdir()
        store(root, address, make_runs(str(binary), root, address), target)


if __name__ == "__main__":
    main()
