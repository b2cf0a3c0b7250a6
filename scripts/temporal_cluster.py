"""Temporal's dev server, workers and a model, all on loopback and in one scratch folder."""

import contextlib
import dataclasses
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tool_calling_model import clean_environment

PROJECT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kinflow"
# Nothing is expected to take this long. It only keeps a fault from hanging the test.
PATIENCE = 180.0
# A request costs two cents.
PRICES = "[prices.test]\ninput = 1000\noutput = 2000\n"
SERVER_SETTINGS = ["frontend.enableServerVersionCheck=false", "activity.enableStandalone=true"]


def find_opencode() -> Path:
    """The folder of the real agent CLI, which is installed with npm unless it is on PATH."""
    if found := shutil.which("opencode"):
        return Path(found).parent
    return Path(subprocess.check_output([PROJECT / "scripts/install-clis"], text=True).strip())


def find_temporal() -> str:
    cache = CACHE / "temporal"
    if found := shutil.which("temporal") or shutil.which("temporal", path=cache / "bin"):
        return found
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not installer:
        sys.exit(
            "Put the Temporal CLI, with server 1.31 or later, on PATH: `brew install temporal`, or see "
            "https://docs.temporal.io/cli. With micromamba or conda on PATH, this script installs it."
        )
    print(f"==> Installing the Temporal CLI in {cache}", file=sys.stderr)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(cache), "--channel", "conda-forge"]
    subprocess.run([*command, "temporalio-cli=1.7.0"], check=True, stdout=sys.stderr)
    return str(cache / "bin/temporal")


def find_kinflow(*cargo_flags: str) -> str:
    """$KINFLOW, or else a fresh build."""
    if given := os.environ.get("KINFLOW"):
        return str(Path(given).resolve())
    command = ["cargo", "build", "--locked", "--features", "temporal", "--message-format=json-render-diagnostics"]
    built = subprocess.run([*command, *cargo_flags], cwd=PROJECT, check=True, stdout=subprocess.PIPE, text=True)
    return str(
        next(path for line in reversed(built.stdout.splitlines()) if (path := json.loads(line).get("executable")))
    )


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)


@dataclasses.dataclass
class Asking:
    """A request for an agent's last turn, which stands for what the agent costs."""

    name: str
    worker: str
    began: float
    ended: float | None = None
    was_dropped: bool = False


class Model(ThreadingHTTPServer):
    """A prompt is JSON: `name`, and maybe `calls` ([tool, arguments], one a turn), `seconds`, `pad` and `status`.

    The answer is the name and the tools' results. It waits while `is_held` says so.
    """

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.askings: list[Asking] = []
        self.requests: list[dict[str, Any]] = []
        self.is_held: Callable[[Asking], bool] = lambda _: False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def waiting(self) -> list[Asking]:
        return [asking for asking in self.askings if asking.ended is None]


