schemaVersion: 1
workflow:
  id: change-review
  name: Change review

nodes:
  - id: defects
    kind: agent
    runtime: codex
    access: read_only
    prompt: Read the uncommitted change with its callers. Report each input on which it goes wrong.
    output: { type: json, schema: schemas/findings.json }

  - id: security
    kind: agent
    runtime: claude-code
    access: read_only
    prompt: Read the uncommitted change. Report each place where untrusted data can do harm.
    output: { type: json, schema: schemas/findings.json }

  - id: verdict
    kind: agent
    runtime: codex
    access: read_only
    prompt: Check the findings in your inputs against the code, and say whether the change can be committed.
    output: { type: text }

  - id: accept
    kind: approval
    question: Accept the verdict?

edges:
  - { from: defects, to: verdict, input: defects }
  - { from: security, to: verdict, input: security }
  - { from: verdict, to: accept }
