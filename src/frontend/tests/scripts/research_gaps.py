GAPS = {
    "type": "object",
    "properties": {"questions": {"type": "array", "items": {"type": "string"}, "maxItems": 3}},
    "required": ["questions"],
}


async def main():
    questions, seen, notes = [args], set(), []
    for depth in range(3):
        fresh = [question for question in questions if question not in seen]
        if not fresh:
            break
        seen.update(fresh)
        answers = await parallel([lambda question=question: agent(question, {"agentType": "researcher"}) for question in fresh])
        notes.extend(answer for answer in answers if answer)
        path = publish(f"notes-{depth}.md", "\n\n".join(notes))
        gaps = await agent(f"Read {path}. What is still unknown?", {"agentType": "critic", "schema": GAPS})
        questions = gaps["questions"]
    return await agent("Report on:\n" + "\n\n".join(notes), {"agentType": "researcher", "label": "report"})
