"""Asks the same question five times, and reports how far the answers agree.

kinflow run examples/vote.py "Can two threads call Cache::insert at once?"
"""

VOTERS = 5
BALLOT = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "answer": {"type": "string", "enum": ["yes", "no", "unclear"]},
    },
    "required": ["reason", "answer"],
}


async def main():
    question = args.strip() or "Does this project have tests?"
    results = await parallel([
        agent(f"Look at the code and answer: {question}", agentType="explorer", schema=BALLOT, label=f"voter {n + 1}")
        for n in range(VOTERS)
    ])

    ballots = [ballot for ballot in results if ballot is not None]
    if not ballots:
        raise WorkflowError("no voter answered")
    winner, votes = Counter(ballot["answer"] for ballot in ballots).most_common(1)[0]
    heading = f"{winner} ({votes} of {VOTERS})" if votes > VOTERS // 2 else "no majority"
    return "\n".join([heading, *(f"- {ballot['answer']}: {ballot['reason']}" for ballot in ballots)])
