#!/bin/sh
# Fills the current folder with the repository that the stored runs were made in. The dates are
# fixed, so its commits always have the same names.
set -eu
export GIT_AUTHOR_DATE='2026-01-02T23:30:00-0500' GIT_COMMITTER_DATE='2026-01-02T23:30:00-0500'
git init -q -b main
git config user.name Test
git config user.email test@example.com

mkdir -p src .claude/agents .claude/skills/style .agents/workflows/triage
printf 'def add(a, b):\n    c = a\n    d = b\n    e = c\n    f = d\n    return e + f\n' > src/add.py
printf '# Notes\n\nNaïve sums.\n' > NOTES.md
printf 'old\n' > gone.txt
seq 40 > numbers.txt
printf -- '---\nname: auditor\ndescription: Audits sums\ntools: Read, Grep\nmaxTurns: 9\n---\nAudit.\n' > .claude/agents/auditor.md
printf -- '---\nname: scribe\ndescription: Takes notes\nmodel: haiku\n---\nTake notes.\n' > .claude/agents/scribe.md
printf -- '---\nname: style\ndescription: How to write\n---\nBe brief.\n' > .claude/skills/style/SKILL.md
printf -- '---\nname: triage\ndescription: Sorts a report\n---\nUse it on reports.\n' > .agents/workflows/triage/WORKFLOW.md
cat > .agents/workflows/triage/WORKFLOW.yaml <<'END'
schemaVersion: 1
workflow: { id: triage, name: Triage }
parameters: [focus]
nodes:
  - id: read
    kind: agent
    runtime: codex
    access: read_only
    parameters: [focus]
    prompt: 'call read_file {"path": "NOTES.md"}'
    output: { type: text }
  - id: route
    kind: agent
    runtime: codex
    access: read_only
    prompt: 'say {"choice": "fix"}'
    output: { type: choice, choices: [fix, drop] }
  - { id: drop, kind: agent, runtime: codex, access: read_only, prompt: say Dropped., output: { type: text } }
  - { id: fix, kind: agent, runtime: codex, access: read_only, prompt: 'say {"steps": 2}', output: { type: json } }
  - { id: report, kind: agent, runtime: codex, access: read_only, prompt: fail, output: { type: text } }
edges:
  - { from: read, to: route, input: notes }
  - { from: route, to: fix, when: { choice: fix } }
  - { from: route, to: drop, when: { choice: drop } }
  - { from: fix, to: report, input: plan }
END
git add -A
git commit -qm 'Add the sums'

git checkout -qb topic
sed 's/e + f/f + e/' src/add.py > src/next.py
mv src/next.py src/add.py
git mv numbers.txt counted.txt
git commit -qam 'Swap the operands' -m 'It reads better.'

rm gone.txt
printf 'More.\n' >> NOTES.md
printf 'staged\n' > src/staged.txt
git add src/staged.txt
printf 'no line end' > new.txt
