//! Random scripts of readers, writers, worktrees and loops, stopped at random points and resumed until
//! they end. `KINFLOW_TEST_KILLS` sets how many kills each test goes on for.
//!
//! A script has two lanes that run side by side, each with a file of its own, so that an undisturbed
//! run has only one possible outcome.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::mock_model::{Response, Seen};
use crate::common::{Finished, eventually};
use crate::{Bench, insert, read, shell, task, task_of, write};

const LANE_FILES: [&str; 2] = ["b.txt", "c.txt"];
/// The run only reads it.
const INPUT: &str = "a.txt";

#[derive(Clone, Debug)]
enum Step {
    ReadsLaneFile,
    ReadsInput,
    /// The lines that it adds to its lane's file.
    Writes(Vec<String>),
    /// The file that it makes in a worktree.
    Makes(String),
}

struct Script {
    text: String,
    lanes: [Vec<Step>; 2],
}

/// Adds the line unless it is there, and notes in an ignored file that it ran.
fn append_once(file: &str, line: &str) -> String {
    format!("mkdir -p ignored; echo {line} >> ignored/ran; grep -qx {line} {file} || echo {line} >> {file}")
}

impl Script {
    fn generate(dice: &mut Rng) -> Self {
        let (mut text, mut lanes, mut serial) = (String::new(), [Vec::new(), Vec::new()], 0);
        for (number, (file, steps)) in LANE_FILES.into_iter().zip(&mut lanes).enumerate() {
            text += &format!("async def lane{number}():\n    seen = ['']\n");
            let mut add = |step: Step, call: String| {
                text += &format!("    seen.append({call})\n");
                steps.push(step);
            };
            // A prompt depends on the answer before it, so a wrong answer shows further on.
            let chained =
                |calls: &[Value]| format!("await agent({} + f'\\n{{len(seen[-1])}}')", json!(task(calls)));
            let command = |text: &str| format!("(await shell('{text}'))['output']");
            let reader = match dice.u8(..4) {
                0 => chained(&[read(file)]),
                1 => chained(&[json!(["grep", {"pattern": ".", "path": file}])]),
                2 => chained(&[shell(&format!("cat {file}"))]),
                _ => command(&format!("cat {file}")),
            };
            for _ in 0..dice.u8(2..5) {
                serial += 1;
                let [one, two] = ["x", "y"].map(|suffix| format!("line{serial}{suffix}"));
                let makes = |options: &str| {
                    let calls = [read(INPUT), write(&one, "END\n"), insert(&one, "made")];
                    format!("(await {}).split('\\n\\n[work')[0]", crate::agent(&calls, options))
                };
                match dice.u8(..7) {
                    0 => add(Step::ReadsInput, chained(&[read(INPUT)])),
                    1 => add(Step::Makes(one.clone()), makes("{'isolation': 'worktree'}")),
                    2 => add(Step::Makes(one.clone()), makes(&format!("{{'worktree': 'tree{number}'}}"))),
                    3 => add(Step::Writes(vec![one.clone()]), command(&append_once(file, &one))),
                    // A turn of a fix loop.
                    kind => {
                        add(Step::ReadsLaneFile, reader.clone());
                        let second =
                            if kind == 4 { insert(file, &two) } else { shell(&append_once(file, &two)) };
                        let calls = [read(file), insert(file, &one), second];
                        add(Step::Writes(vec![one, two]), chained(&calls[usize::from(dice.bool())..]));
                    }
                }
            }
            add(Step::ReadsLaneFile, reader);
            text += "    return seen[1:]\n";
        }
        text += "async def main():\n    return await parallel([lane0(), lane1()])\n";
        Self { text, lanes }
    }
}

/// What the model does of itself, and the request at which it fails.
#[derive(Default)]
struct Model {
    fails_at: AtomicUsize,
    requests: AtomicUsize,
    interruptions: AtomicUsize,
}

