schemaVersion: 1
workflow:
  id: fix-issue
  name: Fix an issue
parameters: [issue]

nodes:
  - id: judge
    kind: agent
    runtime: codex
    access: read_only
    parameters: [issue]
    prompt: Read the code that the issue in your inputs is about, and decide whether it reports a bug.
    output: { type: choice, choices: [bug, other] }

  - id: repair
    kind: loop
    maxIterations: 2
    body:
      nodes:
        - id: edit
          kind: agent
          runtime: codex
          access: workspace_write
          workspace: fix
          parameters: [issue]
          prompt: Fix the issue in your inputs, heeding the review if there is one. Say what you changed.
          output: { type: text }
        - id: review
          kind: agent
          runtime: claude-code
          access: read_only
          workspace: fix
          prompt: Review the uncommitted change that your inputs describe. List what must still be mended.
          output: { type: text }
          retry: { maxAttempts: 3, initialBackoffMs: 1000, maxBackoffMs: 10000, safeToRepeat: true }
        - id: decide
          kind: agent
          runtime: codex
          access: read_only
          prompt: Choose pass if the review in your inputs leaves nothing to mend.
          output: { type: choice, choices: [pass, revise] }
      edges:
        - { from: edit, to: review, input: change }
        - { from: review, to: decide, input: review }
    decision: { node: decide, passChoice: pass, reviseChoice: revise }
    feedback: { from: review, to: edit, input: review }
    result: { node: edit }

  - id: reply
    kind: agent
    runtime: codex
    access: read_only
    join: any
    parameters: [issue]
    prompt: Draft a short reply to the issue in your inputs. Describe the fix if there is one, or else say why it is no bug.
    output: { type: text }

edges:
  - { from: judge, to: repair, when: { choice: bug } }
  - { from: judge, to: reply, when: { choice: other } }
  - { from: repair, to: reply, input: fix }
