"""The least that a run can do, so that its time is start-up."""


async def main():
    return await agent("Name a colour.")