impl Model {
    /// A sensible agent: it runs an interrupted command again, and repeats no edit that it was shown.
    fn respond(&self, seen: &Seen) -> Response {
        if self.requests.fetch_add(1, SeqCst) + 1 == self.fails_at.load(SeqCst) {
            return Response::status(401, "the key has expired");
        }
        let ((calls, mut results), is_interrupted) =
            (task_of(seen), |result: &String| result.contains("interrupted"));
        self.interruptions.fetch_add(usize::from(results.last().is_some_and(is_interrupted)), SeqCst);
        results.retain(|result| !is_interrupted(result));
        match calls.get(results.len()) {
            Some((tool, arguments)) if tool == "edit_file" && seen.prompt().contains("earlier attempt") => {
                let [file, line] = ["path", "new_string"]
                    .map(|key| arguments[key].as_str().unwrap().lines().next().unwrap());
                Response::call("shell", json!({"command": append_once(file, line)}))
            }
            Some((tool, arguments)) => Response::call(tool, arguments),
            None => Response::text(results.join("|")),
        }
    }
}

struct Trial {
    bench: Bench,
    model: Arc<Model>,
    stops: usize,
    kills: usize,
}

impl Trial {
    fn new() -> Self {
        let (bench, model) = (Bench::new(), Arc::new(Model::default()));
        let shared = model.clone();
        *bench.interference.lock().unwrap() = Some(Box::new(move |seen| Some(shared.respond(seen))));
        Self { bench, model, stops: 0, kills: 0 }
    }

    /// Stops the run up to four times, calling `between` after each, and returns how it ended at last.
    fn run(
        &mut self,
        script: &Script,
        dice: &mut Rng,
        mut between: impl FnMut(&Bench, &mut Rng, bool),
    ) -> Finished {
        let mut more = Vec::new();
        loop {
            let bench = &self.bench;
            let (how, requests) = (if self.stops < 4 { dice.u8(..6) } else { u8::MAX }, dice.usize(1..8));
            let (last_request, tokens) =
                (self.model.requests.load(SeqCst) + requests, (requests * 110).to_string());
            self.model.fails_at.store(if how == 0 { last_request } else { 0 }, SeqCst);
            let cap: &[&str] = if how == 1 { &["--max-tokens", &tokens] } else { &[] };
            let mut started = bench.start(&script.text, &[&more, cap].concat());
            if (2..6).contains(&how) {
                let is_due = || self.model.requests.load(SeqCst) >= last_request;
                eventually("a request or the end", || {
                    (is_due() || started.child().try_wait().unwrap().is_some()).then_some(())
                });
                std::thread::sleep(Duration::from_micros(dice.u64(..30_000)));
                if started.child().try_wait().unwrap().is_none() {
                    started.signal(if how == 2 { Signal::INT } else { Signal::KILL });
                }
            }
            let ended = started.finish();
            match ended.code {
                Some(0) => return ended,
                Some(2) if ended.error().contains("--edits") => more.extend(["--edits", "redo"]),
                None | Some(1 | 130) if how != u8::MAX => {
                    (self.stops, self.kills) =
                        (self.stops + 1, self.kills + usize::from(ended.code.is_none()));
                    between(bench, dice, ended.code.is_none());
                    more = vec!["--resume", "last"];
                }
                _ => panic!("{ended:#?}\n{}", script.text),
            }
        }
    }

    /// Merges the run's worktrees, and returns the files that are then in the workspace.
    fn files(&self, done: &Finished) -> BTreeMap<String, String> {
        if self.bench.worktrees() > 0 && done.json["worktrees"] != json!([]) {
            let merged = self.bench.kinflow(&["worktrees", "merge", done.run_id()]);
            assert_eq!(merged.code, Some(0), "{merged:#?}");
        }
        let listed = self.bench.git(&["ls-files", "--cached", "--others", "--exclude-standard"]);
        listed.lines().map(|file| (file.to_owned(), self.bench.read(file))).collect()
    }
}

/// Calls `trial` with one seed after another, until it has reported enough kills.
fn until_enough_kills(trial: impl Fn(u64) -> Trial) {
    let number = |name, usual| std::env::var(name).map_or(usual, |count| count.parse().unwrap());
    let (wanted, first) = (number("KINFLOW_TEST_KILLS", 8), number("KINFLOW_TEST_SEED", 0));
    let (mut kills, mut stops, mut seed) = (0, 0, first);
    while kills < wanted {
        let ended = trial(seed);
        println!("seed {seed} holds, with {} kills", ended.kills);
        (kills, stops, seed) = (kills + ended.kills as u64, stops + ended.stops, seed + 1);
    }
    println!("{} scripts, {stops} stops, {kills} of them kills", seed - first);
}

