async def ask_json(prompt, tries=2):
    for _ in range(tries):
        text = await agent(prompt + " Answer with a JSON list alone.", {"agentType": "explorer"})
        try:
            return json.loads(text.strip().removeprefix("```json").removesuffix("```"))
        except ValueError:
            log("the answer was no JSON")
    return []


async def main():
    vendored = await ask_json("Which folders hold vendored code?")
    licences = await parallel([
        lambda folder=folder: agent(f"Name the licence of {folder}.", {"agentType": "explorer"}) for folder in vendored[:20]
    ])
    tally = Counter(licence.split()[0] for licence in licences if licence)
    return "\n".join(f"{count:>3} {name}" for name, count in tally.most_common())