class Handler(BaseHTTPRequestHandler):
    server: Model
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A worker that is killed leaves half a request, or does not take the answer.
        with contextlib.suppress(OSError, json.JSONDecodeError):
            super().handle()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        messages = body["messages"]
        prompts = [place for place, message in enumerate(messages) if is_prompt(message)]
        task, _ = json.JSONDecoder().raw_decode(text_of(messages[prompts[-1]]))
        results = [text_of(message) for message in messages[prompts[-1] :] if message["role"] == "tool"]
        self.server.requests.append(body)
        if len(results) < len(task.get("calls", [])):
            tool, arguments = task["calls"][len(results)]
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call{len(results)}", "type": "function", "function": function}
            return self.stream({"tool_calls": [call]}, "tool_calls")

        asking = Asking(task["name"], self.path.split("/")[1], time.monotonic())
        self.server.askings.append(asking)
        time.sleep(task.get("seconds", 0))
        while self.server.is_held(asking) and not asking.was_dropped:
            # Nothing more is sent before the answer, so a socket that can be read was closed.
            asking.was_dropped = bool(select.select([self.connection], [], [], 0.05)[0])
        asking.ended = time.monotonic()
        if "status" in task:
            return self.respond(task["status"], "application/json", '{"error": {"message": "refused on purpose"}}')
        self.stream({"content": "\n".join([task["name"], *results]) + "x" * task.get("pad", 0)}, "stop")

    def stream(self, delta: dict[str, Any], finish_reason: str) -> None:
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": finish_reason}], "usage": usage})
        self.respond(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def respond(self, status: int, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def is_prompt(message: dict[str, Any]) -> bool:
    return bool(message["role"] == "user") and text_of(message).startswith("{")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Cluster:
    """`origin` is the remote that `project`, the coordinator's checkout, and each worker's clone share."""

    def __init__(self, kinflow: str, scratch: Path) -> None:
        self.kinflow, self.scratch, self.project = kinflow, scratch, scratch / "project"
        self.model, self.queue = Model(), "test"
        self.processes: list[subprocess.Popen[str]] = []
        self.workers: dict[str, subprocess.Popen[str]] = {}

    def start(self, temporal: str) -> None:
        self.temporal, self.port = temporal, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start_server()
        self.git("init", "-q", "--bare", "-b", "main", "origin", folder=self.scratch)
        self.git("init", "-q", "-b", "main", "project", folder=self.scratch)
        self.git("remote", "add", "origin", str(self.scratch / "origin"))
        self.push({"README": "first\n", ".gitignore": "*.log\n"})

    def start_server(self) -> None:
        command = [self.temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        command += [word for setting in SERVER_SETTINGS for word in ("--dynamic-config-value", setting)]
        self.server = self.spawn("server", command, self.scratch, TEMPORAL_VERSION_CHECK_DISABLED="1")

        def is_ready() -> bool:
            assert self.server.poll() is None, f"the server ended:\n{self.log('server')}"
            return self.ask_server("task-queue", "describe", "--task-queue", "any").returncode == 0

        wait_for("the server", is_ready)

    def ask_server(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [self.temporal, *words, "--address", self.address, "--output", "json"]
        return subprocess.run(command, env=self.environment("server"), capture_output=True, text=True)

    def environment(self, name: str) -> dict[str, str]:
        """Each process has a home of its own, as on a machine of its own."""
        home = self.scratch / "homes" / name
        home.mkdir(parents=True, exist_ok=True)
        return clean_environment(home)

    def spawn(self, name: str, command: list[str], folder: Path, **variables: str) -> subprocess.Popen[str]:
        environment = self.environment(name) | variables
        with open(self.scratch / f"{name}.out", "w") as out, open(self.scratch / f"{name}.log", "w") as log:
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=log, text=True
            )
        self.processes.append(process)
        return process

    def log(self, name: str) -> str:
        return (self.scratch / f"{name}.log").read_text()

    def git(self, *words: str, folder: Path | None = None) -> str:
        command, environment = ["git", *words], self.environment("coordinator")
        return subprocess.check_output(command, cwd=folder or self.project, env=environment, text=True)

    def write(self, files: dict[str, str]) -> None:
        for path, content in files.items():
            (self.project / path).parent.mkdir(parents=True, exist_ok=True)
            (self.project / path).write_text(content)

    def commit(self, files: dict[str, str]) -> None:
        self.write(files)
        self.git("add", *files)
        self.git("commit", "-qm", " ".join(files))

    def push(self, files: dict[str, str]) -> None:
        self.commit(files)
        self.git("push", "-q", "origin", "main")

    def start_worker(self, name: str, *flags: str, **variables: str) -> None:
        if not (self.scratch / name).exists():
            self.git("clone", "-q", "--no-local", "origin", name, folder=self.scratch)
        config = self.scratch / "homes" / name / ".config/kinflow/config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(PRICES)
        url = f"http://127.0.0.1:{self.model.server_port}/{name}/v1"
        command = [self.kinflow, "worker", "--temporal", self.address, "--queue", self.queue]
        command += ["--model", "openai:test", "--base-url", url, *flags]
        worker = self.workers[name] = self.spawn(name, command, self.scratch / name, **variables)
        wait_for(f"the worker {name}", lambda: "serving" in self.log(name) or worker.poll() is not None)
        assert worker.poll() is None, self.log(name)

    def launch(self, *words: str, folder: Path | None = None, **variables: str) -> subprocess.Popen[str]:
        """The coordinator has no key and no endpoint."""
        command = [self.kinflow, *words, "--json"]
        return self.spawn("coordinator", command, folder or self.project, OPENAI_API_KEY="", **variables)

    def launch_script(
        self, script: str, arguments: object, *flags: str, folder: Path | None = None, **variables: str
    ) -> subprocess.Popen[str]:
        (self.scratch / "flow.py").write_text(script)
        (self.scratch / "args.json").write_text(json.dumps(arguments))
        words = ["run", str(self.scratch / "flow.py"), "--args-file", str(self.scratch / "args.json"), "--yes"]
        words += ["--temporal", self.address, "--queue", self.queue, "--max-parallel", "24"]
        return self.launch(*words, *flags, folder=folder, **variables)

    def outcome(self, run: subprocess.Popen[str], patience: float = PATIENCE) -> dict[str, Any]:
        run.wait(patience)
        return dict(json.loads((self.scratch / "coordinator.out").read_text()))

    def stop(self) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()


@contextlib.contextmanager
def running_cluster(kinflow: str) -> Iterator[Cluster]:
    temporal = find_temporal()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Cluster(kinflow, Path(scratch).resolve())
        try:
            cluster.start(temporal)
            yield cluster
        finally:
            cluster.stop()
