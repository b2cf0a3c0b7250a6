"""Review code or a change from five angles, worst findings first.

The text after the name is the target; the default is the uncommitted changes, or else the last commit. Three agents
review correctness and edge cases, security and performance, and maintainability.
"""

SEVERITIES = ["critical", "high", "medium", "low"]

# One reviewer to a lane. No dimension is in two lanes, so no finding is paid for twice.
LANES = [
    {
        "correctness": "wrong results, broken invariants, races, errors that are swallowed",
        "edge cases": "empty, huge, malformed or repeated input, limits, failure halfway through",
    },
    {
        "security": "untrusted data that reaches a query, command, path or page, missing checks, leaked secrets",
        "performance": "work or memory that grows faster than the input, needless I/O, blocking in hot paths",
    },
    {
        "maintainability": "logic that stands twice, misleading names or comments, behaviour that no test holds",
    },
]


def review_schema(lane):
    finding = {
        "dimension": {"type": "string", "enum": list(lane)},
        "severity": {"type": "string", "enum": SEVERITIES},
        "location": {"type": "string", "description": "path:line"},
        "title": {"type": "string", "description": "The defect, in one line"},
        "evidence": {"type": "string", "description": "The input or the events that go wrong, and how"},
        "fix": {"type": "string"},
    }
    return {
        "type": "object",
        "properties": {
            "found_target": {"type": "boolean", "description": "False if there was nothing to read"},
            "checked": {"type": "string", "description": "What you read, in one sentence"},
            "findings": {
                "type": "array",
                "items": {"type": "object", "properties": finding, "required": list(finding)},
            },
        },
        "required": ["found_target", "checked", "findings"],
    }


def brief(target, lane):
    rubric = "\n".join(f"- {dimension}: {signs}" for dimension, signs in lane.items())
    return f"""Review this: {target}

Other reviewers cover the rest, so report only on:
{rubric}

Read the code itself, and try to refute each finding before you report it.
Critical is lost data, a breach or an outage in normal use. High is a wrong result that users will meet.
Medium needs unusual conditions. Low is worth mending when someone is nearby.
No findings is a good answer if it is true."""


def report(target, reviews):
    findings, covered, missed = [], [], []
    for lane, review in zip(LANES, reviews):
        name = ", ".join(lane)
        if review is None:
            missed.append(f"- {name}: the reviewer failed")
        elif not review["found_target"] and not review["findings"]:
            missed.append(f"- {name}: the reviewer found nothing to read. {review['checked']}")
        else:
            covered.append(f"- {name}: {review['checked']}")
            findings += review["findings"]

    parts = [f"# Critique of {target}"]
    if missed:
        parts.append("**Incomplete. These were NOT reviewed:**\n" + "\n".join(missed))
    for severity in SEVERITIES:
        group = sorted([f for f in findings if f["severity"] == severity], key=lambda f: f["location"])
        if group:
            parts.append(f"## {severity.capitalize()} ({len(group)})")
        for f in group:
            parts.append(
                f"- **{f['title']}** (`{f['location']}`, {f['dimension']})\n  {f['evidence']}\n  Fix: {f['fix']}"
            )
    if covered and not findings:
        parts.append("No findings in the parts that were reviewed." if missed else "No findings.")
    if covered:
        parts.append("## Reviewed\n\n" + "\n".join(covered))
    return "\n\n".join(parts)


async def main():
    target = args.strip() or "the uncommitted changes, or the last commit if there are none"
    phase("review")
    reviews = await parallel([
        agent(brief(target, lane), agentType="critic-code", schema=review_schema(lane), label=", ".join(lane))
        for lane in LANES
    ])
    phase("report")
    return report(target, reviews)
