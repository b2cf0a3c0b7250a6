EVENTS = {
    "type": "object",
    "properties": {
        "events": {
            "type": "array",
            "items": {"type": "object", "properties": {"time": {"type": "string"}, "what": {"type": "string"}}, "required": ["time", "what"]},
        }
    },
    "required": ["events"],
}


class Timeline:
    def __init__(self):
        self.events = []

    def record(self, source, event):
        self.events.append((event["time"], source, event["what"]))

    def render(self):
        return "\n".join(" ".join(parts) for parts in sorted(self.events))


async def main():
    timeline = Timeline()

    async def read(source):
        answer = await agent(f"List the notable events in {source}.", {"agentType": "explorer", "schema": EVENTS})
        for event in answer["events"]:
            timeline.record(source, event)

    await parallel([lambda source=source: read(source) for source in args.split()])
    cause = await agent("Name the root cause:\n" + timeline.render(), {"agentType": "critic"})
    return f"{timeline.render()}\n\n{cause}"
