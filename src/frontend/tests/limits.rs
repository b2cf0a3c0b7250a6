//! Large and deep scripts. Each test runs on a test thread's usual stack of 2 MiB.

use crate::frontend::{MAX_SOURCE_BYTES, Source};

use super::{diagnostics, rendered};

fn returning(expression: &str) -> String {
    format!("async def main():\n    x = args\n    return str({expression})\n")
}

fn nested(open: &str, close: &str, depth: usize) -> String {
    returning(&format!("{}x{}", open.repeat(depth), close.repeat(depth)))
}

fn blocks(header: &str, depth: usize) -> String {
    let headers: String = (1..=depth).map(|level| format!("{}{header}\n", " ".repeat(level))).collect();
    format!("async def main():\n{headers}{}pass\n return ''\n", " ".repeat(depth + 1))
}

#[test]
fn scripts_within_the_limits_compile() {
    let scripts = [
        nested("[", "]", 98),
        nested("f'{", "}'", 60),
        nested("not ", "", 190),
        nested("lambda: ", "", 190),
        nested("1 if x else ", "", 190),
        nested("[x for x in ", "]", 90),
        nested("", " + x", 1100),
        nested("", ".strip()", 550),
        nested("", " or x", 5000),
        blocks("for _ in args:", 98),
        blocks("while args:", 98),
        blocks("def f():", 98),
        format!(
            "async def main():\n    if args: pass\n{}    return ''\n",
            "    elif args == 'a': pass\n".repeat(5000)
        ),
        format!("async def main():\n    {}x{} = args\n    return ''\n", "[".repeat(99), "]".repeat(99)),
    ];
    for text in scripts {
        super::compile(&text);
    }
}

#[test]
fn scripts_past_a_limit_are_refused_with_the_line_and_the_limit() {
    let scripts = [
        (nested("(", ")", 100_000), 3, "100 levels"),
        (nested("f'{", "}'", 100_000), 3, "100 levels"),
        (nested("-", "", 100_000), 3, "200 levels"),
        (nested("lambda a, b: ", "", 5_000), 3, "200 levels"),
        (nested("x ** ", "", 20_000), 3, "200 levels"),
        (nested("", "+x", 20_000), 3, "1200 levels"),
        (nested("", "[0]", 20_000), 3, "1200 levels"),
        (returning(&format!("[x {}]", "for x in x ".repeat(5_000))), 3, "200 levels"),
        (returning(&"9".repeat(5_000)), 3, "4300 digits"),
        (returning(&"x".repeat(1_001)), 3, "1000 bytes"),
        (blocks("if args:", 101), 102, "100 levels"),
        (returning(&format!("'{}'", "é".repeat(MAX_SOURCE_BYTES))), 3, "1 MiB"),
    ];
    for (text, line, limit) in scripts {
        let shown = rendered(&text);
        assert!(shown.starts_with("error[too-large]") && shown.len() < 1500, "{shown}");
        assert!(shown.contains(limit) && shown.contains(&format!("flow.py:{line}:")), "{shown}");
    }
}

#[test]
fn a_deep_tree_before_a_syntax_error_is_dropped_safely() {
    assert_eq!(diagnostics(&(nested("-", "", 100_000) + "= 1\n"))[0].code, "syntax");
}

#[test]
fn the_column_is_true_on_a_huge_line() {
    let shown = rendered(&returning(&format!("'{}' + nothing", "é".repeat(100_000))));
    assert!(shown.contains("flow.py:3:100021") && shown.contains("nothing") && shown.len() < 1500, "{shown}");
}

#[test]
fn errors_come_before_warnings_when_there_are_too_many_to_show() {
    let text = format!("async def main():\n{}    return nothing\n", "    agent('a')\n".repeat(500));
    let found = diagnostics(&text);
    assert_eq!((found.len(), found[99].code), (100, "unknown-name"));
}

#[test]
fn an_elif_chain_that_binds_in_each_test_uses_up_the_budget() {
    let arms: String = (0..2000).map(|n| format!("    elif (v{n} := args): pass\n")).collect();
    let source =
        Source::new("flow.py", &format!("async def main():\n    if args: pass\n{arms}    return ''\n"));
    assert_eq!(super::compile(source.text()).outline.agents.max, None);
}

#[test]
fn helpers_that_multiply_use_up_the_budget_and_the_script_is_told_where() {
    let helpers: String = (1..15)
        .map(|n| format!("def f{n}(x): return [{}]\n", format!("f{}(x), ", n - 1).repeat(9)))
        .collect();
    let text = format!(
        "def f0(x): return x\n{helpers}async def main():\n    call = agent('a')\n    f14(1)\n    return await call\n"
    );
    let found: Vec<_> = diagnostics(&text)
        .iter()
        .map(|found| (found.code, found.is_error(), &text[found.span.start as usize..][..6]))
        .collect();
    assert_eq!(found, [("partly-checked", false, "f14(1)")]);
}

#[test]
fn helpers_that_all_call_each_other_stay_within_the_budget() {
    let calls: String = (0..12).map(|n| format!("f{n}(x - 1), ")).collect();
    let helpers: String = (0..12).map(|n| format!("def f{n}(x): return x and [{calls}]\n")).collect();
    let found =
        diagnostics(&format!("{helpers}async def main():\n    f0(len(args))\n    return args.trim()\n"));
    assert_eq!(found.iter().map(|found| found.code).collect::<Vec<_>>(), ["unknown-method"]);
}
