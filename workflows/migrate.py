"""Make one change in many files, each in a worktree of its own, and check each.

The text after the name is the change. `files` holds git pathspecs, separated by spaces, and `containing` keeps the
files that match that regular expression. `check` gets the file as `$1`.
"""

SHOWN_OUTPUT = 4000
TREE_NOTE = r"\n\n\[work kept in the worktree .*\]$"

BRIEF = """Make the change below in one file. Others make it in the other files at the same time, so edit no other file,
and say so if another needs an edit. If the file needs no change, leave it and say why.
A check is run after your answer. Do not weaken it. Answer in a line or two."""

# A command's output is cut at 30 KB, so this gives a page. `git grep` exits with 1 when nothing matches.
LIST_FILES = """set -o pipefail
if [ -z "$2" ]; then git -c core.quotePath=false ls-files -- "${@:3}"
else git -c core.quotePath=false grep -lIE -e "$2" -- "${@:3}" || [ $? = 1 ]; fi |
{ LC_ALL=C number=0 size=0; while IFS= read -r line; do
    (( ++number < $1 || size > 25000 )) && continue
    (( (size += ${#line} + 1) > 25000 )) && line=/$number
    printf '%s\\n' "$line"
done; :; }
"""


async def find_files(files, containing):
    names, first = [], "1"
    while first:
        command = ["bash", "-c", LIST_FILES, "list", first, containing, *files.split()]
        done = await shell(command, label="list the files")
        if done["code"] != 0:
            raise WorkflowError(f"git failed: {done['output'].strip()}")
        if done["output"].startswith("[simulated]"):
            return ["example.py"]
        names += done["output"].splitlines()
        # No relative path begins with a slash.
        first = names.pop()[1:] if names and names[-1].startswith("/") else ""
    # Git quotes a name that holds a tab, a line end, a quote or a backslash.
    return [json.loads(name) if name.startswith('"') else name for name in names]


async def main(files: str, check: str, containing="", rounds=2, check_timeout=600):
    change = args.strip()
    if not change:
        raise WorkflowError("give the change, as in: migrate use pathlib --param files='*.py' --param check=pytest")
    brief = f"{BRIEF}\n\nThe change: {change}\n\nThe check, in which $1 is the file: {check}"

    async def migrate(_, path, index):
        """The agent's last answer, and the check's output if it still fails."""
        tree = f"file-{index + 1}"
        prompt = f"{brief}\n\nYour file: {path}"
        answer = problem = ""
        for number in range(1, max(rounds, 1) + 1):
            label = path if number == 1 else f"{path}, round {number}"
            answer = await agent(prompt, agentType="coder", worktree=tree, thread=tree, label=label, check=True)
            done = await shell(
                ["bash", "-c", check, "check", path], worktree=tree, timeout=check_timeout, label=f"check {label}"
            )
            if done["code"] == 0:
                return re.sub(TREE_NOTE, "", answer), ""
            problem = f"The check exits with {done['code']}:\n{done['output'].strip()[-SHOWN_OUTPUT:]}"
            prompt = f"{problem}\n\nMend your file."
        return answer, problem

    phase("files")
    paths = await find_files(files, containing)
    if not paths:
        condition = f" and holds {containing}" if containing else ""
        raise WorkflowError(f"no file that git tracks matches {files}{condition}")

    phase("migrate")
    results = await pipeline(paths, migrate)

    passed, failed = [], []
    for path, result in zip(paths, results):
        if result is None:
            failed.append(f"- {path}: its agent or its check failed to finish")
        elif result[1]:
            failed.append(f"- {path}: " + result[1].replace("\n", "\n  "))
        else:
            passed.append(f"- {path}: {' '.join(result[0].split())}")
    parts = [f"{len(passed)} of {len(paths)} files pass `{check}`."]
    if failed:
        fail(f"{len(failed)} of {len(paths)} files were not migrated")
        parts.append("## NOT migrated\n\n" + "\n".join(failed))
    if passed:
        parts.append("## Passed\n\n" + "\n".join(passed))
        parts.append("`kinflow worktrees merge last --squash` takes these. Each was checked alone, so check again.")
    return "\n\n".join(parts)
