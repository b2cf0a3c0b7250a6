//! `kinflow check` as a command, and the examples.

#[path = "../common/mod.rs"]
mod common;

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::common::{Sandbox, script};

#[test]
fn errors_fail_the_check_and_warnings_do_not() {
    let sandbox = Sandbox::new();
    sandbox.write("warns.py", script("agent('a')\nreturn ''"));
    sandbox.write("fails.py", script("return 'é' + arg"));
    let warned = sandbox.kinflow(&["check", "warns.py"]);
    assert!(
        warned.code == Some(0) && warned.stdout.starts_with("warning[missing-await]"),
        "{}",
        warned.stdout
    );
    assert_eq!(warned.stderr, "1 workflow checked: 0 errors, 1 warning; --fix fixes 1\n");
    let failed = sandbox.kinflow(&["check", "fails.py", "--json"]);
    let expected = json!({"file": "fails.py", "line": 2, "column": 18, "severity": "error", "code": "unknown-name",
        "message": "`arg` is not defined", "help": "did you mean `args`?"});
    assert_eq!((failed.code, failed.json), (Some(1), json!({ "diagnostics": [expected] })));
    assert_eq!(sandbox.kinflow(&["check", "absent.py"]).code, Some(2));
}

#[test]
fn a_folder_gives_its_workflows_and_no_other_python() {
    let sandbox = Sandbox::new();
    sandbox.write("flows/deep/b.py", script("return b"));
    sandbox.write("flows/a.py", script("return a"));
    sandbox.write("flows/tool.py", "import os\n");
    sandbox.write("other/tool.py", "import os\n");
    sandbox.write(
        ".kin/commands/saved.md",
        format!("---\nkind: workflow\ndescription: d\n---\n{}", script("return c")),
    );
    let found = sandbox.kinflow(&["check", ".", "--json"]).json;
    let places: Vec<_> = found["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| format!("{}:{}", found["file"].as_str().unwrap(), found["line"]))
        .collect();
    assert_eq!(places, ["./.kin/commands/saved.md:6", "./flows/a.py:2", "./flows/deep/b.py:2"]);
    let empty = sandbox.kinflow(&["check", "other"]);
    assert!(
        empty.code == Some(2) && empty.stderr.contains("there is no workflow in other"),
        "{}",
        empty.stderr
    );
}

#[test]
fn a_file_that_cannot_be_read_stops_no_other_in_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("a.py", b"async def main(): return '\xe9'\n");
    sandbox.write("b.py", script("return b"));
    let found = sandbox.kinflow(&["check", "--json"]);
    let codes = [0, 1].map(|index| found.json["diagnostics"][index]["code"].as_str());
    assert_eq!((found.code, codes), (Some(1), [Some("unreadable"), Some("unknown-name")]), "{found:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_in_a_folder_need_not_be_utf_8() {
    use std::os::unix::ffi::OsStrExt;
    let (sandbox, name) = (Sandbox::new(), std::ffi::OsStr::from_bytes(b"caf\xe9.py"));
    sandbox.write(name, script("return agent('a')"));
    let command = format!("---\nkind: workflow\ndescription: d\n---\n{}", script("return ''"));
    sandbox.write(std::ffi::OsStr::from_bytes(b"caf\xe9/.kin/commands/saved.md"), command);
    assert_eq!(sandbox.kinflow(&["check", "--fix"]).code, Some(0));
    assert_eq!(sandbox.read(name), script("return await agent('a')"));
}

#[test]
fn github_annotations_take_one_line_each() {
    let sandbox = Sandbox::new();
    sandbox.write("a,b.py", script(r"return await agent('a', agentType='100%\n::stop-commands::x')"));
    let printed = sandbox.kinflow(&["check", "a,b.py", "--format", "github"]).stdout;
    let start = "::error file=a%2Cb.py,line=2,col=39,title=unknown-profile::there is no profile `100%25\u{fffd}::stop";
    assert!(printed.starts_with(start) && printed.lines().count() == 1, "{printed}");
}

#[test]
fn fix_keeps_the_link_and_the_mode_and_leaves_a_saved_command_alone() {
    let sandbox = Sandbox::new();
    let text = script("return agent('a')");
    let path = sandbox.write("real.py", &text);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o750)).unwrap();
    std::os::unix::fs::symlink(&path, sandbox.workspace.join("link.py")).unwrap();
    assert_eq!(sandbox.kinflow(&["check", "--fix", "link.py"]).code, Some(0));
    assert_eq!(sandbox.read("real.py"), script("return await agent('a')"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    let command = format!("---\nkind: workflow\ndescription: d\n---\n{text}");
    sandbox.write("saved.md", &command);
    assert_eq!(
        (sandbox.kinflow(&["check", "--fix", "saved.md"]).code, sandbox.read("saved.md")),
        (Some(1), command)
    );
}

#[test]
fn explain_prints_a_rule_or_the_nearest_code() {
    let sandbox = Sandbox::new();
    assert!(sandbox.kinflow(&["check", "--explain", "late-binding"]).stdout.contains("lambda f=f:"));
    let unknown = sandbox.kinflow(&["check", "--explain", "late-bindings"]);
    assert!(unknown.code == Some(2) && unknown.stderr.contains("'late-binding'"), "{}", unknown.stderr);
}

#[test]
fn the_examples_run_on_simulated_answers() {
    let sandbox = Sandbox::new();
    let paths = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension() == Some("py".as_ref())) {
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(sandbox.simulate(&text, &["a.py b.py"]).ending(), ("done", 0), "{path:?}");
    }
}

