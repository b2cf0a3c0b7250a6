"""Answer a question about this codebase, with one to five explorers.

The text after the name is the question. A planner divides the work. The writer gets the explorers' summaries, and
reads their full findings as it needs them. That is 3 to 7 agents.
"""

MOST_LANES = 5

PLAN = {
    "type": "object",
    "properties": {
        "lanes": {
            "type": "array",
            "minItems": 1,
            "items": {
                "type": "object",
                "properties": {
                    "title": {"type": "string", "description": "A few words"},
                    "brief": {"type": "string", "description": "What to find, where to start, what to leave out"},
                },
                "required": ["title", "brief"],
            },
        },
    },
    "required": ["lanes"],
}

FINDINGS = {
    "type": "object",
    "properties": {
        "summary": {"type": "string", "description": "The answer to the brief, in one paragraph"},
        "evidence": {"type": "array", "items": {"type": "string"}, "description": "Facts, each with path:line"},
        "not_found": {"type": "array", "items": {"type": "string"}, "description": "What you could not settle"},
    },
    "required": ["summary", "evidence", "not_found"],
}


async def plan(question, caveats):
    prompt = f"""Plan the research for this question about the workspace: {question}

Glance at the layout, but do not answer it. Split it into lanes that do not overlap, and as few as will do:
1 for a lookup, 2 or 3 to compare or trace something, up to {MOST_LANES} for a survey of many parts.
An explorer sees only the question and its own brief."""
    try:
        lanes = (await agent(prompt, agentType="explorer", schema=PLAN, label="plan", check=True))["lanes"]
    except WorkflowError:
        caveats.append("Planning failed, so one explorer took the whole question.")
        return [{"title": "the whole question", "brief": "Answer all of it."}]
    for lane in lanes[MOST_LANES:]:
        caveats.append(f"Not explored, past the limit of {MOST_LANES} lanes: {lane['title']}")
    return lanes[:MOST_LANES]


async def main():
    question = args.strip()
    if not question:
        raise WorkflowError("give a question, as in: research how are sessions stored?")
    caveats = []

    phase("plan")
    lanes = await plan(question, caveats)

    phase("explore")
    handles = await parallel([
        agent(
            f"The question: {question}\n\nYour part of it, {lane['title']}: {lane['brief']}",
            agentType="explorer",
            schema=FINDINGS,
            publish=f"lane-{number}.json",
            label=f"lane {number}: {lane['title']}",
        )
        for number, lane in enumerate(lanes, 1)
    ])
    digests = []
    for lane, handle in zip(lanes, handles):
        if handle is None:
            caveats.append(f"Not explored, because its explorer failed: {lane['title']}")
        else:
            digests.append(f"## {lane['title']}\n{handle['summary']}\nEvidence: {handle['ref']}")

    phase("answer")
    answer = "\n\n".join(digests) or "There is no answer: every explorer failed."
    if digests:
        prompt = f"""Answer this question from the explorers' findings below: {question}

Lead with the answer, and back it with path:line from the evidence files, which you can read with read_file.
Where findings disagree, look at the code. Say what is still unknown, and do not fill gaps by guessing.

{answer}

{"\n".join(caveats)}"""
        try:
            answer = await agent(prompt.strip(), agentType="explorer", label="answer", check=True)
        except WorkflowError:
            caveats.append("The writer failed, so these are the explorers' own summaries.")

    if caveats:
        return "**Incomplete:**\n" + "".join(f"- {caveat}\n" for caveat in caveats) + "\n" + answer
    return answer
