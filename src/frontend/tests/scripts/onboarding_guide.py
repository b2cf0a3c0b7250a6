SECTIONS = [
    {"title": "Setup", "ask": "How is the project built and tested?", "profile": "explorer"},
    {"title": "Design", "ask": "What are the main parts?", "profile": "explorer"},
    {"title": "Background", "ask": "Which outside standards does it follow?", "profile": "researcher"},
]


def make_thunk(number, section):
    return lambda: agent(section["ask"], {"agentType": section["profile"], "publish": f"section-{number}.md"})


async def main():
    handles = await parallel([make_thunk(number, section) for number, section in enumerate(SECTIONS)])
    if not all(handles):
        return "A section could not be written."
    index = "\n".join(f"{section['title']}: {handle['ref']}" for section, handle in zip(SECTIONS, handles))
    guide = await agent(f"Join these sections into a guide:\n{index}", {"agentType": "explorer"})
    return guide
