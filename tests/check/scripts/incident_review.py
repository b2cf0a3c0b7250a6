EVENTS = {"type": "object", "properties": {"events": {"type": "array", "minItems": 2, "maxItems": 4, "items": {"type": "object", "properties": {"minute": {"type": "integer"}, "what": {"type": "string"}, "actor": {"type": "string"}}, "required": ["minute", "what", "actor"]}}}, "required": ["events"]}
CAUSE = {"type": "object", "properties": {"root_cause": {"type": "string"}, "actions": {"type": "array", "minItems": 1, "items": {"type": "string"}}}, "required": ["root_cause", "actions"]}


async def read_source(source):
    found = await agent(f"Extract the events from {source}.", agentType="explorer", schema=EVENTS, check=True)
    return {"source": source, "events": found["events"], "first": min(e["minute"] for e in found["events"])}


async def main():
    sources = [s for s in await parallel([lambda s=s: read_source(s) for s in args.split()]) if s]
    timeline = []
    for entry in sorted(sources, key=lambda s: s["first"]):
        timeline.extend({"at": e["minute"], "line": e["actor"] + " " + e["what"], "origin": entry["source"]} for e in entry["events"])
    timeline.sort(key=lambda t: t["at"])
    gaps = [later["at"] - earlier["at"] for earlier, later in zip(timeline, timeline[1:])]
    text = "\n".join(f"{n}. t+{t['at']} {t['line']} ({t['origin']})" for n, t in enumerate(timeline, 1))
    analysis = await agent("Find the root cause:\n" + text, {"schema": CAUSE, "check": True})
    report = ["# Incident", "Sources read: " + str(len(sources)), "Longest gap: " + str(max(gaps, default=0)), text, analysis["root_cause"]]
    for k, action in enumerate(analysis["actions"]):
        report.append("A" + str(k + 1) + ": " + action)
    return "\n".join(report)
