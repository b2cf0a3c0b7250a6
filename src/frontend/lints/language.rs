//! The documentation of the errors that the parser and the filter find.

use super::Rule;

pub static SYNTAX: Rule = Rule {
    code: "syntax",
    summary: "text that is not Python 3.12",
    explanation: "Always an error. Parsing stops at the first mistake in the grammar, so there may be more behind it.",
    example: Some((
        "async def main():\n    return str(await parallel([lambda: await agent(\"Review a.py.\")]))\n",
        "async def main():\n    return str(await parallel([lambda: agent(\"Review a.py.\")]))\n",
    )),
    check: |_| {},
};

pub static UNSUPPORTED: Rule = Rule {
    code: "unsupported",
    summary: "Python that a script cannot use",
    explanation: "Always an error. A script runs in a closed namespace and must behave the same on resume, so it has no `import`,\n\
        no `with` and no special methods but `__init__`, `__str__` and `__repr__`. [The language](language.md) lists what is in and out.",
    example: Some((
        "import json\n\nasync def main():\n    return json.dumps(args.split())\n",
        "async def main():\n    return json.dumps(args.split())\n",
    )),
    check: |_| {},
};

pub static MISSING_MAIN: Rule = Rule {
    code: "missing-main",
    summary: "a script without `async def main()`",
    explanation: "Always an error. The run calls `main` by itself, and gives its parameters by name.",
    example: Some(("def main(args):\n    return args\n", "async def main():\n    return args\n")),
    check: |_| {},
};

pub static TOO_LARGE: Rule = Rule {
    code: "too-large",
    summary: "a script past a limit of size or nesting",
    explanation: "Always an error. A script may have 1 MiB, and 100 levels of brackets or of indentation.\n\
        [The language](language.md#limits) lists all the limits.",
    example: None,
    check: |_| {},
};
