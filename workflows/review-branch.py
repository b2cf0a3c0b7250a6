"""Review each file that this branch changes, and fail on a confirmed severe defect.

The text after the name is added to the reviewers' brief. `base` is by default the first of `origin/HEAD`, `main`,
`master` and `origin/main` that exists; `HEAD` reviews the uncommitted changes. `fail_on` is `critical`, `high`,
`medium`, `low` or `none`.
"""

SEVERITIES = ["critical", "high", "medium", "low"]
USUAL_BASES = ["refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master", "refs/remotes/origin/main"]
LOCK_FILE = r"(^|/)([^/]*\.lock|package-lock\.json|pnpm-lock\.yaml|go\.sum)$"
MOST_NAMED_FILES = 200

LIST_CHANGES = """set -o pipefail
git -c core.quotePath=false diff --relative -M --raw --numstat "$1" -- |
{ LC_ALL=C number=0 size=0; while IFS= read -r line; do
    (( ++number < $2 || size > 25000 )) && continue
    (( (size += ${#line} + 1) > 25000 )) && line="next $number"
    printf '%s\\n' "$line"
done; :; }
"""

FINDINGS = {
    "type": "object",
    "properties": {
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "severity": {"type": "string", "enum": SEVERITIES},
                    "location": {"type": "string", "description": "path:line"},
                    "title": {"type": "string", "description": "The defect, in one line"},
                    "evidence": {"type": "string", "description": "The input or the events that go wrong, and how"},
                    "fix": {"type": "string"},
                },
                "required": ["severity", "location", "title", "evidence", "fix"],
            },
        },
    },
    "required": ["findings"],
}

VERDICT = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "description": "What you read, and what it shows"},
        "confirmed": {"type": "boolean", "description": "True if the defect is real and this change brought it"},
        "severity": {"type": "string", "enum": SEVERITIES},
    },
    "required": ["reason", "confirmed", "severity"],
}

SCALE = """Critical is lost data, a breach or an outage in normal use. High is a wrong result that users will meet.
Medium needs unusual conditions. Low is worth mending when someone is nearby."""

REVIEW = f"""Review one file of a branch. Other reviewers have the other files.
Report only defects that this change brings: wrong results, unhandled input, races, weaknesses, callers that it breaks.
Read the file and its callers before you judge. No findings is a good answer if it is true.
{SCALE}"""

CHALLENGE = f"""A reviewer of a branch reports the defect below. Try to refute it: read the code, its callers and its
tests, and look for the check that prevents it. Confirm it only if you can follow the failure step by step.
Judge its severity yourself. {SCALE}"""


def output_of(done):
    if done["code"] != 0:
        raise WorkflowError(f"git failed: {done['output'].strip()}")
    return done["output"]


async def usual_base():
    known = output_of(await shell(["git", "for-each-ref", "--format=%(refname)", *USUAL_BASES])).split()
    return next((name for name in USUAL_BASES if name in known), "main")


def unquoted(path):
    """Git quotes a name that holds a tab, a line end, a quote or a backslash."""
    return json.loads(path) if path.startswith('"') else path


async def listing_of(start):
    """A command's output is cut at 30 KB, so this asks for it a page at a time."""
    listing, first = "", "1"
    while first:
        page = output_of(await shell(["bash", "-c", LIST_CHANGES, "list", start, first], label="list the changes"))
        more = re.search(r"(?m)^next (\d+)\n", page)
        first = more.group(1) if more else ""
        listing += page
    return listing


async def changed_files(start):
    """Each change as its paths, the new one last, and why it needs no review, if it needs none."""
    listing = await listing_of(start)
    if listing.startswith("[simulated]"):
        return [(["example.py"], "")]
    entries = re.findall(r"(?m)^:\d+ \d+ \w+ \w+ (\w+)\t(.+)$", listing)
    added_lines = re.findall(r"(?m)^(\d+|-)\t(?:\d+|-)\t", listing)
    if len(entries) != len(added_lines):
        raise WorkflowError("the files changed while they were listed; run it again")
    changes = []
    for (status, names), added in zip(entries, added_lines):
        paths = [unquoted(name) for name in names.split("\t")]
        reason = ""
        if added == "-":
            reason = "binary"
        elif status == "R100":
            reason = "only renamed"
        elif re.search(LOCK_FILE, paths[-1]):
            reason = "a lock file"
        changes.append((paths, reason))
    return changes


