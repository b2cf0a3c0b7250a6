- id: kinflow-check
  name: kinflow check
  description: Find the bugs in workflow scripts without running them.
  entry: kinflow check
  language: system
  files: (^|/)workflows/.*\.py$
