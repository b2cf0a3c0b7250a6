use std::os::unix::fs::PermissionsExt;

use crate::common::{Sandbox, Started};
use crate::{REVIEW, assert_says};

/// Resumes a run of four agents after `damage` has had its journal.
fn resume_after(damage: impl FnOnce(String) -> String) -> crate::common::Finished {
    let sandbox = Sandbox::new();
    let journal = sandbox.journal(sandbox.simulate(REVIEW, &["a b c d"]).run_id());
    sandbox.write(&journal, damage(sandbox.read(&journal)));
    sandbox.simulate(REVIEW, &["a b c d", "--resume", "last"])
}

#[test]
fn a_torn_last_line_is_dropped_without_a_word() {
    let done = resume_after(|journal| journal[..journal.find("[simulated] review d").unwrap()].to_owned());
    assert_eq!(done.agents(), [1, 3, 0]);
    assert!(!done.stderr.contains("damaged"));
}

#[test]
fn damage_costs_only_the_damaged_entry_and_is_reported() {
    let done = resume_after(|journal| journal.replacen("[simulated] review b", "[simulated] review B", 1));
    assert_eq!(done.agents(), [1, 3, 0]);
    assert!(!done.result().contains('B'));
    assert_says(&done.stderr, &["damaged"]);
}

#[test]
fn a_lost_header_or_line_end_costs_nothing() {
    assert_eq!(resume_after(|journal| journal.replacen("{", "?", 1)).agents(), [0, 4, 0]);
    assert_eq!(resume_after(|journal| journal.replacen('\n', "\0", 4)).agents(), [0, 4, 0]);
    assert_eq!(resume_after(|journal| journal.replace('\n', "\r\n")).agents(), [0, 4, 0]);
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let done = resume_after(|journal| journal.replacen(r#""version":2"#, r#""version":7"#, 1));
    assert_eq!(done.ending(), ("rejected", 2));
    assert_says(done.error(), &["version 7", "upgrade"]);
}

#[test]
fn the_journal_is_private() {
    let sandbox = Sandbox::new();
    let journal = sandbox.journal(sandbox.simulate(REVIEW, &["a"]).run_id());
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_journal_that_cannot_grow_ends_the_run_and_keeps_what_it_has() {
    let sandbox = Sandbox::new();
    let body = "for i in range(60):\n    log(await agent(f'{i} ' + 'x' * 1000))\nreturn 'end'";
    let first = on_a_small_disk(&sandbox, body, &[]);
    assert_eq!(first.ending(), ("error", 1));
    assert_says(first.error(), &["could not be kept", ".workflow.jsonl"]);
    let seen_by_script = first.stderr.matches("[simulated]").count() as u64;
    let second = sandbox.simulate(body, &["--resume", "last"]);
    assert!(seen_by_script > 0 && second.agents()[1] >= seen_by_script, "{second:?}");
}

/// `sample` holds a resumed run as version 1 wrote it. Never write it anew: users have such files.
#[test]
fn the_stored_sample_still_reads_and_replays() {
    const ID: &str = "1mbba0981nyfmd";
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.journal(ID), include_str!("sample/version-1.jsonl"));
    sandbox.write(".kin/agents/plain.md", include_str!("sample/plain.md"));
    sandbox.write("notes.txt", "Some notes.\n");
    let shown = sandbox.kinflow(&["runs", "show", ID, "--json"]);
    assert_eq!((&shown.json["status"], &shown.json["damaged_lines"]), (&"partial".into(), &0.into()));
    let [source, args] = ["source", "args"].map(|key| shown.json["script"][key].as_str().unwrap());
    let again = sandbox.run(&crate::model(), source, &[args, "--resume", ID]);
    assert_eq!(again.agents(), [1, 6, 1]);
    assert_eq!(again.result(), shown.result().replace(ID, again.run_id()));
}

#[test]
fn a_link_that_came_with_the_project_is_not_followed() {
    for link in [".kin", ".kin/runs", ".kin/artifacts"] {
        let sandbox = Sandbox::new();
        let link = sandbox.workspace.join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&sandbox.home, link).unwrap();
        assert_says(sandbox.simulate("return publish('notes', 'x')", &[]).error(), &["symbolic link"]);
        assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_large_run_resumes_on_a_disk_that_has_no_room_for_a_copy() {
    let sandbox = Sandbox::new();
    let body = "return str(len(str(await parallel([agent(f'{i} ' + 'x' * 20000) for i in range(60)]))))";
    let first = sandbox.simulate(body, &[]);
    assert!(sandbox.journal(first.run_id()).metadata().unwrap().len() > 2 << 20);
    let again = on_a_small_disk(&sandbox, body, &["--resume", "last"]);
    assert_eq!((again.result(), again.agents()), (first.result(), [0, 60, 0]));
}

fn on_a_small_disk(sandbox: &Sandbox, body: &str, more: &[&str]) -> crate::common::Finished {
    let mut limited = sandbox.program("sh");
    limited.args(["-c", r#"ulimit -f 40 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_kinflow")]);
    Started::new(limited.args(["run", sandbox.script(body), "--simulate", "--json"]).args(more)).finish()
}
