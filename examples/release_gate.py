"""Runs a check, has its failure explained, and asks a person before a release goes on.

kinflow run examples/release_gate.py --mode auto --param check="cargo test" --param commits=20
"""


async def main(check="git diff --check", commits=10):
    phase("check")
    checked = await shell(check, timeout=600)
    if checked["code"] != 0:
        cause = await agent(f"Say in one paragraph why this check failed.\n\n{checked['output']}", tools=[], effort="low")
        fail(f"`{check}` ended with {checked['code']}")
        return {"released": False, "cause": cause}

    phase("notes")
    history = await shell(["git", "log", "--oneline", f"-{commits}"])
    notes = await agent(f"Write release notes from these commits.\n\n{history['output']}", tools=[], check=True)
    choice = await ask(f"{notes}\n\nRelease with these notes?", choices=["release", "hold"])
    return {"released": choice == "release", "notes": notes}
