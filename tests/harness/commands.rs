use serde_json::{Value, json};

use crate::bench::assert_has;
use crate::common::{Sandbox, Started, script};

fn command(body: &str) -> String {
    format!("---\nkind: workflow\n---\n{}", script(body))
}

fn result_of(sandbox: &Sandbox, words: &[&str]) -> String {
    sandbox.kinflow(&[&["run", "--simulate", "--json"], words].concat()).result().to_owned()
}

#[test]
fn the_last_clean_script_is_saved_and_runs_by_name() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.kinflow(&["save", "mine"]).stderr, &["no script has run cleanly"]);
    sandbox.simulate("return 'good $ARGUMENTS ' + args", &[]);
    sandbox.simulate("await agent('x')\nreturn 'partial'", &["--fail-rate", "1"]);
    let failed = sandbox.simulate("raise ValueError(args)", &[]);
    assert_eq!(sandbox.kinflow(&["save", "mine", "--description", "a: \"b\""]).code, Some(0));
    assert_eq!(
        sandbox.read(".kin/commands/mine.md"),
        "---\nkind: workflow\ndescription: \"a: \\\"b\\\"\"\n---\nasync def main():\n    return 'good $ARGUMENTS ' + args\n"
    );
    assert_eq!(result_of(&sandbox, &["mine", "'; import os #"]), "good $ARGUMENTS '; import os #");
    for word in ["check", "plan", "ir"] {
        assert_eq!(sandbox.kinflow(&[word, "mine"]).code, Some(0), "{word}");
    }
    // Saving a saved command's run gives the same file.
    sandbox.kinflow(&["save", "copy", "--user", "--description", "a: \"b\""]);
    assert_eq!(
        sandbox.read(sandbox.home.join(".kin/commands/copy.md")),
        sandbox.read(".kin/commands/mine.md")
    );

    let again = ["save", "mine", "--run", failed.run_id()];
    assert_has(&sandbox.kinflow(&again).stderr, &["exists", "--force"]);
    assert_has(&sandbox.read(".kin/commands/mine.md"), &["good"]);
    sandbox.kinflow(&[&again[..], &["--force"]].concat());
    assert_has(&sandbox.read(".kin/commands/mine.md"), &["ValueError"]);
}

#[test]
fn save_writes_only_in_the_commands_folder() {
    let sandbox = Sandbox::new();
    sandbox.simulate("return 'x'", &[]);
    for name in ["../up", "a/b", ".hidden", "two words", "resume", ""] {
        assert_eq!(sandbox.kinflow(&["save", name]).code, Some(2), "{name}");
    }
    std::os::unix::fs::symlink(&sandbox.home, sandbox.workspace.join(".kin/commands")).unwrap();
    assert_has(&sandbox.kinflow(&["save", "mine"]).stderr, &["cannot write"]);
    assert!(!sandbox.home.join("mine.md").exists());
}

#[test]
fn a_name_goes_to_the_project_then_the_user_then_the_binary() {
    let sandbox = Sandbox::new();
    sandbox.write("research/notes.txt", "a folder hides no command");
    assert_has(&result_of(&sandbox, &["research", "why"]), &["[simulated]"]);
    sandbox.write(sandbox.home.join(".kin/commands/research.md"), command("return 'user'"));
    assert_eq!(result_of(&sandbox, &["research"]), "user");
    sandbox.write(".kin/commands/research.md", command("return 'project'"));
    assert_eq!(result_of(&sandbox, &["research"]), "project");
    assert_eq!(result_of(&sandbox, &[".kin/commands/research.md"]), "project");
    sandbox.write(".kin/commands/research.md", "---\nkind: workflow\n");
    assert_has(sandbox.kinflow(&["run", "research", "--simulate", "--json"]).error(), &["no closing `---`"]);
    assert_has(&sandbox.kinflow(&["run", "critiqe", "--simulate"]).stderr, &["`critique`"]);
}

#[test]
fn a_command_is_filtered_and_approved_like_any_script() {
    let sandbox = Sandbox::new();
    sandbox.write(".kin/commands/sly.md", command("import os\nreturn 'x'"));
    let diagnostic = &sandbox.kinflow(&["check", "sly", "--json"]).json["diagnostics"][0];
    assert_eq!((&diagnostic["file"], &diagnostic["line"]), (&json!(".kin/commands/sly.md"), &json!(5)));
    assert_eq!(sandbox.kinflow(&["run", "sly", "--simulate", "--json"]).ending(), ("rejected", 2));
    let flags = ["--json", "--model", "openai:m", "--base-url", "http://127.0.0.1:0/v1"];
    assert_has(sandbox.kinflow(&[&["run", "critique"], &flags[..]].concat()).error(), &["approval"]);
}

