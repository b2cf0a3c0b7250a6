"""Audit code for security in six areas, with the attack path of each finding.

The text after the name is the target; the default is the workspace. Three agents audit injection, input handling,
auth, secrets, supply chain and config. A finding says if its path is unconfirmed.
"""

SEVERITIES = ["critical", "high", "medium", "low"]

# One auditor to a lane. No area is in two lanes, so no finding is paid for twice.
LANES = [
    {
        "INJECTION": "data that becomes a query, command, path, template or markup",
        "INPUT_HANDLING": "parsing, bounds, deserialisation, uploads, addresses that the server fetches",
    },
    {
        "AUTH": "who may do what, checks that can be skipped, sessions and tokens",
        "SECRETS": "keys in code, logs, errors or history, and weak or home-made cryptography",
    },
    {
        "SUPPLY_CHAIN": "unpinned or abandoned dependencies, install scripts, the build and its CI",
        "CONFIG": "unsafe defaults, debug switches, open ports, file permissions, cross-origin rules",
    },
]


def audit_schema(lane):
    finding = {
        "area": {"type": "string", "enum": list(lane)},
        "severity": {"type": "string", "enum": SEVERITIES},
        "location": {"type": "string", "description": "path:line"},
        "title": {"type": "string", "description": "The weakness, in one line"},
        "attack_path": {"type": "string", "description": "Who controls what, how it gets here, what they gain"},
        "confirmed": {"type": "boolean", "description": "True if you read every step of that path"},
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
    rubric = "\n".join(f"- {area}: {signs}" for area, signs in lane.items())
    return f"""Audit this: {target}

Other auditors cover the rest, so report only on:
{rubric}

For each finding, follow the path from what an attacker controls to the harm, and look for the check that stops it.
Critical lets a stranger run code or take everyone's data. High gives a user what is not theirs.
Medium needs unusual conditions or a second weakness. Low is hardening.
Read only: try no attack, and never repeat a secret's value. No findings is a good answer if it is true."""


def describe(finding):
    doubt = "" if finding["confirmed"] else ", path not confirmed"
    return (
        f"- **{finding['title']}** (`{finding['location']}`, {finding['area']}{doubt})\n"
        f"  Attack path: {finding['attack_path']}\n"
        f"  Fix: {finding['fix']}"
    )


def report(target, audits):
    findings, covered, missed = [], [], []
    for lane, audit in zip(LANES, audits):
        name = ", ".join(lane)
        if audit is None:
            missed.append(f"- {name}: the auditor failed")
        elif not audit["found_target"] and not audit["findings"]:
            missed.append(f"- {name}: the auditor found nothing to read. {audit['checked']}")
        else:
            covered.append(f"- {name}: {audit['checked']}")
            findings += audit["findings"]

    parts = [f"# Security review of {target}"]
    if missed:
        parts.append("**Incomplete. These were NOT audited:**\n" + "\n".join(missed))
    findings.sort(key=lambda f: (not f["confirmed"], f["location"]))
    for severity in SEVERITIES:
        group = [describe(f) for f in findings if f["severity"] == severity]
        if group:
            parts += [f"## {severity.capitalize()} ({len(group)})", *group]
    if covered and not findings:
        parts.append("No findings in the areas that were audited." if missed else "No findings.")
    if covered:
        parts.append("## Audited\n\n" + "\n".join(covered))
    return "\n\n".join(parts)


async def main():
    target = args.strip() or "the whole workspace"
    phase("audit")
    audits = await parallel([
        agent(brief(target, lane), agentType="security-auditor", schema=audit_schema(lane), label=", ".join(lane))
        for lane in LANES
    ])
    phase("report")
    return report(target, audits)
