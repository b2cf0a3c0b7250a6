"""A scratch repository in which kinflow's commands are timed, and the mock model that they talk to."""

import contextlib
import json
import os
import resource
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))

from tool_calling_model import ToolCallingModel, clean_environment

Action = Callable[[], object]
Clock = Callable[[], float]

CONFIG = """
model = "mock:m"
mode = "auto"
max-agents = 1000000
[endpoints.mock]
base-url = "http://127.0.0.1:{port}/v1"
[prices.m]
input = 1
output = 5
"""


class Model(ToolCallingModel):
    """Answers with `answer`, unless the prompt is a list of tool calls. It never answers the prompt `Wait.`."""

    answer = "Done."

    def next_step(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        if prompt.startswith("[["):
            return super().next_step(messages)
        if prompt == "Wait.":
            threading.Event().wait()
        return {"delta": {"content": self.answer}, "finish_reason": "stop"}


def cpu_time_of_children() -> float:
    """Of those that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def best(action: Action, before: Action = lambda: None, tries: int = 5, clock: Clock = time.perf_counter) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + 2
    while not times or (len(times) < tries and time.perf_counter() < deadline):
        before()
        began = clock()
        action()
        times.append(clock() - began)
    return min(times)


class Workspace:
    """A git repository with a home folder of its own, whose default model is the mock."""

    def __init__(self, kinflow: Path, clock: Clock, home: Path) -> None:
        self.kinflow, self.clock, self.model = kinflow, clock, Model()
        self.folder, self.environment = home / "work", clean_environment(home)
        self.config = home / ".config/kinflow/config.toml"
        self.write(self.config, CONFIG.format(port=self.model.server_port))

    def commit_files(self, count: int) -> None:
        for n in range(count):
            self.write(self.file_name(n), f"text {n % 500}\n")
        for words in ("init -q", "add -A", "-c gc.auto=0 commit -qm first"):
            subprocess.run(["git", *words.split()], cwd=self.folder, env=self.environment, check=True)

    @staticmethod
    def file_name(number: int) -> str:
        return f"src/part{number // 500}/file{number}.txt"

    def write_script(self, name: str, *lines: str) -> None:
        self.write(name, "async def main():\n" + "".join(f"    {line}\n" for line in [*lines, "return 'done'"]))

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
        return subprocess.Popen([self.kinflow, *shlex.split(line)], cwd=self.folder, env=self.environment, **streams)

    @contextlib.contextmanager
    def running(self, line: str, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
        """A command that is stopped at the end of the block."""
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with self.start(line, **quiet | streams) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextlib.contextmanager
    def live_run(self, line: str, until: str) -> Iterator[None]:
        """The block begins once the run has an event of the type `until`."""
        events = self.folder.with_name("events.jsonl")
        events.write_text("")
        with self.running(f"{line} --events {events}") as process:
            while f'"{until}"' not in events.read_text():
                if process.poll() is not None:
                    sys.exit(f"kinflow {line} exited with {process.returncode}")
                time.sleep(0.01)
            yield

    def run(self, line: str, code: int = 0, typed: str = "") -> bytes:
        process = self.start(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(typed.encode())
        if process.returncode != code:
            said = (output + errors)[-2000:].decode(errors="replace")
            sys.exit(f"kinflow {line} exited with {process.returncode}:\n{said}")
        return output

    def time(
        self, line: str, note: str = "", *, after: str = "", code: int = 0, typed: str = "", tries: int = 5
    ) -> tuple[str, float]:
        """A row's name and its seconds. `after` is a command that runs, untimed, before each try."""
        seconds = best(lambda: self.run(line, code, typed), lambda: after and self.run(after), tries, self.clock)
        return f"`{line}`{note and f', {note}'}", seconds
