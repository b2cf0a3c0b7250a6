"""Reviews files side by side, and reduces the findings in code.

kinflow run examples/review.py src/auth.py src/session.py
"""

FINDINGS = {
    "type": "object",
    "properties": {
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "line": {"type": "integer"},
                    "severity": {"type": "string", "enum": ["high", "medium", "low"]},
                    "problem": {"type": "string"},
                },
                "required": ["line", "severity", "problem"],
            },
        }
    },
    "required": ["findings"],
}
RANK = {"high": 0, "medium": 1, "low": 2}


async def main():
    files = args.split() or ["README.md"]

    phase("review")
    # `path=path` binds this turn's file. Without it, every thunk would review the last one.
    reviews = await parallel([
        lambda path=path: agent(
            f"Read {path} and report its bugs. Leave out matters of style.",
            {"agentType": "critic-code", "schema": FINDINGS, "label": path},
        )
        for path in files
    ])

    phase("report")
    unreviewed = [path for path, review in zip(files, reviews) if review is None]
    findings = [
        (RANK[finding["severity"]], path, finding["line"], finding["severity"], finding["problem"])
        for path, review in zip(files, reviews)
        if review is not None
        for finding in review["findings"]
    ]
    lines = [f"{path}:{line} [{severity}] {problem}" for _, path, line, severity, problem in sorted(findings)]
    lines.append(f"Findings: {len(findings)}. Files reviewed: {len(files) - len(unreviewed)}.")
    if unreviewed:
        lines.append("Not reviewed: " + ", ".join(unreviewed))
    return "\n".join(lines)
