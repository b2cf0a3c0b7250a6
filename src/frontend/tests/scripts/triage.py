KIND = {
    "type": "object",
    "properties": {"kind": {"type": "string", "enum": ["bug", "question", "feature"]}, "title": {"type": "string"}},
    "required": ["kind", "title"],
}


async def handle(issue, text, index):
    options = {"label": f"{index}: {issue['title'][:30]}"}
    match issue["kind"]:
        case "bug":
            options["agentType"] = "critic-code"
            reply = await agent(f"Find the cause of: {text}", options)
        case "question":
            options["agentType"] = "explorer"
            reply = await agent(f"Answer: {text}", options)
        case _:
            reply = "Noted."
    return issue["title"], reply.strip()


async def main():
    texts = [text for text in args.split("\n\n") if text]
    handled = await pipeline(texts, lambda text: agent(f"Classify: {text}", schema=KIND), handle)
    sections = []
    for outcome in handled:
        if outcome is not None:
            title, reply = outcome
            sections.append("### %s\n%s" % (title, reply))
    return "\n\n".join(sections)
