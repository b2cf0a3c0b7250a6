#!/usr/bin/env python3
"""Times kinflow beside the same design on CPython, on the scripts in benches/scripts.

The two take turns, the best of each counts, and their results must be equal. Except for start-up, CPython's own
start-up is taken off its time, and kinflow's is not.

usage: benches/compare.py [--kinflow BINARY] [--python BINARY] [--rounds N] [NAME...]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
START_UP = BENCHES / "scripts/start/one_agent.py"


def measure(command: list[str], resume: list[str]) -> tuple[float, str]:
    """The time and output of a run in a new folder; with `resume`, of a second run with those words added."""
    with tempfile.TemporaryDirectory() as folder:
        if resume:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        began = time.perf_counter()
        done = subprocess.run(command + resume, cwd=folder, check=True, capture_output=True, text=True)
        return time.perf_counter() - began, done.stdout


def compare(options: argparse.Namespace, script: Path, resumed: bool) -> tuple[float, float]:
    ours = [options.kinflow, "run", str(script), "--simulate", "--max-agents", "1000000", "--stall", "60"]
    python = [options.python, str(BENCHES / "on_cpython.py")]
    rounds = [
        (
            measure(ours, ["--resume", "last"] if resumed else []),
            measure([*python, str(script)], ["journal.jsonl"] if resumed else []),
            # In every round, since a machine's speed drifts by more than some scripts take.
            (0.0, "") if script == START_UP else measure([*python, str(START_UP)], []),
        )
        for _ in range(options.rounds)
    ]
    (our_time, result), (their_time, expected), (start_up, _) = map(min, zip(*rounds, strict=True))
    if result != expected:
        sys.exit(f"{script.name}: kinflow gives {result!r}, CPython {expected!r}")
    return our_time, their_time - start_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinflow", default=str(BENCHES.parent / "target/release/kinflow"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("names", nargs="*", help="parts of the names of the scripts to run")
    options = parser.parse_args()

    print("| script | kinflow, ms | CPython, ms | ratio |\n|---|--:|--:|--:|")
    for group in ("start", "fan", "code"):
        ratios = []
        for script in sorted((BENCHES / "scripts" / group).glob("*.py")):
            if options.names and not any(name in str(script) for name in options.names):
                continue
            for resumed in (False, True) if group == "fan" else (False,):
                ours, theirs = compare(options, script, resumed)
                ratios.append(theirs / ours)
                name = f"{group}/{script.stem}{', resumed' if resumed else ''}"
                print(f"| {name} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {ratios[-1]:.1f}x |", flush=True)
        if len(ratios) > 1:
            print(f"| **{group}, geometric mean** | | | **{statistics.geometric_mean(ratios):.1f}x** |")


if __name__ == "__main__":
    main()
