ADVISORY = {
    "type": "object",
    "$defs": {
        "issue": {
            "type": "object",
            "properties": {"identifier": {"type": "string"}, "score": {"type": "number"}, "fixed_in": {"type": ["string", "null"]}},
            "required": ["identifier", "score", "fixed_in"],
        }
    },
    "properties": {"issues": {"type": "array", "items": {"$ref": "#/$defs/issue"}}},
    "required": ["issues"],
}
RESEARCH = {"agentType": "researcher", "timeout": 300}


async def main():
    packages = json.loads(args) if args else {"requests": "2.19.0"}
    reports = await parallel([
        lambda name=name, version=version: agent(f"Find advisories for {name} {version}.", {**RESEARCH, "schema": ADVISORY})
        for name, version in packages.items()
    ])
    issues = []
    for report in reports:
        if not report:
            continue
        issues += report["issues"]
    issues.sort(key=lambda issue: issue["score"], reverse=True)
    lines = [f"{issue['identifier']} ({issue['score']:.1f}), fixed in {issue['fixed_in'] or 'no release'}" for issue in issues]
    return "\n".join(lines) or "No advisories."
