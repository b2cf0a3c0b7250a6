"""Fix the code in a worktree until a check passes.

The text after the name describes the bug. A check that takes over `check_timeout` seconds counts as failing.
"""

SHOWN_OUTPUT = 8000
TREE_NOTE = r"\n\n\[work kept in the worktree .*\]$"

BRIEF = """A check fails. Find the cause, and mend it with the smallest change that is right.
Do not weaken, skip or delete a test, and do not change the check. The check is run again after each of your answers.
Answer with the cause and what you changed."""


def failure(done):
    output = done["output"].strip()
    if len(output) > SHOWN_OUTPUT:
        output = f"{output[: SHOWN_OUTPUT // 4]}\n[...]\n{output[-SHOWN_OUTPUT * 3 // 4 :]}"
    return f"It exits with {done['code']}:\n{output}"


async def main(check: str, rounds=5, check_timeout=600):
    opening = f"{BRIEF}\n\n{args.strip()}".strip() + f"\n\nThe check is: {check}"
    notes = []
    problem = ""
    for number in range(max(rounds, 0) + 1):
        phase("check")
        try:
            done = await shell(check, worktree="fix", timeout=check_timeout, label=f"check {number + 1}")
        except WorkflowError as error:
            # A check that hangs is a defect to mend. A check that was refused is not.
            if "timed out" not in str(error):
                raise
            done = {"code": 124, "output": str(error)}
        if done["code"] == 0:
            if not notes:
                return f"`{check}` passes at HEAD, so there is nothing to fix. Uncommitted changes were not checked."
            merge = "`kinflow worktrees diff last` shows the change, and `kinflow worktrees merge last` takes it."
            return "\n\n".join([f"`{check}` passes after round {number}.", *notes, merge])
        problem = failure(done)
        if number >= rounds:
            break

        phase("fix")
        prompt = f"{opening if number == 0 else 'The check still fails.'}\n{problem}"
        try:
            answer = await agent(
                prompt, agentType="coder", worktree="fix", thread="fix", label=f"fix {number + 1}", check=True
            )
        except WorkflowError as error:
            notes.append(f"Round {number + 1} failed: {error}")
            break
        notes.append(f"Round {number + 1}: {re.sub(TREE_NOTE, '', answer)}")

    fail(f"`{check}` still fails")
    return "\n\n".join([f"`{check}` still fails. {problem}", *notes])
