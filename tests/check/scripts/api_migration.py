SITES = {"type": "array", "minItems": 1, "maxItems": 3, "items": {"type": "object", "properties": {"symbol": {"type": "string"}, "risk": {"type": "string", "enum": ["safe", "risky"]}}, "required": ["symbol", "risk"]}}


async def survey(module):
    return {"module": module, "sites": await agent(f"List the old API calls in {module}.", schema=SITES, check=True)}


def triage(work):
    risky = [site for site in work["sites"] if site["risk"] == "risky"]
    work["plan"] = {"careful": len(risky) > 0, "symbols": [site["symbol"] for site in work["sites"]], "budget": 1 + len(risky)}
    return work


async def convert(work, module, index):
    plan = work["plan"]
    notes = []
    for attempt in range(plan["budget"]):
        notes.append(await agent(f"Convert {', '.join(plan['symbols'])} in {module}.", agentType="coder", label=module + "#" + str(attempt), effort="high" if plan["careful"] else "low"))
    return {"module": work["module"], "order": index, "attempts": len(notes), "converted": plan["symbols"]}


async def main():
    modules = args.split()
    outcomes = await pipeline(modules, survey, triage, convert)
    status = {}
    for module, outcome in zip(modules, outcomes):
        status[module] = outcome if outcome is not None else {"module": module, "order": -1, "attempts": 0, "converted": []}
    untouched = [name for name, row in status.items() if row["attempts"] == 0]
    if len(untouched) >= len(modules):
        fail("nothing was converted")
    return {"symbols": sum(len(row["converted"]) for row in status.values()), "untouched": untouched, "first": min(status.values(), key=lambda row: row["order"])["module"], "modules": len(modules)}
