async def main():
    prompt = 'call write_file {"path": "src/sub.py", "content": "pass"}'
    await agent(prompt, isolation="worktree", label="subtract")
    return "edited"
