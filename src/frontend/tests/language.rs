//! Parsing, scopes and the filter.

use super::script;
use super::{diagnostics, expect_marked, rendered, snapshot, split};

#[test]
fn javascript_is_named() {
    let found = diagnostics("export const meta = { name: 'review' }\nreturn await agent(`List ${args}`)\n");
    assert!(found[0].help.as_ref().is_some_and(|help| help.contains("looks like JavaScript")), "{found:?}");
}

#[test]
fn syntax_errors_say_what_to_write() {
    let snippets = r#"
        if args
            return "a"
        ---
        if args = "x":
            return "a"
        ---
        files = ["a.py", "b.py"
        return ""
        ---
        files = ["a.py", "b.py")
        ---
        return "unclosed
        ---
        return “curly”
        ---
        if args && True:
            return ""
        ---
        const files = []
        ---
        f = x => x
        ---
        if args:
        return ""
        ---
        x = 1
          y = 2
        ---
        return f"Answer as {"ok": true"
        ---
        return f"a } b"
        ---
        return f"{}"
        ---
        return "C:\users"
        ---
        return str(await parallel([async lambda: agent("a")]))
        ---
        def helper():
            return await agent("a")
        return helper()
        ---
        return "".join(await agent(x) for x in args)
        ---
        return str(sorted(x for x in args, key=len))
    "#;
    let whole = ["```python\nasync def main():\n    return ''\n```\n", "result = await agent('a')\n", ""];
    snapshot("syntax_errors", split(snippets).chain(whole.map(String::from)));
}

#[test]
fn what_is_left_out_says_what_to_write() {
    let snippets = r#"
        import asyncio, json
        from collections import Counter, deque
        from typing import Any

        async def main():
            return json.dumps(await asyncio.gather(agent("a")))

        if __name__ == "__main__":
            asyncio.run(main())
        ---
        with open("notes.txt") as notes:
            text = eval(notes.read())
        return str([getattr(text, "a"), time.time(), random.random(), id(text), input(), 1j, true])
        ---
        class Finding(dict):
            def __repr__(self):
                return "{0.__class__}".format(self.__dict__) + super().__repr__()
        return args.encode("utf-16")
        ---
        return "\ud83d\ude00"
    "#;
    snapshot("filter", split(snippets));
}

#[test]
fn what_cpython_refuses_to_compile_is_refused() {
    let lines = [
        "1 = x",
        "f() = 1",
        "a + b += 1",
        "a, b += 1",
        "a, b: int = 1, 2",
        "*a = []",
        "*a, *b = []",
        "x = *args",
        "del f()",
        "del *args",
        "for 1 in []: pass",
        "[0 for 1 in []]",
        "break",
        "continue",
        "def f(a, a): pass",
        "def f(a=1, b): pass",
        "def f(**): pass",
        "def f(*, **k): pass",
        "f(a=1, a=2)",
        "f(a=1, 2)",
        "f(**{}, *[])",
        "nonlocal nothing",
        "x = 1; global x",
        "[(i := 0) for i in []]",
        "[i for i in (j := [])]",
        "[(yield) for i in []]",
        "[*i for i in []]",
        "x = 01",
        "x = 1_",
        "x = 1__0",
        "x = 0x",
        "x = 1a",
        "x = 1._0",
        "x = b'é'",
        "x = b'a' f'b'",
        "x = f'a' b'b'",
        "x = args f'a'",
        "x = f'{args!x}'",
        "x = f'{args!}'",
        "x = f'{args'",
        "x = f'{*args}'",
        "x = f'{lambda: 1}'",
        "x = '\\N{NO SUCH NAME}'",
        "x = 😀",
        "x = 1 \\ 2",
        "class C: return",
        "class C: [(a := 1) for _ in []]",
        "def f(a):\n    global a",
        "def f():\n    global a\n    nonlocal a",
        "for _ in []:\n    def f(): break",
        "while 1:\n    pass\nelse:\n    break",
        "try: pass\nexcept: pass\nexcept ValueError: pass",
        "if 1:\n\tx = 1\n        y = 2",
    ];
    let cases = ["a", "_", "a | 1"].map(|pattern| format!("case {pattern}: pass\n    case 2"));
    let patterns = [
        "[a, a]",
        "[*a, *b]",
        "*a",
        "[a] | [b]",
        "{'a': 1, 'a': 2}",
        "{**_}",
        "int(a=1, a=2)",
        "1 + 2",
        "f'a'",
        "1 as _",
    ];
    let matches = cases.into_iter().chain(patterns.map(|pattern| format!("case {pattern}")));
    for body in lines
        .map(String::from)
        .into_iter()
        .chain(matches.map(|case| format!("match args:\n    {case}: pass")))
    {
        let text = format!("async def main():\n    {}\n    return ''\n", body.replace('\n', "\n    "));
        assert!(diagnostics(&text).iter().any(|found| found.code == "syntax"), "{text}{}", rendered(&text));
    }
}

#[test]
fn the_filter_reports_every_line_and_nothing_else() {
    expect_marked(
        r#"
        import os  #! error unsupported
        path = os.path.join("a", "b")
        x = ().__class__  #! error unsupported
        y = 2 @ 3  #! error unsupported
        type Names = list[str]  #! error unsupported
        async for item in [args]:  #! error unsupported
            log(nothing)  #! error unknown-name
        return path
        ---
        async def numbers():
            yield 1  #! error unsupported
        class Base: pass
        class Derived(Base): pass  #! error unsupported
        class Both(ValueError, KeyError): pass  #! error unsupported
        return args.encode(args).decode("utf8")  #! error unsupported
        ---
        class Refusal(ValueError):
            def __init__(self, why: Unknown) -> AlsoUnknown:
                super().__init__(why)
        class Plain(object):
            def encode(self, value): return value
        ranks = {"a": 1}
        Plain().encode(args)
        return type(Refusal("import os")).__name__ + max(ranks, key=ranks.__getitem__) + "{{0.__x}}".format()
        ---
        class Holder:
            size = 1
            def get(self):
                return size  #! error unknown-name
        squares = [n * n for n in range(3)]
        return str(n)  #! error unknown-name
        "#,
    );
}

#[test]
fn formats_and_encodings_are_refused_in_their_other_spellings_too() {
    expect_marked(
        r#"
        str.format("{0.__class__}", args)  #! error unsupported
        str(bytes(args, "utf-16"), "utf-8")  #! error unsupported
        return str(args.encode(), encoding="latin-1")  #! error unsupported
        "#,
    );
}

#[test]
fn a_byte_order_mark_crlf_and_tabs_change_nothing() {
    let clean = script("text = f'''a\n{args}'''\nif text:\n    return f'{txet}'\nreturn ''");
    let place = |text: &str| rendered(text).lines().take(2).collect::<Vec<_>>().join("\n");
    assert!(place(&clean).contains("flow.py:5:19"), "{}", rendered(&clean));
    for variant in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(rendered(&variant), rendered(&clean));
    }
    assert!(place(&clean.replace("    ", "\t")).contains("flow.py:5:13"));
    assert_eq!(diagnostics("async def main():\n    \t\n  \t# note\n    return ''\n\x0c"), []);
}

#[test]
fn a_terminal_obeys_nothing_from_the_source() {
    let text = rendered(&script("return await agent('\x1b[2J\u{9b}\u{202e}', {'\\x1b]0;title\\x07\\n': 1})"));
    assert!(
        text.contains("unknown-option")
            && !text.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')),
        "{text:?}"
    );
}
