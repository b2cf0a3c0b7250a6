async def summarize(texts, level):
    joined = "\n---\n".join(texts)
    return await agent(f"Merge these notes into one:\n{joined}", {"label": f"merge {level}", "check": True})


async def main():
    notes = await parallel([lambda path=path: agent(f"Summarize {path}.", {"agentType": "explorer"}) for path in args.split()])
    notes = [note for note in notes if note]
    level = 0
    while len(notes) > 1:
        level += 1
        groups = [notes[i : i + 4] for i in range(0, len(notes), 4)]
        merged = await parallel([lambda group=group: summarize(group, level) for group in groups])
        notes = [note for note in merged if note is not None]
    return notes[0] if notes else "There was nothing to summarize."
