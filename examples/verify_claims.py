"""Checks a document's claims against the code. Each claim moves on without waiting for the others.

kinflow run examples/verify_claims.py README.md
"""

CLAIMS = {
    "type": "object",
    "properties": {"claims": {"type": "array", "items": {"type": "string"}, "maxItems": 8}},
    "required": ["claims"],
}
VERDICT = {
    "type": "object",
    "properties": {"holds": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["holds", "reason"],
}


def gather_evidence(claim, _item, index):
    return agent(
        f"Find the code that bears on this claim, and quote it with file and line:\n{claim}",
        {"agentType": "explorer", "label": f"evidence {index + 1}"},
    )


def judge(evidence, claim, index):
    return agent(
        f"Claim: {claim}\n\nEvidence:\n{evidence}\n\nDoes the claim hold? Doubt it unless the evidence shows it.",
        {"agentType": "critic", "schema": VERDICT, "label": f"verdict {index + 1}"},
    )


async def main():
    document = args.strip() or "README.md"

    phase("extract")
    listed = await agent(
        f"Read {document} and list its claims about the code that can be checked.",
        {"agentType": "explorer", "schema": CLAIMS, "label": document, "check": True},
    )

    phase("verify")
    verdicts = await pipeline(listed["claims"], gather_evidence, judge)

    lines = []
    for claim, verdict in zip(listed["claims"], verdicts):
        if verdict is None:
            lines.append(f"UNCHECKED  {claim}")
        else:
            lines.append(f"{'HOLDS' if verdict['holds'] else 'FAILS':<9}  {claim} ({verdict['reason']})")
    return "\n".join(lines) or f"{document} makes no claim that can be checked."
