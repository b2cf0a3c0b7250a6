THREATS = {
    "type": "object",
    "properties": {
        "threats": {
            "type": "array",
            "maxItems": 3,
            "items": {"type": "object", "properties": {"title": {"type": "string"}, "path": {"type": "string"}}, "required": ["title", "path"]},
        }
    },
    "required": ["threats"],
}
REFUTED = {"type": "object", "properties": {"refuted": {"type": "boolean"}}, "required": ["refuted"]}


async def survives(threat):
    votes = await parallel([
        lambda: agent(f"Try to refute: {threat['title']} via {threat['path']}", {"agentType": "critic", "schema": REFUTED})
        for _ in range(3)
    ])
    return sum(1 for vote in votes if vote and not vote["refuted"]) >= 2


async def verify(found, kind):
    kept = await parallel([lambda threat=threat: survives(threat) for threat in found["threats"]])
    return [f"{kind}: {threat['title']}" for threat, keep in zip(found["threats"], kept) if keep]


async def main():
    confirmed = await pipeline(
        ["spoofing", "tampering", "disclosure"],
        lambda kind: agent(f"Find {kind} threats in {args}.", {"agentType": "security-auditor", "schema": THREATS}),
        verify,
    )
    lines = [line for lines in confirmed for line in lines or []]
    return "\n".join(lines) or "No threat survived."
