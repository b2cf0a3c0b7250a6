//! `kinflow check` as a command, and the examples.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::common::{Sandbox, script};
use crate::scripts_in;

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
    assert_eq!(warned.stderr, "1 workflow checked: 0 errors, 1 warning; --fix mends 1\n");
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
    assert!(
        unknown.code == Some(2) && unknown.stderr.contains("did you mean `late-binding`?"),
        "{}",
        unknown.stderr
    );
}

#[test]
fn the_examples_run_on_simulated_answers() {
    let sandbox = Sandbox::new();
    for (name, text) in scripts_in("examples") {
        assert_eq!(sandbox.simulate(&text, &["a.py b.py"]).ending(), ("done", 0), "{name}");
    }
}