#[test]
fn modern_syntax_gives_cpythons_results() {
    let text = r#"
size = "module"
async def main():
    d, xs, w, match, case, ﬁ = {"k": 1.5}, ["a", "b"], 6, [1], 2, 3
    size = "function"
    class Holder:
        size = size
    match xs,:
        case [[first, *_]]: case: int = 3
    match[0] += 1if case else 0
    return "|".join([
        f"{d["k"]:>{w}.{len(xs)}f}", f"{"\n".join(f"{x!r}" for x in xs)}", f"{w = }{w=:>3}{xs[0]=!s}", f"{{{w}}}",
        "a" f"{w}" 'b' rf"\d{w}\{w}", f"{w
            + 1  # a comment with a } and a "
        }", f"{w:=^5}{(v := 2)}{w != 2}", f"\N{BULLET}{'\''}", f"""{f'{f"{w}"}'}""", f"", f"{*xs,}", f"{ {'a': w}['a'] }",
        Holder.size, first, str([fi, match, case, 0x_f, 1_0.e1, 00]),
    ])
"#;
    let expected = "  1.50|'a'\n'b'|w = 6w=  6xs[0]=a|{6}|a6b\\d6\\6|7|==6==2True|•'|6||('a', 'b')|6|module|a|[3, [2], 3, 15, 100.0, 0]";
    assert_eq!(Sandbox::new().simulate(text, &[]).result(), expected);
}

#[test]
fn a_warning_fails_the_check_when_it_is_denied() {
    let sandbox = Sandbox::new();
    sandbox.write("warns.py", script("agent('a')\nreturn ''"));
    sandbox.write("clean.py", script("agent('a')  # noqa\nreturn ''"));
    assert_eq!(sandbox.kinflow(&["check", "warns.py", "--deny-warnings"]).code, Some(1));
    assert_eq!(sandbox.kinflow(&["check", "clean.py", "--deny-warnings"]).code, Some(0));
}

#[test]
fn the_stubs_that_it_prints_are_the_ones_that_are_shipped() {
    let printed = Sandbox::new().kinflow(&["check", "--stubs"]);
    assert_eq!(printed.stdout, include_str!("../../stubs/__builtins__.pyi"));
}
