//! Compiles a script and runs it on a `Machine`, with no runtime around it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{
    exec::{Answer, Builtins, Call, CallKind, Effect, Machine, Settings, Step, Stop, StopReason},
    frontend::{self, Environment, Source},
    ir::{self, Program},
};

#[derive(Clone, Copy)]
pub struct Limits {
    pub memory: usize,
    /// How often the interpreter may ask whether to go on. It stands for `--stall`, without a clock.
    pub polls: u64,
    pub stress_collector: bool,
}

pub const PLAIN: Limits = Limits { memory: 64 << 20, polls: 100_000, stress_collector: false };
pub const STRESSED: Limits = Limits { polls: 10_000_000, stress_collector: true, ..PLAIN };

pub struct Run {
    pub result: Result<String, Box<Stop>>,
    pub effects: Vec<Effect>,
    pub polls: u64,
}

impl Run {
    /// The result, or the exception as `KeyError: 'name'`.
    pub fn outcome(&self) -> String {
        match &self.result {
            Ok(result) => result.clone(),
            Err(stop) if let StopReason::Raised(exception) = &stop.reason => exception.clone(),
            Err(stop) => format!("{:?}", stop.reason),
        }
    }
}

/// The workflows that a script can call.
const SAVED: [(&str, &str); 3] = [
    (
        "count",
        "seen = []\nasync def main(step=1, scale=1.0, tags=[]):\n    seen.append(args)\n    \
         await agent(args)\n    return {'seen': seen, 'step': step, 'scale': scale, 'tags': tags}\n",
    ),
    ("check", "async def main(command='true'):\n    return await shell(command)\n"),
    (
        "nested",
        "async def main():\n    await parallel([workflow('count', args)])\n    return str(1 // len(args))\n",
    ),
];

/// An error is the rendered diagnostics.
pub fn compile(text: &str) -> Result<Arc<Program>, String> {
    let source = Source::new("case.py", text);
    let profiles = ["general".to_owned(), "explore".to_owned()];
    let environment =
        Environment { library: &Builtins, profiles: &profiles, max_agents: 64, resuming: false };
    let resolve = |name: &str| {
        let saved = SAVED.iter().find(|(saved, _)| *saved == name);
        saved.map(|(name, text)| Source::new(format!("{name}.py"), text)).ok_or_else(String::new)
    };
    let compiled = ir::compile(source.clone(), &environment, &resolve);
    compiled
        .map(|compiled| Arc::new(compiled.program))
        .map_err(|found| frontend::render(&source, &found, false))
}

/// The prompt chooses the answer: `fail: …`, `refuse: …`, `json: …`, `say: …`, or else itself in angle brackets.
/// A command ends with the code 3, and a question with choices gets the last.
fn answer(machine: &mut Machine, call: &Call) {
    let echo = format!("<{}>", call.prompt);
    let answer = match (call.prompt.split_once(": "), &call.kind) {
        (Some(("fail", _)), _) => Answer::Failure(&call.prompt),
        (Some(("refuse", reason)), _) => Answer::Refused(reason),
        (Some(("json", value)), _) => Answer::Json(value),
        (Some(("say", text)), _) => Answer::Text(text),
        (_, CallKind::Command(_)) => Answer::Command { code: 3, output: &echo },
        (_, CallKind::Question { choices }) => Answer::Text(choices.last().unwrap_or(&echo)),
        _ => Answer::Text(&echo),
    };
    machine.resolve(call.id, answer);
}

pub fn run(program: &Arc<Program>, limits: Limits) -> Run {
    run_with_args(program, limits, "the args")
}

/// Whenever the script is idle, the latest of the calls that wait is answered.
pub fn run_with_args(program: &Arc<Program>, limits: Limits, args: &str) -> Run {
    let polls = Arc::new(AtomicU64::new(0));
    let counter = polls.clone();
    let settings = Settings {
        args: args.into(),
        max_agents: 64,
        max_memory: limits.memory,
        artifact_folder: "artifacts".into(),
        keep_going: Box::new(move || counter.fetch_add(1, Relaxed) < limits.polls),
    };
    let mut machine = Machine::new(program.clone(), settings);
    if limits.stress_collector {
        machine.stress_collector();
    }
    let (mut effects, mut waiting) = (Vec::new(), Vec::new());
    let result = loop {
        let (step, seen) = (machine.run(), effects.len());
        machine.take_effects(&mut effects);
        waiting.extend((seen..effects.len()).filter(|&index| matches!(effects[index], Effect::Call(_))));
        match step {
            Step::Paused => {}
            Step::Idle => match waiting.pop().map(|index| &effects[index]) {
                Some(Effect::Call(call)) => answer(&mut machine, call),
                _ => panic!("the script is idle, but no call waits"),
            },
            Step::Finished(result) => break Ok(result),
            Step::Stopped(stop) => break Err(stop),
        }
    };
    Run { result, effects, polls: polls.load(Relaxed) }
}

/// Runs these lines as the body of `main()`, which begins on line 2.
pub fn run_main(body: &str, limits: Limits) -> Run {
    let indent = body
        .lines()
        .find(|line| !line.trim().is_empty())
        .map_or(0, |line| line.len() - line.trim_start().len());
    let lines = body
        .trim_start_matches('\n')
        .lines()
        .map(|line| format!("    {}\n", line.get(indent..).unwrap_or("")));
    let text = format!("async def main():\n{}    return 'the end'\n", String::from_iter(lines));
    run(&compile(&text).unwrap_or_else(|diagnostics| panic!("{diagnostics}")), limits)
}
