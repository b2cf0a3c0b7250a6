//! The library's public API on small and large inputs: `cargo bench --bench library`.

use std::fmt::Write;
use std::sync::Arc;

use divan::Bencher;
use kinflow::agent::{Agent, Control, Outcome, Request, Running};
use kinflow::{RunRequest, Runner, Source, Status, Workflow};
use tempfile::TempDir;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AGENTS: [u64; 3] = [1, 1_000, 50_000];
const FAN_OUT: &str = r#"async def main():
    reviews = await parallel([agent(f"Review file {i}.") for i in range(int(args))])
    return str(len(reviews))"#;

fn main() {
    divan::main();
}

/// Takes the way of any embedder's agent, which the simulator's instant answers do not.
struct Echo;

impl Agent for Echo {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async move { Outcome::text(&request.prompt) })
    }
}

struct Bench {
    runtime: tokio::runtime::Runtime,
    runner: Runner,
    workflow: Workflow,
    _folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut runner = Runner::new(folder.path(), Arc::new(Echo));
        runner.caps.max_agents = u64::MAX;
        let workflow = runner.compile(Source::new("fan_out.py", FAN_OUT), false).unwrap();
        Self { runtime, runner, workflow, _folder: folder }
    }

    fn run(&self, agents: u64, resume: Option<String>) -> kinflow::Outcome {
        let request = RunRequest { resume, ..RunRequest::new(agents.to_string()) };
        let outcome = self.runtime.block_on(self.runner.run(&self.workflow, request));
        assert_eq!(outcome.status, Status::Done, "{outcome:?}");
        outcome
    }
}

/// Parses, checks and lowers a script of about this many lines.
#[divan::bench(args = [10, 500, 5_000], max_time = 3)]
fn compile(bencher: Bencher, lines: usize) {
    let (mut script, mut main) = (String::new(), String::from("async def main():\n    text = args\n"));
    for step in 0..lines / 5 {
        writeln!(script, "async def step_{step}(text):").unwrap();
        writeln!(script, "    answer = await agent(f'Step {step}: {{text}}')").unwrap();
        writeln!(script, "    lines = [line.strip() for line in answer.splitlines() if line]").unwrap();
        writeln!(script, "    return ' '.join(sorted(lines))").unwrap();
        writeln!(main, "    text = await step_{step}(text)").unwrap();
    }
    let (script, runner) = (script + &main + "    return text\n", Bench::new().runner);
    bencher.bench_local(|| runner.compile(Source::new("steps.py", &script), false).unwrap());
}

#[divan::bench(args = AGENTS, max_time = 3)]
fn plan(bencher: Bencher, agents: u64) {
    let (bench, request) = (Bench::new(), RunRequest::new(agents.to_string()));
    bencher.bench_local(|| {
        let plan = bench.runtime.block_on(bench.runner.plan(&bench.workflow, &request)).unwrap();
        assert_eq!(plan.agents.exact, Some(agents));
    });
}

/// The journal is synced to the disk, as it is for paid answers.
#[divan::bench(args = AGENTS, sample_count = 10, max_time = 3)]
fn run(bencher: Bencher, agents: u64) {
    let bench = Bench::new();
    bencher.bench_local(|| assert_eq!(bench.run(agents, None).agents.live, agents));
}

#[divan::bench(args = AGENTS, sample_count = 10, max_time = 3)]
fn resume(bencher: Bencher, agents: u64) {
    let bench = Bench::new();
    let first = bench.run(agents, None).run_id;
    bencher.bench_local(|| assert_eq!(bench.run(agents, first.clone()).agents.replayed, agents));
}
