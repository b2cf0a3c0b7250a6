async def main():
    modules = ["cli", "config", "journal", "server"]

    async def describe(module):
        text = await agent(f"What does the {module} module offer?", {"agentType": "explorer", "label": module})
        return text.strip()

    def compare(description, module):
        return agent(f"What of this is missing from docs/{module}.md? Say 'nothing' if so.\n{description}", {"agentType": "critic"})

    gaps = await pipeline(modules, describe, compare)
    report = []
    for index, gap in enumerate(gaps):
        if gap and gap.lower().strip() != "nothing":
            report.append(f"{modules[index]}: {gap}")
    if report:
        return "\n\n".join(report)
    else:
        return "The docs are complete."