#[test]
fn a_run_that_is_stopped_and_resumed_ends_as_an_undisturbed_one() {
    until_enough_kills(|seed| {
        let dice = &mut Rng::with_seed(seed);
        let (script, undisturbed, mut trial) = (Script::generate(dice), Trial::new(), Trial::new());
        let expected = undisturbed.bench.run(&script.text);
        let done = trial.run(&script, dice, |_, _, _| {});
        let story = format!("seed {seed}\n{}\n{}", script.text, trial.bench.reasons());
        assert_eq!(done.result(), expected.result(), "{story}");
        assert_eq!(trial.bench.worktrees(), undisturbed.bench.worktrees(), "{story}");
        assert_eq!(trial.files(&done), undisturbed.files(&expected), "{story}");

        // Each lane has at most one request or one command in flight at a stop.
        let in_flight = trial.stops * LANE_FILES.len();
        let commands = |trial: &Trial| {
            std::fs::read_to_string(trial.bench.workspace.join("ignored/ran"))
                .map_or(0, |ran| ran.lines().count())
        };
        let requests = |trial: &Trial| trial.bench.requests() - trial.model.interruptions.load(SeqCst);
        let repeated =
            (requests(&trial) - requests(&undisturbed)) + (commands(&trial) - commands(&undisturbed));
        assert!(repeated <= in_flight, "{repeated} repeats after {} stops; {story}", trial.stops);
        trial
    });
}

#[test]
fn no_answer_is_stale_and_no_edit_is_lost_whatever_the_user_does_in_between() {
    until_enough_kills(|seed| {
        let dice = &mut Rng::with_seed(seed);
        let (script, mut trial) = (Script::generate(dice), Trial::new());
        let (mut users_lines, mut has_merged, mut deeds) = ([Vec::new(), Vec::new()], false, Vec::new());
        let done = trial.run(&script, dice, |bench, dice, was_killed| {
            // A change in the first moments after a kill counts as that of a command which names the file.
            std::thread::sleep(Duration::from_millis(if was_killed { 400 } else { 20 }));
            let (lane, line, deed) = (dice.usize(..2), format!("user{}", deeds.len()), dice.u8(..5));
            let file = LANE_FILES[lane];
            deeds.push((deed, file));
            match deed {
                // Past the user's own lines, a checkout may give a version that no step found: a further edit.
                2 if users_lines[lane].is_empty() => drop(bench.git(&["checkout", file])),
                0..=2 => {
                    bench.write(file, format!("{}{line}\n", bench.read(file)));
                    users_lines[lane].push(line);
                }
                3 => {
                    bench.write(INPUT, line);
                    bench.git(&["commit", "-qm", "input", INPUT]);
                }
                _ => {
                    has_merged |=
                        bench.worktrees() > 0 && bench.kinflow(&["worktrees", "merge", "last"]).code.is_some()
                }
            }
        });
        let story =
            format!("seed {seed}, {deeds:?}\n{}\n{}\n{}", script.text, done.result(), trial.bench.reasons());
        let (answers, files): ([Vec<String>; 2], _) =
            (serde_json::from_str(done.result()).unwrap(), trial.files(&done));
        let input = files[INPUT].trim_end();
        for (lane, steps) in script.lanes.iter().enumerate() {
            let mut expected = users_lines[lane].clone();
            for (step, answer) in steps.iter().zip(&answers[lane]) {
                match step {
                    Step::Writes(lines) => expected.extend(lines.iter().cloned()),
                    Step::ReadsInput => assert!(answer.contains(input), "{story}"),
                    Step::ReadsLaneFile => {
                        assert!(expected.iter().all(|line| answer.contains(line)), "{answer}: {story}")
                    }
                    Step::Makes(file) => {
                        assert_eq!(files.get(file).map(String::as_str), Some("made\nEND\n"), "{story}");
                        assert!(has_merged || answer.contains(input), "{story}");
                    }
                }
            }
            let mut found: Vec<_> = files[LANE_FILES[lane]].lines().filter(|line| *line != "END").collect();
            found.sort_unstable();
            expected.sort_unstable();
            assert_eq!(found, expected, "{story}");
        }
        trial
    });
}
