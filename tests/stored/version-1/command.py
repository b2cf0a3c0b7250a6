async def main():
    return await agent('call shell {"command": "cat NOTES.md"}')
