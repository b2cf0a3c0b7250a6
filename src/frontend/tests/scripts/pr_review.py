COMMENTS = {
    "type": "object",
    "properties": {"comments": {"type": "array", "items": {"type": "string"}}, "blocking": {"type": "boolean"}},
    "required": ["comments", "blocking"],
    "additionalProperties": False,
}


def review(focus: str, profile: str = "critic-code"):
    return agent(f"Review the branch's diff for {focus}.", {"agentType": profile, "schema": COMMENTS})


async def main() -> str:
    logic, security, tests = await parallel([
        lambda: review("logic errors"),
        lambda: review("vulnerabilities", profile="security-auditor"),
        lambda: review("missing tests"),
    ])
    if logic is None or security is None:
        return "The review is incomplete."
    comments = logic["comments"] + security["comments"] + (tests["comments"] if tests else [])
    verdict = "Request changes" if logic["blocking"] or security["blocking"] else "Approve"
    return verdict + "".join("\n- " + comment.strip() for comment in comments)
