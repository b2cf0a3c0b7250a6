"""Surveys a codebase in lanes. The script holds only handles, and the writer reads what it needs.

kinflow run examples/survey.py "How are errors reported?"
"""

LANES = {
    "structure": "the modules involved and how they depend on each other",
    "flow": "the path that data takes at run time",
    "tests": "what the tests cover and what they leave out",
}
NOTES = {
    "type": "object",
    "properties": {
        "summary": {"type": "string"},
        "evidence": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["summary", "evidence"],
}


async def main():
    question = args.strip() or "How is this project organised?"

    phase("explore")
    handles = await parallel([
        lambda lane=lane, angle=angle: agent(
            f"Question: {question}\nStudy {angle}. Give one paragraph, and evidence as path:line facts.",
            {"agentType": "explorer", "schema": NOTES, "publish": f"{lane}.json", "label": lane},
        )
        for lane, angle in LANES.items()
    ])
    digest = [
        f"- {lane}: {handle['summary']} (evidence in {handle['ref']})" if handle else f"- {lane}: not studied"
        for lane, handle in zip(LANES, handles)
    ]

    phase("write")
    return await agent(
        f"Answer this from the notes below, and read their evidence where you need it: {question}\n\n" + "\n".join(digest),
        {"agentType": "explorer", "label": "writer", "check": True},
    )
