"""Edits each file in a git worktree of its own, has the edit checked there, and mends it once.

kinflow run examples/edit_in_worktrees.py --mode auto src/auth.py src/session.py
kinflow worktrees list
"""

CHANGE = "Document every public function"
REVIEW = {
    "type": "object",
    "properties": {"problems": {"type": "array", "items": {"type": "string"}}},
    "required": ["problems"],
}


async def edit(path, _item, index):
    # Agents that name the same worktree take turns in it.
    shared = {"worktree": f"file-{index + 1}", "check": True}
    await agent(f"{CHANGE} in {path}, then commit.", shared, agentType="coder", label=f"edit {path}")
    review = await agent(
        f"The last commit should do this in {path}: {CHANGE}. List what it gets wrong or leaves out.",
        shared,
        agentType="critic-code",
        schema=REVIEW,
        label=f"review {path}",
    )
    if not review["problems"]:
        return "passed its review"
    problems = "\n".join(review["problems"])
    await agent(f"Mend these in {path}, then commit:\n{problems}", shared, agentType="coder", label=f"mend {path}")
    return "mended after its review"


async def main():
    files = args.split() or ["README.md"]
    outcomes = await pipeline(files, edit)
    return "\n".join(f"{path}: {outcome or 'failed'}" for path, outcome in zip(files, outcomes))
