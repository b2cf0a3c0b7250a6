#!/usr/bin/env python3
"""What usual jobs cost on a mock that bills as a hosted model does, beside the least that they could cost.

usage: benches/bill.py target/release/kinflow [--wire messages|responses|openrouter] [JOB ...]

The figures are counts of bytes, so they hardly vary. It fails if a bill is above 1.15 times the least,
or if kinflow's own figure for the cost is not the mock's.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from bill_model import FRESH, OUTPUT, READ, WRITTEN, BillingModel

TARGET = 1.15
WIRES = {
    "messages": ("anthropic", "mock"),
    "responses": ("responses", "mock"),
    "openrouter": ("openai", "anthropic/mock"),
}
WORDS = ["the", "change", "must", "keep", "each", "caller", "working", "and", "name", "what", "readers", "guess"]
REPORT = {"type": "object", "properties": {"report": {"type": "string"}}, "required": ["report"]}
# Each is the body of `main`. TEXTS holds 40 texts of 4 KB, and `reads` asks for files of 8 KB.
JOBS = {
    # 24 agents judge one short item each by a brief of 24 KB.
    "judges": """
        brief = "".join(TEXTS[:6])
        await parallel([agent(f"{brief}Item {n}", schema=REPORT) for n in range(24)])""",
    # The same brief, with items of 8 KB.
    "documents": """
        brief = "".join(TEXTS[:6])
        await parallel([agent(f"{brief}{n}: {TEXTS[8 + n]}{TEXTS[9 + n]}", schema=REPORT) for n in range(24)])""",
    # 12 agents read five files each.
    "review": """
        prompts = [f"{TEXTS[0]}Lane {n}: {reads(n, 5)}" for n in range(12)]
        await parallel([agent(prompt, schema=REPORT, agentType="explorer") for prompt in prompts])""",
    # Two stages with a brief each. The calls of the second arrive one by one, as the first finishes them.
    "pipeline": """
        find, check = "".join(TEXTS[:3]), "".join(TEXTS[3:9])
        await pipeline(
            list(range(12)),
            lambda n: agent(f"{find}Item {n}: {reads(n, n % 4)}"),
            lambda found: agent(f"{check}Check this: {found}", schema=REPORT),
        )""",
    # Rules for all, one of four documents, and one of six questions.
    "groups": """
        rules = "".join(TEXTS[:2])
        documents = ["".join(TEXTS[4 * n : 4 * n + 4]) for n in range(1, 5)]
        prompts = [f"{rules}{document}Question {n}" for n in range(6) for document in documents]
        await parallel([agent(prompt, schema=REPORT) for prompt in prompts])""",
    # A writer and a critic take five turns each, by their own briefs.
    "loop": """
        draft = "nothing yet"
        for _ in range(5):
            notes = await agent("".join(TEXTS[:4]) + f"Criticise: {draft}", tools=[])
            draft = await agent("".join(TEXTS[4:8]) + f"Rewrite by: {notes}", tools=[])""",
    # Six agents read twelve files each. The run is stopped near its end, and resumed when the cache has expired.
    "resumed": """
        await parallel([agent(f"Lane {n}: {reads(n, 12)}", agentType="explorer") for n in range(6)])""",
}
READS = """
def reads(lane, count):
    return "".join('[[read_file {"path": "%d-%d.txt"}]]' % (lane, n) for n in range(count))
"""
REQUESTS_BEFORE_STOP = {"resumed": 60}


def prose(seed: object, size: int) -> str:
    dice = random.Random(str(seed))
    return "".join(" ".join(dice.choices(WORDS, k=15))[:63].ljust(63, ".") + "\n" for _ in range(size // 64))


def prepare(folder: Path, job: str, wire: str, model: BillingModel) -> None:
    script = f"TEXTS = {[prose(n, 4096) for n in range(40)]!r}\nREPORT = {REPORT!r}\n"
    script += READS
    script += f"async def main():\n{textwrap.indent(textwrap.dedent(JOBS[job]), '    ')}\n    return 'done'\n"
    (folder / "work").mkdir()
    (folder / "work/job.py").write_text(script)
    for name in (f"{lane}-{n}.txt" for lane in range(12) for n in range(12)):
        (folder / "work" / name).write_text(prose(name, 8192))
    wire_name, name = WIRES[wire]
    (folder / ".config/kinflow").mkdir(parents=True)
    (folder / ".config/kinflow/config.toml").write_text(
        f'model = "mock:{name}"\n[endpoints.mock]\nwire = "{wire_name}"\nbase-url = "{model.url}"\n'
        f'[prices."{name}"]\ninput = {FRESH}\ncache-write = {WRITTEN}\ncache-read = {READ}\noutput = {OUTPUT}\n'
    )


def measure(kinflow: Path, job: str, wire: str) -> float:
    with tempfile.TemporaryDirectory() as scratch, BillingModel() as model:
        prepare(Path(scratch), job, wire, model)

        def start(*flags: str) -> subprocess.Popen[bytes]:
            command = [
                str(kinflow),
                "-C",
                f"{scratch}/work",
                "run",
                f"{scratch}/work/job.py",
                "--yes",
                "--json",
                *flags,
            ]
            environment = {"HOME": scratch, "PATH": os.defpath}
            return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

        run = start()
        if job in REQUESTS_BEFORE_STOP:
            while len(model.bills) < REQUESTS_BEFORE_STOP[job] and run.poll() is None:
                time.sleep(0.005)
            run.send_signal(signal.SIGINT)
            stopped = json.loads(run.communicate(timeout=60)[0])
            model.sitting += 1
            run = start("--resume", stopped["run_id"])
        outcome = json.loads(run.communicate(timeout=300)[0])
        model.shutdown()
    assert outcome["status"] == "done", outcome
    paid, least = model.dollars(), model.least_dollars()
    assert job in REQUESTS_BEFORE_STOP or abs(outcome["usage"]["cost_usd"] - paid) < 1e-6, (outcome["usage"], paid)
    print(
        f"{job:10} {len(model.bills):8} {model.uncached_dollars():9.3f} {paid:8.3f} {least:6.3f} {paid / least:7.2f}x",
        flush=True,
    )
    return paid / least


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinflow", type=Path)
    parser.add_argument("--wire", choices=WIRES, default="messages")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    print("job        requests  no cache  kinflow  least    ratio")
    return int(
        max([measure(arguments.kinflow.resolve(), job, arguments.wire) for job in arguments.jobs or JOBS]) > TARGET
    )


if __name__ == "__main__":
    sys.exit(main())
