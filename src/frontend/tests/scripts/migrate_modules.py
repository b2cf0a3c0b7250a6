async def main():
    phase("plan")
    plan = await agent(f"Plan the migration to {args}.", {"agentType": "planner"})
    modules = ["auth", "billing", "reports"]
    phase("edit")
    results = await parallel([
        lambda module=module: agent(
            f"Migrate {module} by this plan, then commit:\n{plan}",
            {"agentType": "coder", "isolation": "worktree", "label": module},
        )
        for module in modules
    ])
    done = dict(zip(modules, results))
    lines = []
    for module, result in done.items():
        lines.append(f"{module}: {result.splitlines()[-1] if result else 'failed'}")
    return "\n".join(lines)
