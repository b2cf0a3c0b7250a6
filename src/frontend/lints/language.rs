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
    explanation: "Always an error. A script runs in a closed namespace and must repeat itself on resume, so it has no `import`,\n\
        no `with` and no special methods but `__init__`. [The language](language.md) lists what is in and out.",
    example: Some((
        "import json\n\nasync def main():\n    return json.dumps(args.split())\n",
        "async def main():\n    return json.dumps(args.split())\n",
    )),
    check: |_| {},
};

pub static MISSING_MAIN: Rule = Rule {
    code: "missing-main",
    summary: "a script without `async def main()`",
    explanation: "Always an error. The run calls `main` by itself, without arguments, and its string is the result.",
    example: Some(("def main(args):\n    return args\n", "async def main():\n    return args\n")),
    check: |_| {},
};

pub static TOO_LARGE: Rule = Rule {
    code: "too-large",
    summary: "a script past a limit of size or nesting",
    explanation: "Always an error.\n\n\
        | what | limit |\n\
        |---|---|\n\
        | source | 1 MiB |\n\
        | open brackets; levels of indentation | 100 each |\n\
        | blocks and expressions inside each other | 200 |\n\
        | the same, counting each link of `a + b + c` or `a.b().c()` | 1,200 |\n\
        | bytes in a name | 1,000 |\n\
        | digits in an integer literal | 4,300 |",
    example: None,
    check: |_| {},
};
