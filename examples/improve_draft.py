"""Drafts a text, has it graded, and revises it until it passes or the rounds run out.

kinflow run examples/improve_draft.py "release notes for the last ten commits"
"""

ROUNDS = 3
GRADE = {
    "type": "object",
    "properties": {
        "problems": {"type": "array", "items": {"type": "string"}},
        "score": {"type": "integer", "minimum": 1, "maximum": 10},
    },
    "required": ["problems", "score"],
}


async def main():
    task = args.strip() or "a short introduction to this project"
    writer = {"agentType": "explorer", "check": True}

    phase("draft")
    draft = await agent(f"Write {task}. Reply with the text alone.", writer, label="draft")

    phase("revise")
    for number in range(1, ROUNDS + 1):
        path = publish("draft.md", draft)
        grade = await agent(
            f"Read {path}, which should be {task}. List its problems, and score it from 1 to 10.",
            {"agentType": "critic", "schema": GRADE, "label": f"grade {number}", "check": True},
        )
        log(f"round {number}: {grade['score']}/10")
        if grade["score"] >= 8:
            break
        problems = "\n".join(f"- {problem}" for problem in grade["problems"])
        draft = await agent(
            f"Read {path} and mend these problems. Reply with the whole text alone.\n{problems}",
            writer,
            label=f"revision {number}",
        )
    return draft
