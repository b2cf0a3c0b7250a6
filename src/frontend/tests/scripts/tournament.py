PICK = {"type": "object", "properties": {"winner": {"type": "string", "enum": ["a", "b"]}}, "required": ["winner"]}


async def duel(first, second):
    pick = await agent(f"Which is better?\n(a) {first}\n(b) {second}", {"agentType": "critic", "schema": PICK})
    return first if pick["winner"] == "a" else second


async def best(entries):
    if len(entries) == 1:
        return entries[0]
    half = len(entries) // 2
    left, right = await parallel([lambda: best(entries[:half]), lambda: best(entries[half:])])
    return await duel(left, right)


async def main():
    ideas = await parallel([lambda n=n: agent(f"Propose name {n} for {args}.", {"label": f"idea {n}"}) for n in range(8)])
    entries = [idea.strip() for idea in ideas if idea]
    if not entries:
        raise WorkflowError("no proposal came back")
    winner = await best(entries)
    return f"The winner is {winner}."
