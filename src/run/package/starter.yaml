schemaVersion: 1
workflow:
  id: ID
  name: ID

nodes:
  - id: survey
    kind: agent
    runtime: codex # or claude-code; --model overrides it
    access: read_only
    prompt: Describe what this folder holds and how its parts fit together.
    output:
      type: text

  - id: suggest
    kind: agent
    runtime: codex
    access: read_only
    prompt: From the survey in your inputs, suggest the most useful next step, and say why.
    output:
      type: text

edges:
  - from: survey
    to: suggest
    input: survey
