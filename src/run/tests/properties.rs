//! Resume, for generated scripts, finishing orders and cuts of the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::agent::{Agent, Control, Outcome, Request, Running};
use crate::frontend::Source;
use crate::run::{AgentStatus, RunId, RunRequest, Runner, Status};

/// Writes a script as a tree of async functions from a string to a string.
struct Generator {
    dice: Rng,
    text: String,
    functions: usize,
    /// A failure runs again on resume and so lands elsewhere in the shared list. Scripts with
    /// failures therefore keep that list out of their prompts.
    has_failures: bool,
}

impl Generator {
    fn script(seed: u64, has_failures: bool) -> String {
        let text = "seen = []\n".to_owned();
        let mut generator = Self { dice: Rng::with_seed(seed), text, functions: 0, has_failures };
        let root = generator.function(4);
        format!(
            "{}async def main():\n    last = await {root}('')\n    return json.dumps([seen, last])\n",
            generator.text
        )
    }

    fn function(&mut self, depth: u32) -> String {
        let width = self.dice.usize(2..4);
        let shape = if depth == 0 { 4 } else { self.dice.u32(..if depth > 2 { 4 } else { 6 }) };
        let mut children =
            |count| (0..count).map(|_| self.function(depth - 1)).collect::<Vec<_>>().join(", ");
        let body = match shape {
            0 => format!("return str(await parallel([f(x) for f in [{}]]))[-30:]", children(width)),
            1 => format!("return str(await pipeline([x] * {width}, {}))[-30:]", children(2)),
            2 => format!("for _ in range({width}):\n        x = await {}(x)\n    return x", children(1)),
            3 => format!("for f in [{}]:\n        x = await f(x)\n    return x", children(2)),
            _ => {
                let special = if self.has_failures { "fail" } else { "list {len(seen)} {seen[-2:]}" };
                let prompt = ["vote", "vote", "ask", "on {x}", special][self.dice.usize(..5)];
                format!("answer = await agent(f'{prompt}')\n    seen.append(answer)\n    return answer")
            }
        };
        self.functions += 1;
        writeln!(self.text, "async def f{}(x):\n    {body}", self.functions).unwrap();
        format!("f{}", self.functions)
    }
}

/// Finishes in a random order, and never gives the same answer twice.
struct Shuffler {
    dice: Mutex<Rng>,
    serial: AtomicU64,
}

impl Agent for Shuffler {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        let delay = self.dice.lock().unwrap().u32(..12);
        Box::pin(async move {
            for _ in 0..delay {
                tokio::task::yield_now().await;
            }
            match request.prompt.as_str() {
                "fail" => Outcome::failed("as asked"),
                _ => Outcome::text(format!("a{}", self.serial.fetch_add(1, Ordering::Relaxed))),
            }
        })
    }
}

struct Ran {
    id: RunId,
    result: String,
    /// The answers that the script got, in that order.
    seen: Vec<String>,
}

async fn run(runner: &Runner, script: &str, resume: Option<&RunId>) -> Ran {
    let workflow = runner.compile(Source::new("generated.py", script), true).unwrap();
    let outcome = runner
        .run(&workflow, RunRequest { resume: resume.map(RunId::to_string), ..RunRequest::default() })
        .await;
    assert!(matches!(outcome.status, Status::Done | Status::Partial), "{outcome:?}\n{script}");
    let result = outcome.result.unwrap();
    let (mut seen, _): (Vec<String>, String) = serde_json::from_str(&result).unwrap();
    seen.retain(|answer| !answer.starts_with("error:"));
    assert_eq!(
        seen.iter().collect::<BTreeSet<_>>().len(),
        seen.len(),
        "an answer served two calls\n{script}"
    );
    Ran { id: RunId::parse(&outcome.run_id.unwrap()).unwrap(), result, seen }
}

/// The prompt and answer at each path, for calls with one of these statuses.
fn calls(runner: &Runner, id: &RunId, statuses: &[AgentStatus]) -> BTreeMap<String, (String, String)> {
    let run = runner.store().open(id).unwrap();
    let rows = run.state.agents.iter().filter(|row| statuses.contains(&row.status));
    let details = rows.map(|row| (row.path.clone(), run.detail(row.agent).unwrap().clone()));
    details.map(|(path, detail)| (path, (detail.prompt, detail.answer.unwrap()))).collect()
}

#[tokio::test]
async fn a_cut_at_any_byte_repeats_no_recorded_call() {
    let cases = std::env::var("KINFLOW_TEST_CASES").map_or(40, |count| count.parse().unwrap());
    for seed in 0..cases {
        let (mut dice, has_failures) = (Rng::with_seed(seed), seed % 2 == 1);
        let script = Generator::script(seed, has_failures);
        let folder = tempfile::tempdir().unwrap();
        let mut runner = Runner::new(
            folder.path(),
            Arc::new(Shuffler { dice: Mutex::new(dice.fork()), serial: 0.into() }),
        );
        (runner.caps.max_agents, runner.caps.max_parallel) = (100_000, dice.usize(1..9));
        runner.caps.stall *= 100;

        let mut latest = run(&runner, &script, None).await;
        let mut recorded = BTreeMap::new();
        for _ in 0..3 {
            let journal = folder.path().join(format!(".kin/runs/{}.workflow.jsonl", latest.id));
            let bytes = std::fs::read(&journal).unwrap();
            // Once the first line of a resumed run is gone, nothing says which run came before.
            let kept = if recorded.is_empty() {
                0
            } else {
                bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1
            };
            std::fs::write(&journal, &bytes[..dice.usize(kept..=bytes.len())]).unwrap();
            let before_cut = calls(&runner, &latest.id, &[AgentStatus::Done, AgentStatus::Replayed]);
            let delivered = before_cut.len();
            recorded.extend(before_cut);

            let resumed = run(&runner, &script, Some(&latest.id)).await;
            assert_eq!(
                calls(&runner, &resumed.id, &[AgentStatus::Replayed]),
                recorded,
                "seed {seed}\n{script}"
            );
            assert!(recorded.values().all(|(_, answer)| resumed.seen.contains(answer)), "seed {seed}");
            if !has_failures {
                assert_eq!(resumed.seen[..delivered], latest.seen[..delivered], "seed {seed}\n{script}");
            }
            latest = resumed;
        }

        let whole = run(&runner, &script, Some(&latest.id)).await;
        assert_eq!(calls(&runner, &whole.id, &[AgentStatus::Done]), BTreeMap::new(), "seed {seed}\n{script}");
        assert!(has_failures || whole.result == latest.result, "seed {seed}\n{script}");
    }
}