async def review(paths, start, brief):
    """Each finding in one file, with its verdict. That is None if the challenger failed."""
    path = paths[-1]
    diff = output_of(
        await shell(["git", "--literal-pathspecs", "diff", "--relative", "-M", "--no-color", "--no-ext-diff",
                     "--no-textconv", start, "--", *paths], label=f"diff {path}")
    )
    change = f"The change to {path}:\n{diff}"
    found = await agent(
        f"{brief}\n\n{change}", agentType="critic-code", schema=FINDINGS, label=f"review {path}", check=True
    )
    verdicts = await parallel([
        agent(
            f"{CHALLENGE}\n\n{change}\n\nThe report: {each['title']} ({each['location']})\n{each['evidence']}",
            agentType="critic-code",
            schema=VERDICT,
            label=f"challenge {path} {number}",
        )
        for number, each in enumerate(found["findings"], 1)
    ])
    return list(zip(found["findings"], verdicts))


def headline(finding):
    return f"- **{finding['title']}** (`{finding['location']}`)"


def describe(finding):
    return f"{headline(finding)}\n  {finding['evidence']}\n  Fix: {finding['fix']}"


def section(title, lines):
    return [f"## {title} ({len(lines)})\n\n" + "\n".join(lines)] if lines else []


async def main(base="", fail_on="high"):
    if fail_on not in SEVERITIES + ["none"]:
        raise WorkflowError(f"fail_on must be {', '.join(SEVERITIES)} or none")
    failing = [] if fail_on == "none" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]

    phase("files")
    base = base or await usual_base()
    found = await shell(["git", "merge-base", "--end-of-options", base, "HEAD"])
    if found["code"] != 0:
        raise WorkflowError(
            f"HEAD has no merge base with {base}; give --param base=BRANCH, and in a shallow clone fetch its "
            f"history first. {found['output']}".strip()
        )
    start = found["output"].split()[-1]
    changes = await changed_files(start)
    if not changes:
        return f"Nothing has changed since {base}."
    wanted = [paths for paths, reason in changes if not reason]

    phase("review")
    brief = REVIEW + (f"\nThe user adds: {args.strip()}" if args.strip() else "")
    brief += "\n\nThe branch changes:\n" + "\n".join(paths[-1] for paths, _ in changes[:MOST_NAMED_FILES])
    if len(changes) > MOST_NAMED_FILES:
        brief += f"\nand {len(changes) - MOST_NAMED_FILES} more files"
    results = await parallel([lambda paths=paths: review(paths, start, brief) for paths in wanted])

    phase("report")
    missed = [f"- {paths[-1]}" for paths, result in zip(wanted, results) if result is None]
    judged = [pair for result in results if result is not None for pair in result]
    confirmed = [(each, verdict["severity"]) for each, verdict in judged if verdict and verdict["confirmed"]]
    unchallenged = [describe(each) for each, verdict in judged if verdict is None]
    refuted = [
        f"{headline(each)}: {verdict['reason']}" for each, verdict in judged if verdict and not verdict["confirmed"]
    ]

    parts = [f"# Review against {base}", f"Reviewed {len(wanted) - len(missed)} of {len(changes)} changed files."]
    parts += section("NOT reviewed, because the review failed", missed)
    for severity in SEVERITIES:
        parts += section(severity.capitalize(), [describe(each) for each, rank in confirmed if rank == severity])
    parts += section("NOT confirmed or refuted, because the challenger failed", unchallenged)
    if not (missed or confirmed or unchallenged):
        parts.append("No confirmed findings.")
    parts += section("Refuted", refuted)
    parts += section("Skipped", [f"- {paths[-1]}: {reason}" for paths, reason in changes if reason])
    severe = [each for each, rank in confirmed if rank in failing]
    if severe:
        fail(f"confirmed findings of severity {fail_on} or worse: {len(severe)}")
    return "\n\n".join(parts)
