use std::sync::Arc;

use serde_json::json;

use super::bench::{Agent, Bench, assert_has};
use crate::agent::tools::{Mode, Workspace, builtin_tools};

#[test]
fn every_tool_has_a_description_and_a_plain_schema() {
    for tool in builtin_tools() {
        let schema = tool.schema();
        assert!(crate::agent::Profile::check_tool_name(tool.name()).is_ok());
        assert!(tool.description().len() > 20 && schema["type"] == "object", "{}", tool.name());
        assert!(jsonschema::validator_for(&schema).is_ok());
        for keyword in ["$ref", "anyOf", "oneOf", "\"null\"", "\"format\""] {
            assert!(!schema.to_string().contains(keyword), "{schema}");
        }
    }
}

#[tokio::test]
async fn bad_arguments_say_what_is_expected() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Ask);
    assert_has(&agent.call("read_file", json!({})).await, "missing field `path`");
    assert_has(&agent.call("read_file", json!({"path": "a", "start": 3})).await, "`offset`");
    assert_has(&agent.call("read_file", json!({"path": "a\0b"})).await, "error: ");
    assert_eq!(agent.call("grep", json!({"pattern": "a", "literal": null})).await, "[no match]");
}

#[tokio::test]
async fn reads_ranges_whatever_the_line_endings() {
    let bench = Bench::new();
    bench.write("a", "\u{feff}one\r\ntwo\r\nthree");
    let agent = bench.agent(Mode::Ask);
    assert_eq!(agent.read("a").await, "1\tone\n2\ttwo\n3\tthree\n");
    let middle = agent.call("read_file", json!({"path": "a", "offset": 2, "limit": 1})).await;
    assert_eq!(middle, "2\ttwo\n[the file has 18 bytes and goes on: read with offset 3]");
    assert_has(&agent.call("read_file", json!({"path": "a", "offset": u64::MAX})).await, "only 3 lines");
}

#[tokio::test]
async fn says_why_a_file_cannot_be_read() {
    let bench = Bench::new();
    bench.write("binary", b"ab\0cd");
    bench.write("wide", b"\xff\xfea\0");
    bench.write("latin", b"caf\xe9\n");
    bench.write("folder/empty", "");
    bench.sh("mkfifo pipe; ln -s loop loop");
    let agent = bench.agent(Mode::Ask);
    for (path, cause) in [
        ("binary", "binary file of 5 bytes"),
        ("wide", "UTF-16"),
        ("latin", "not UTF-8"),
        ("folder", "is a folder"),
        ("folder/empty", "empty"),
        ("missing", "does not exist"),
        ("pipe", "not a regular file"),
        ("loop", "symbolic links"),
    ] {
        assert_has(&agent.read(path).await, cause);
    }
}

#[tokio::test]
async fn a_long_line_and_a_huge_file_come_in_pages() {
    let bench = Bench::new();
    let line = "€".repeat(40_000);
    bench.write("line", &line);
    bench.write("huge", "0123456789abcde\n".repeat(1_100_000));
    let agent = bench.agent(Mode::Ask);
    let first = agent.read("line").await;
    assert_has(&first, "offset 1 and skip_bytes 99999");
    let second = agent.call("read_file", json!({"path": "line", "skip_bytes": 99_999})).await;
    assert_eq!([first, second].map(|page| page.lines().next().unwrap()[2..].to_owned()).concat(), line);
    assert_has(&agent.read("huge").await, "read with offset 2001");
    assert_eq!(
        agent.call("read_file", json!({"path": "huge", "offset": 1_100_000})).await,
        "1100000\t0123456789abcde\n"
    );
}

#[tokio::test]
async fn no_path_leaves_the_workspace() {
    let bench = Bench::new();
    bench.write("../home/private", "PRIVATE");
    bench.write("inside", "public");
    bench.sh("ln -s ../home/private file; ln -s ../home folder; ln -s ../home/new dangling; ln -s $PWD/inside near");
    let agent = bench.agent(Mode::Auto);
    let absolute = bench.outside.join("home/private");
    for path in [
        "../home/private",
        absolute.to_str().unwrap(),
        "file",
        "folder/private",
        "dangling",
        "x/../folder/new",
    ] {
        assert_has(&agent.read(path).await, "outside the workspace");
        assert_has(&agent.write(path, "x").await, "outside the workspace");
        assert_has(&agent.call("grep", json!({"pattern": ".", "path": path})).await, "outside the workspace");
    }
    assert_has(&agent.call("ls", json!({"path": "folder"})).await, "outside the workspace");
    assert_has(&agent.call("glob", json!({"pattern": "../home/*"})).await, "outside the workspace");
    assert_eq!(agent.call("grep", json!({"pattern": "PRIVATE"})).await, "[no match]");
    assert_eq!(bench.sh("ls ../home; cat ../home/private"), "private\nPRIVATE");
    for path in ["near", "../work/inside", bench.root.join("inside").to_str().unwrap()] {
        assert_eq!(agent.read(path).await, "1\tpublic\n");
    }
}

