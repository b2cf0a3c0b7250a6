"""Draft a text, have three graders judge it, and revise it up to twice.

The text after the name is the task. The grades are for accuracy, completeness and clarity, and a note after `---`
gives the verdict. That is 4 to 9 agents.
"""

ROUNDS = 2

RUBRIC = {
    "accuracy": "Is every statement true? Check each against the workspace or the source that it rests on.",
    "completeness": "Does it do all that the task asks, with nothing that its reader needs left out?",
    "clarity": "Can its reader follow it at first reading, with the main point first and nothing to cut?",
}

GRADE = {
    "type": "object",
    "properties": {
        "changes": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Each change that it needs, with its place. Empty if it passes.",
        },
    },
    "required": ["changes"],
}

DELIVER = "Change no file. Answer with the whole text and nothing else: no preface, and no notes on your work."


async def grade(task, path, number):
    """The changes that the graders ask for, and the criteria whose grader failed."""
    grades = await parallel([
        agent(
            f"Read the draft in {path}. It was written for this task: {task}\n\n"
            f"Grade its {criterion} alone. {test}\nAsk only for changes that its reader would notice.",
            agentType="critic-code",
            schema=GRADE,
            label=f"{criterion} {number}",
        )
        for criterion, test in RUBRIC.items()
    ])
    changes, ungraded = [], []
    for criterion, result in zip(RUBRIC, grades):
        if result is None:
            ungraded.append(criterion)
        else:
            changes += [f"- {criterion}: {change}" for change in result["changes"]]
    return "\n".join(changes), ungraded


async def main():
    task = args.strip()
    if not task:
        raise WorkflowError("give a task, as in: revise write the release notes for the last ten commits")

    phase("draft")
    draft = await agent(f"{task}\n\n{DELIVER}", label="draft", check=True)

    notes, changes = [], ""
    for number in range(1, ROUNDS + 1):
        phase("grade")
        path = publish(f"draft-{number}.md", draft)
        changes, ungraded = await grade(task, path, number)
        if ungraded:
            notes.append(f"Draft {number} was NOT graded for {', '.join(ungraded)}: the grading failed.")
        if not changes:
            if len(ungraded) < len(RUBRIC):
                passed = [criterion for criterion in RUBRIC if criterion not in ungraded]
                notes.append(f"Draft {number} passed on {', '.join(passed)}.")
            break

        phase("revise")
        prompt = f"""Revise the draft in {path}. It was written for this task: {task}

Make these changes, unless you find one to be wrong, and keep the rest as it is:
{changes}

{DELIVER}"""
        try:
            draft = await agent(prompt, label=f"revision {number}", check=True)
        except WorkflowError:
            notes.append(f"The revision failed, so this is draft {number}. It still needs:\n{changes}")
            break
    else:
        notes.append(f"Revised {ROUNDS} times. The last revision was not graded; it was asked to mend:\n{changes}")

    return draft + "\n\n---\n" + "\n".join(notes)
