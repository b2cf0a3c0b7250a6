use serde_json::{Value, json};

use super::bench::{Bench, assert_has};
use crate::agent::Profiles;
use crate::agent::tools::footprint::Staleness;
use crate::agent::tools::{Footprint, Mode, Workspace};

/// What a later run makes of a footprint that went through the journal.
fn resume(bench: &Bench, footprint: &Footprint, mode: Mode) -> Result<(), Staleness> {
    let stored = serde_json::from_str(&serde_json::to_string(footprint).unwrap()).unwrap();
    Workspace::new(&bench.root, Some("run-2")).check(&stored, mode)
}

#[tokio::test]
async fn a_read_holds_until_what_it_saw_changes() {
    let cases: [(&str, Value, &str, &str); 10] = [
        ("read_file", json!({"path": "a.txt"}), "touch a.txt; echo x > b.txt", "echo two > a.txt"),
        ("read_file", json!({"path": "later"}), "echo x > b.txt", "touch later"),
        ("read_file", json!({"path": "link"}), "echo x > b.txt", "ln -sf b.txt link"),
        ("ls", json!({}), "echo two > a.txt; mkdir .kin", "touch b.txt"),
        ("glob", json!({"pattern": "*.txt"}), "touch b.md", "touch b.txt"),
        ("grep", json!({"pattern": "one"}), "echo two >> a.txt", "echo one > b.txt"),
        ("search_workspace", json!({"query": "one"}), "echo two > b.txt", "echo one > c.txt"),
        ("git", json!({"command": "log"}), "echo two > a.txt", "git commit -qam second"),
        (
            "skill",
            json!({}),
            "touch b",
            "mkdir -p ../home/.kin/skills/s; touch ../home/.kin/skills/s/SKILL.md",
        ),
        (
            "edit_file",
            json!({"path": "a.txt", "old_string": "two", "new_string": ""}),
            "touch b",
            "echo two > a.txt",
        ),
    ];
    for (tool, arguments, harmless, relevant) in cases {
        let bench = Bench::repository();
        bench.sh("ln -s a.txt link");
        let agent = bench.agent(Mode::Auto);
        agent.call(tool, arguments).await;
        bench.sh(harmless);
        assert_eq!(resume(&bench, &agent.0.footprint(), Mode::Ask), Ok(()), "{tool}");
        bench.sh(relevant);
        assert!(
            matches!(resume(&bench, &agent.0.footprint(), Mode::Ask), Err(Staleness::Changed(_))),
            "{tool}"
        );
    }
}

#[tokio::test]
async fn an_artifact_is_checked_by_name_in_the_current_run() {
    let bench = Bench::new();
    bench.write(".kin/artifacts/run-1/index", "see .kin/artifacts/run-1/draft");
    let agent = bench.agent(Mode::Ask);
    agent.read(".kin/artifacts/run-1/index").await;
    agent.call("grep", json!({"pattern": "see", "path": ".kin/artifacts/run-1"})).await;
    let footprint = agent.0.footprint();
    assert_eq!(resume(&bench, &footprint, Mode::Ask).unwrap_err().to_string(), "artifact index changed");
    bench.write(".kin/artifacts/run-2/index", "see .kin/artifacts/run-2/draft");
    assert_eq!(resume(&bench, &footprint, Mode::Ask), Ok(()));
}

#[tokio::test]
async fn a_file_that_changed_between_two_reads_never_holds() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Ask);
    for content in ["one", "two"] {
        bench.write("a", content);
        agent.read("a").await;
    }
    assert_eq!(resume(&bench, &agent.0.footprint(), Mode::Ask), Err(Staleness::Changed("a".into())));
}

#[tokio::test]
async fn digests_are_remembered_until_something_writes() {
    let bench = Bench::repository();
    let agent = bench.agent(Mode::Auto);
    agent.read("a.txt").await;
    let (workspace, footprint) = (agent.0.workspace(), agent.0.footprint());
    assert!(workspace.check(&footprint, Mode::Auto).is_ok());
    bench.write("a.txt", "two");
    assert!(workspace.check(&footprint, Mode::Auto).is_ok());
    agent.write("other", "").await;
    assert!(workspace.check(&footprint, Mode::Auto).is_err());
}

#[tokio::test]
async fn writes_and_refusals_of_a_child_count_for_its_parent() {
    let bench = Bench::new();
    let (parent, refused, writer) = (bench.agent(Mode::Ask), bench.agent(Mode::Ask), bench.agent(Mode::Auto));
    assert_eq!(serde_json::to_string(&parent.0.footprint()).unwrap(), "{}");
    refused.write("a", "x").await;
    parent.0.absorb(refused.0.footprint());
    assert_eq!(resume(&bench, &parent.0.footprint(), Mode::Ask), Ok(()));
    assert_eq!(resume(&bench, &parent.0.footprint(), Mode::Auto), Err(Staleness::RefusedUnder(Mode::Ask)));
    writer.write("a", "x").await;
    parent.0.absorb(writer.0.footprint());
    assert!(parent.0.footprint().wrote);
}

#[test]
fn a_childs_profile_holds_until_it_is_changed_or_overridden() {
    for root in [".", "../home"] {
        let bench = Bench::new();
        let parent = bench.agent(Mode::Ask);
        parent.0.record_profile(&Profiles::bundled().get(Some("critic")).unwrap());
        assert_eq!(resume(&bench, &parent.0.footprint(), Mode::Ask), Ok(()));
        bench.write(&format!("{root}/.kin/agents/critic.md"), "---\nname: critic\n---\nBe kind.");
        let reason = resume(&bench, &parent.0.footprint(), Mode::Ask).unwrap_err();
        assert_eq!(reason.to_string(), "the profile critic changed");
    }
}

#[tokio::test]
async fn unseen_reads_are_tied_to_the_whole_workspace() {
    for change in [
        "echo two > a.txt",
        "touch new",
        "rm a.txt",
        "chmod +x a.txt",
        "echo more >> log",
        "git add -A",
        "git tag v1",
    ] {
        let bench = Bench::repository();
        bench.sh("echo log > .gitignore; echo text > log");
        let agent = bench.agent(Mode::ReadOnly);
        agent.0.record_unseen_reads().await;
        bench.sh("touch a.txt; git status; git branch kin-wf/run/1; mkdir .kin; echo '*' > .kin/.gitignore");
        assert_eq!(resume(&bench, &agent.0.footprint(), Mode::ReadOnly), Ok(()));
        bench.sh(change);
        let reason = resume(&bench, &agent.0.footprint(), Mode::ReadOnly).expect_err(change);
        assert_has(&reason.to_string(), "the workspace changed");
    }
}

#[test]
fn a_read_of_an_unknown_kind_does_not_hold() {
    let footprint = serde_json::from_value(json!({"reads": [["future:{}", "00"]]})).unwrap();
    assert!(resume(&Bench::new(), &footprint, Mode::Ask).is_err());
}
