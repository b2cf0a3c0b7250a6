def schema(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


FACTS = schema(licence={"type": "string"}, stars={"type": "integer"}, maintained={"type": "boolean"})


async def main():
    names = [name.strip() for name in args.split(",")]
    found = await parallel([
        lambda name=name: agent(f"Research the library {name}.", agentType="researcher", schema=FACTS) for name in names
    ])
    by_name = {name: facts for name, facts in zip(names, found) if facts is not None}
    ranked = sorted(by_name.items(), key=lambda pair: -pair[1]["stars"])
    table = [f"{name}: {facts['licence']}, {facts['stars']} stars" for name, facts in ranked if facts["maintained"]]
    advice = await agent("Recommend one of these:\n" + "\n".join(table), {"agentType": "critic"})
    return advice.strip()