#[test]
fn files_are_read_as_people_write_them() {
    let sandbox = Sandbox::new();
    let body =
        script("return '''a\n```sh\nb\n```\n'''").replace("\n    ```", "\n```").replace("\n    b", "\nb");
    for file in [
        format!("\u{feff}---\nkind: workflow\n---\n{body}").replace('\n', "\r\n"),
        format!(
            "\n--- \ndescription: Note: not YAML\nkind: \"workflow\" # yes\n---\n\n```python\n{body}```\n"
        ),
        format!(
            "---\nKind: Workflow\n---\n# Mine\n\n```sh\nkinflow run mine\n```\n\n```python\n{body}```\nThat is all."
        ),
    ] {
        sandbox.write(".kin/commands/mine.md", &file);
        assert_eq!(result_of(&sandbox, &["mine"]), "a\n```sh\nb\n```\n    ", "{file}");
    }
    for (file, cause) in [
        (body.as_str(), "kind: workflow"),
        ("\n", "it is empty"),
        (
            "---\nkind: workflow\n---\nTwo:\n```python\nA = 1\n```\n```python\nasync def main(): pass\n```\n",
            "one fenced block",
        ),
        ("+++\nkind = 1\n+++\n", "`+++`"),
        ("---\nkind: flow\n---\n", "\"flow\""),
    ] {
        sandbox.write(".kin/commands/mine.md", file);
        assert_has(&sandbox.kinflow(&["run", "mine", "--simulate"]).stderr, &["mine.md", cause]);
    }
    sandbox.write(".kin/commands/mine.md", b"\xff\xfe-\0");
    assert_has(&sandbox.kinflow(&["run", "mine", "--simulate"]).stderr, &["save it as UTF-8"]);
}

#[test]
fn list_gives_each_source() {
    let sandbox = Sandbox::new();
    sandbox.write(".kin/commands/revise.md", "---\nkind: workflow\ndescription: >\n  Two\n  lines\n---\n");
    sandbox.write(".kin/commands/broken.md", "---\n");
    sandbox.write(".kin/commands/two words.md", "Hello");
    sandbox.write(sandbox.home.join(".kin/commands/greet.md"), "Say hello");
    sandbox.write(".claude/agents/terse.md", "---\nname: terse\n---\nBe brief.");
    sandbox.kinflow(&["init", "triage"]);
    let listing = sandbox.kinflow(&["list", "--json"]).json;
    let entry = |list: &str, name: &str| -> Value {
        listing[list].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
    };
    assert_eq!(entry("commands", "critique")["source"], "bundled");
    assert_eq!(entry("commands", "revise")["source"], ".kin/commands/revise.md");
    assert_eq!(entry("commands", "revise")["description"], "Two lines");
    assert_eq!(entry("commands", "greet")["source"], "~/.kin/commands/greet.md");
    assert!(entry("commands", "broken")["problem"].is_string());
    assert_has(entry("commands", "two words")["problem"].as_str().unwrap(), &["rename the file"]);
    assert_eq!(entry("packages", "triage")["source"], ".agents/workflows/triage");
    assert_eq!(entry("profiles", "terse")["source"], ".claude/agents/terse.md");
    assert_has(
        &sandbox.kinflow(&["list"]).stdout,
        &["Commands", "(prompt)", "error: ", "Profiles", "explorer"],
    );
}

#[test]
fn a_subfolder_has_the_commands_of_its_repository_and_of_nothing_above_that() {
    let sandbox = Sandbox::new();
    sandbox.write("../.kin/commands/critique.md", command("return 'from above'"));
    sandbox.write(".kin/commands/mine.md", command("return 'from the root'"));
    sandbox.write("src/deep/a.txt", "");
    let below = |words: &[&str]| {
        Started::new(sandbox.command(words).current_dir(sandbox.workspace.join("src/deep"))).finish()
    };
    assert_eq!(below(&["run", "mine", "--simulate"]).code, Some(2));
    sandbox.git(&["init", "-q"]);
    assert_eq!(below(&["run", "mine", "--simulate"]).stdout, "from the root\n");
    assert_has(&below(&["run", "critique", "--simulate"]).stdout, &["# Critique"]);
    assert_has(&below(&["list"]).stdout, &[" ../../.kin/commands/mine.md"]);
}

#[test]
fn an_older_script_is_never_saved_in_place_of_the_last() {
    let sandbox = Sandbox::new();
    sandbox.simulate("return 'older'", &[]);
    let profile = sandbox.write(".kin/agents/terse.md", "---\nname: terse\n---\nBe brief.");
    sandbox.simulate("return await agent('x', agentType='terse')", &[]);
    std::fs::remove_file(profile).unwrap();
    assert_has(&sandbox.kinflow(&["save", "mine"]).stderr, &["was not saved", "terse"]);
    assert!(!sandbox.workspace.join(".kin/commands/mine.md").exists());
}

#[test]
fn a_file_is_saved_with_its_docstring_if_it_passes_its_checks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "mine.py",
        "\u{feff}\"\"\"Greets.\"\"\"\r\nasync def main(name):\r\n    return 'hi ' + name\r\n",
    );
    assert_has(&sandbox.kinflow(&["save", "greet", "mine.py"]).stdout, &["saved mine.py"]);
    assert_eq!(
        sandbox.kinflow(&["run", "greet", "--simulate", "--param", "name=Ann"]).stdout.trim(),
        "hi Ann"
    );
    assert_has(&sandbox.kinflow(&["list"]).stdout, &["Greets.", "--param name: str"]);
    assert_eq!(sandbox.simulate("return await workflow('greet', name='Bo')", &[]).result(), "hi Bo");

    for (body, said) in [("return nothing", "nothing"), ("return await workflow('greet', name='x')", "greet")]
    {
        let refused = sandbox.kinflow(&["save", "greet", sandbox.script(body), "--force"]);
        assert_has(&refused.stderr, &["was not saved", said]);
    }
}
