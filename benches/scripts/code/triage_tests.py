"""Reads a test runner's output and groups the failures by their cause."""


def failures_in(output):
    found = []
    for line in output.splitlines():
        if not line.startswith("FAILED "):
            continue
        place, _, message = line[7:].partition(" - ")
        path, name = place.split("::")
        found.append({"path": path, "name": name, "cause": message.split(":")[0]})
    return found


async def main():
    causes = ["KeyError: 'naïve'", "AssertionError: 3 ≠ 4", "TimeoutError: 30 s", "ValueError: bad size"]
    lines = [
        f"FAILED tests/unit_{i % 37}.py::test_case_{i} - {causes[i % 4]}" if i % 3 else f"tests/unit_{i % 37}.py::test_case_{i} PASSED"
        for i in range(4000)
    ]
    output = "\n".join(lines)
    for _ in range(50):
        by_cause = defaultdict(list)
        for failure in failures_in(output):
            by_cause[failure["cause"]].append(failure["path"])
        report = ["%-16s %4d in %2d files" % (cause, len(paths), len(set(paths))) for cause, paths in sorted(by_cause.items())]
    return "\n".join(report)