#[tokio::test]
async fn of_the_kin_folder_only_this_runs_artifacts_are_read() {
    let bench = Bench::new();
    bench.write(".kin/.gitignore", "*");
    for path in [".kin/artifacts/run-1/a", ".kin/artifacts/run-10/a", ".kin/runs/journal"] {
        bench.write(path, "text");
    }
    bench.sh("ln -s .kin/runs link");
    let agent = bench.agent(Mode::Ask);
    assert_eq!(agent.read(".kin/artifacts/run-1/a").await, "1\ttext\n");
    for path in
        [".kin/artifacts/run-10/a", ".kin/runs/journal", "link/journal", ".kin/artifacts/run-1/../run-10/a"]
    {
        assert_has(&agent.read(path).await, "only this run's artifacts");
    }
    assert_eq!(agent.call("grep", json!({"pattern": "text", "include_ignored": true})).await, "[no match]");
    assert_eq!(
        agent.call("glob", json!({"pattern": ".kin/artifacts/run-1/*"})).await,
        ".kin/artifacts/run-1/a"
    );
}

#[tokio::test]
async fn protected_places_are_not_written() {
    let bench = Bench::repository();
    bench.sh("git config core.hooksPath husky; ln -s .git/hooks link; mkdir .claude team; ln -s ../team .claude/agents");
    let agent = bench.agent(Mode::Auto);
    for path in [
        ".git/hooks/pre-push",
        ".git/x",
        ".GIT/config",
        "nested/.git/config",
        ".kin/artifacts/run-1/a",
        ".claude/agents/a.md",
        ".claude/settings.json",
        "team/a.md",
        ".agents/workflows/a/WORKFLOW.yaml",
        "link/pre-push",
        "husky/pre-push",
    ] {
        assert_has(&agent.write(path, "x").await, "is protected");
    }
    assert!(!agent.0.footprint().wrote);
    for path in [".gitignore", ".claude/notes.md", ".github/workflows/ci.yml", "kin/a"] {
        assert_has(&agent.write(path, "x").await, "wrote");
    }
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_spares_a_hard_link() {
    let bench = Bench::new();
    bench.sh("echo old > ../other; chmod 750 ../other; ln ../other script; ln -s script link; touch fixed; chmod 444 fixed");
    let agent = bench.agent(Mode::Auto);
    agent.write("link", "new").await;
    assert_eq!((bench.read("script"), bench.read("../other")), ("new".into(), "old\n".into()));
    assert!(bench.sh("ls -l script").starts_with("-rwxr-x---"));
    assert_has(&agent.write("fixed", "x").await, "read-only");
    assert_has(&agent.write(".", "x").await, "is a folder");
    assert_eq!(bench.sh("ls -A"), "fixed\nlink\nscript\n");
}

#[tokio::test]
async fn an_edit_needs_one_exact_place_and_keeps_every_other_byte() {
    let bench = Bench::new();
    bench.write("a", b"\xef\xbb\xbfone\r\ntwo\r\n\xe9 two\r\n");
    let agent = bench.agent(Mode::Auto);
    let edit = |old, new, all| {
        agent
            .call("edit_file", json!({"path": "a", "old_string": old, "new_string": new, "replace_all": all}))
    };
    assert_has(&edit("two", "2", false).await, "2 times");
    assert_has(&edit("three", "3", false).await, "is not in a");
    assert_has(&edit("", "3", false).await, "empty");
    assert_eq!(edit("one\ntwo", "1\ntwo", false).await, "edited a");
    assert_eq!(edit("two", "2\n3", true).await, "edited a");
    assert_eq!(std::fs::read(bench.root.join("a")).unwrap(), b"\xef\xbb\xbf1\r\n2\r\n3\r\n\xe9 2\r\n3\r\n");
}

#[tokio::test]
async fn agents_that_edit_one_file_at_once_lose_no_edit() {
    let bench = Bench::new();
    bench.write("a", (0..30).map(|number| format!("<{number}>\n")).collect::<String>());
    let workspace = &Arc::new(Workspace::new(&bench.root, None));
    let edits = (0..30).map(async |number| {
        let arguments = json!({"path": "a", "old_string": format!("<{number}>"), "new_string": "done"});
        Agent::new(workspace, bench.settings(Mode::Auto)).call("edit_file", arguments).await
    });
    futures::future::join_all(edits).await;
    assert_eq!(bench.read("a"), "done\n".repeat(30));
}

#[tokio::test]
async fn a_rewrite_undoes_no_change_that_the_agent_has_not_seen() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Auto);
    assert_has(&agent.read("./a").await, "does not exist");
    bench.write("a", "theirs\n");
    assert_has(&agent.write("a", "mine\n").await, "changed since you read it");

    agent.read("a").await;
    for content in ["one\n", "two\n"] {
        assert_has(&agent.write("a", content).await, "wrote");
    }
    bench.write("a", "two\nand theirs\n");
    assert_has(&agent.call("edit_file", json!({"path": "a", "old": "two", "new": "2"})).await, "edited");
    assert_has(&agent.write("a", "three\n").await, "changed since you read it");
    assert_eq!(bench.read("a"), "2\nand theirs\n");
}

