//! What happens to a run's files, and to its workspace, while it lives.

use std::process::Command;

use crate::common::mock_model::Response;
use crate::{Bench, agent, assert_says, insert, read, write};

/// Runs a command in the workspace when the model gets the prompt `now`.
fn meddle(bench: &Bench, command: &str) {
    let mut shell: Command = bench.program("sh");
    shell.args(["-c", command]);
    *bench.interference.lock().unwrap() = Some(Box::new(move |seen| {
        (seen.prompt() == "now").then(|| Response::text(shell.output().unwrap().status.to_string()))
    }));
}

#[test]
fn deleting_a_live_runs_files_loses_nothing_of_its_chain() {
    for command in
        ["git clean -fdxq", "rm -rf .kin", "rm .kin/runs/*.transcripts.jsonl .kin/artifacts/*/notes"]
    {
        let bench = Bench::new();
        let start = format!(
            "path = publish('notes', 'the notes')\nawait shell('cat b.txt')\nawait {}\n",
            agent(&[read("b.txt"), insert("b.txt", "1")], "{}")
        );
        bench.run(&format!("{start}return ''"));
        let body = format!(
            "{start}await agent('now')\nreturn await agent(json.dumps([['read_file', {{'path': path}}]]))"
        );
        meddle(&bench, command);
        assert_says(bench.resume(&body, &[]).result(), &["the notes"]);
        assert_eq!((bench.resume(&body, &[]).agents(), &*bench.reasons()), ([0, 3, 0], ""), "{command}");
        assert_says(bench.kinflow(&["runs", "show", "last", "--agent", "1"]).stdout, &["edit_file"]);
        assert_eq!(bench.git(&["status", "--porcelain"]), " M b.txt\n");
    }
}

#[test]
fn nothing_lands_at_the_old_path_of_a_workspace_that_was_renamed() {
    let endings =
        ["publish('notes', 'x')".to_owned(), format!("await {}", agent(&[write("made", "x")], "{}"))];
    for (ending, remake) in endings.iter().flat_map(|ending| [(ending, "true"), (ending, "mkdir work")]) {
        let bench = Bench::new();
        meddle(&bench, &format!("cd .. && mv work moved && {remake}"));
        let done = bench.start(&format!("await agent('now')\nreturn {ending}"), &[]).finish();
        assert_eq!(done.ending(), ("error", 1));
        assert_says(done.error(), &["moved"]);
        assert_eq!(bench.workspace.read_dir().map_or(0, Iterator::count), 0);
        assert_eq!(bench.workspace.exists(), remake != "true");
    }
}
