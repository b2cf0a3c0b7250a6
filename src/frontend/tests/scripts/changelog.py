ENTRY = {
    "type": "object",
    "properties": {"section": {"enum": ["Added", "Changed", "Fixed"]}, "text": {"type": "string"}},
    "required": ["section", "text"],
}


async def main():
    phase("list")
    listing = await agent("Give the hashes of the commits since the last tag, one a line.", {"agentType": "explorer"})
    commits = re.findall(r"\b[0-9a-f]{7,40}\b", listing)[:30]
    phase("describe")
    entries = await pipeline(
        commits,
        lambda commit: agent(f"Describe commit {commit} for users.", {"agentType": "explorer", "schema": ENTRY}),
    )
    sections = defaultdict(list)
    for entry in filter(None, entries):
        sections[entry["section"]].append(entry["text"].rstrip("."))
    output = []
    for name in sorted(sections):
        output.append(f"## {name}")
        output.extend(f"- {text}." for text in sections[name])
    return "\n".join(output)