#[tokio::test]
async fn a_rewrite_keeps_what_reading_hid() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Auto);
    for path in ["read", "unread"] {
        bench.write(path, "\u{feff}one\r\n");
    }
    agent.read("read").await;
    for path in ["read", "unread"] {
        agent.write(path, "1\n2\n").await;
    }
    assert_eq!((bench.read("read"), bench.read("unread")), ("\u{feff}1\r\n2\r\n".into(), "1\n2\n".into()));
}

#[tokio::test]
async fn a_planner_revises_its_own_plan_and_no_other() {
    let bench = Bench::new();
    let (first, second) = (bench.agent(Mode::Auto), bench.agent(Mode::Auto));
    let plan = |content| json!({"name": "../New Login", "content": content});
    assert_has(&first.call("write_plan", plan("draft")).await, "plans/new-login.md");
    assert_has(&second.call("write_plan", plan("other")).await, "plans/new-login-2.md");
    first.call("write_plan", plan("final")).await;
    assert_eq!(bench.sh("cat plans/new-login.md plans/new-login-2.md"), "finalother");
    assert_has(&bench.agent(Mode::ReadOnly).call("write_plan", plan("x")).await, "refused");
}

#[tokio::test]
async fn todos_are_kept_between_calls() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::ReadOnly);
    agent
        .call("todos", json!({"todos": [{"content": "look", "status": "completed"}, {"content": "tell"}]}))
        .await;
    assert_eq!(agent.call("todos", json!({})).await, "[x] look\n[ ] tell\n");
    assert!(agent.0.footprint().is_empty());
}

#[tokio::test]
async fn skills_come_from_the_project_first_and_stay_in_their_folder() {
    let bench = Bench::new();
    bench.write(
        ".claude/skills/deploy/SKILL.md",
        "\u{feff}---\r\ndescription: Use when: shipping\r\n---\r\nOurs.",
    );
    bench.write(".claude/skills/deploy/steps.md", "Steps.");
    bench.write("../home/.kin/skills/deploy/SKILL.md", "Theirs.");
    bench.write(
        "../home/.kin/skills/tidy/SKILL.md",
        "---\ndescription: >-\n  Tidies\n  up\nname: tidy\n---\n",
    );
    bench.write("../elsewhere/SKILL.md", "Private.");
    bench.sh("ln -s ../../../elsewhere .claude/skills/linked");
    let agent = bench.agent(Mode::Ask);
    assert_eq!(agent.call("skill", json!({})).await, "deploy: Use when: shipping\ntidy: Tidies up\n");
    assert_has(&agent.call("skill", json!({"name": "deploy"})).await, "Ours.");
    assert_eq!(agent.call("skill", json!({"name": "deploy", "file": "steps.md"})).await, "Steps.");
    assert_has(
        &agent.call("skill", json!({"name": "deploy", "file": "../linked/SKILL.md"})).await,
        "error: ",
    );
    assert_has(&agent.call("skill", json!({"name": "linked"})).await, "no skill");
}

#[tokio::test]
async fn a_write_clears_away_the_draft_that_a_kill_left() {
    let bench = Bench::new();
    bench.write(&format!(".kinflow-{}.tmp", crate::agent::tools::footprint::digest("a")), "half");
    bench.agent(Mode::Auto).write("a", "whole").await;
    assert_eq!(bench.sh("ls -A; cat a"), "a\nwhole");
}
