async def main():
    first = await agent("say First.")
    return first + await agent("fail once")
