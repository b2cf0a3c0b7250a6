"""One parallel of 25,000 agents."""


async def main():
    answers = await parallel([lambda n=n: agent(f"Is ticket {n} a duplicate?") for n in range(25000)])
    return str(sum(map(len, filter(None, answers))))
