//! Runs that were resumed more than once.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::common::Sandbox;
use crate::common::mock_model::Response;
use crate::{Bench, assert_says};

/// The size of each file, by inode.
fn sizes(folder: &Path) -> HashMap<u64, u64> {
    let of_entry = |entry: std::fs::DirEntry| match entry.metadata().unwrap() {
        metadata if metadata.is_dir() => sizes(&entry.path()),
        metadata => HashMap::from([(metadata.ino(), metadata.len())]),
    };
    folder.read_dir().unwrap().flatten().flat_map(of_entry).collect()
}

fn stored_bytes(sandbox: &Sandbox) -> u64 {
    sizes(&sandbox.workspace.join(".kin")).values().sum()
}

#[test]
fn resuming_a_run_finds_its_later_resumes_and_says_so() {
    let bench = Bench::new();
    let body = |count| format!("return str([await agent(str(n)) for n in range({count})])");
    let first = bench.run(&body(1));
    let second = bench.resume(&body(2), &[]);
    let third = bench.start(&body(3), &["--resume", first.run_id()]).finish();
    assert_eq!((third.agents(), bench.requests()), ([1, 2, 0], 3));
    assert_says(&third.json["notices"], &[second.run_id()]);
}

#[test]
fn a_run_that_is_live_or_has_a_live_resume_is_refused() {
    let bench = Bench::new();
    let first = bench.run("return await agent('quick')");
    bench.answer_once(Response::text("late").after(std::time::Duration::from_secs(600)), |_| true);
    let _live = bench.start("return await agent('slow')", &["--resume", first.run_id()]);
    bench.model.wait_for("slow");
    for resumed in [first.run_id(), "last"] {
        let refused = bench.start("return await agent('slow')", &["--resume", resumed]).finish();
        assert_eq!((refused.ending(), bench.requests()), (("rejected", 2), 2));
        assert_says(refused.error(), &["runs cancel"]);
    }
}

#[test]
fn a_resume_stores_only_what_is_new_and_cleaning_frees_the_rest() {
    let sandbox = Sandbox::new();
    let body = "publish('input', args)\nreturn str(await parallel([agent(f'{n} ' + args[:200]) for n in range(60)]))";
    let args = "word ".repeat(20_000);
    let first = sandbox.simulate(body, &[&args]);
    let whole = stored_bytes(&sandbox);
    let resume = || {
        let again = sandbox.kinflow(&["runs", "resume", "last", "--json"]);
        assert_eq!((again.result(), again.agents()), (first.result(), [0, 60, 0]));
    };
    (0..10).for_each(|_| resume());
    assert!(stored_bytes(&sandbox) < whole + 10 * 3000, "{whole} grew to {}", stored_bytes(&sandbox));

    assert_eq!(sandbox.kinflow(&["runs", "clean", "--keep", "1", "--json"]).json["kept"], 1);
    assert_eq!(sandbox.kinflow(&["runs", "list", "--json"]).json["total"], 1);
    assert!(stored_bytes(&sandbox) < whole + 3000);
    let shown = sandbox.kinflow(&["runs", "show", "last", "--json"]);
    assert_eq!((shown.result(), shown.json["calls"].as_array().unwrap().len()), (first.result(), 60));
    resume();
    sandbox.kinflow(&["runs", "clean", "--keep", "0"]);
    assert!(stored_bytes(&sandbox) < 10);
}

#[test]
fn cleaning_frees_answers_that_a_kept_run_has_replaced() {
    let sandbox = Sandbox::new();
    let body = "return str(len(await agent(args * 50000)))";
    sandbox.simulate(body, &["a"]);
    let one_run = stored_bytes(&sandbox);
    ["b", "c"].iter().for_each(|args| drop(sandbox.simulate(body, &[args, "--resume", "last"])));
    sandbox.kinflow(&["runs", "clean", "--keep", "1"]);
    assert!(stored_bytes(&sandbox) < one_run + 3000);
    assert_eq!(sandbox.simulate(body, &["c", "--resume", "last"]).agents(), [0, 1, 0]);
}

#[test]
fn a_stored_run_tells_what_the_live_run_did() {
    let bench = Bench::new();
    let body = "await agent('x', agentType='explorer')\nawait shell('exit 2')\npublish('notes', 'n')\nfail('red')\n\
        return str(await parallel([agent('y', agentType='no' + args)]))";
    for more in [&["ne"][..], &["ne", "--resume", "last", "--model", "openai:other"]] {
        let live = bench.start(body, more).finish();
        assert_eq!((live.ending(), live.json["artifacts"].as_array().unwrap().len()), (("failed", 4), 1));
        // Without its last two lines, all of it must come from the records.
        let journal = bench.read(bench.journal(live.run_id()));
        bench
            .write(bench.journal(live.run_id()), &journal[..journal.find(r#"{"type":"run_ended""#).unwrap()]);
        let stored = bench.kinflow(&["runs", "show", "last", "--json"]);
        for key in ["agents", "failures", "notices", "artifacts", "usage"] {
            assert_eq!(stored.json[key], live.json[key], "{key}");
        }
    }
}

#[test]
fn a_run_that_spent_no_tokens_cost_nothing_and_an_unknown_price_is_null() {
    let bench = Bench::new();
    assert_eq!(bench.run("return await agent('x')").json["usage"]["cost_usd"], serde_json::Value::Null);
    assert_eq!(bench.resume("return await agent('x')", &[]).json["usage"]["cost_usd"], 0.0);
}
