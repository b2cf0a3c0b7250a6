//! Kills the real process at random moments. `KINFLOW_TEST_KILLS` sets how many times.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, eventually};

const LANES: &str = r#"
    async def lane(number):
        answer = "start"
        for step in range(8):
            answer = await agent(f"{number} {step} {answer}")
        return answer
    return str(await parallel([lane(number) for number in range(4)]))"#;

/// A prompt holds the answer of the step before, so the model sees which answers were delivered.
/// Returns how many were delivered to a process that was then killed, and how many of those a later
/// process asked for again.
fn audit(model: &MockModel) -> (usize, usize) {
    let mut asked_by_process = BTreeMap::<u32, Vec<(u32, u32)>>::new();
    for seen in model.seen() {
        let numbers: Vec<u32> = seen.prompt().split(' ').take(2).map(|word| word.parse().unwrap()).collect();
        let process = seen.body["model"].as_str().unwrap().parse().unwrap();
        asked_by_process.entry(process).or_default().push((numbers[0], numbers[1]));
    }
    let (mut delivered, mut lost) = (BTreeSet::new(), 0);
    let mut at_stake = 0;
    for asked in asked_by_process.values() {
        at_stake = delivered.len();
        lost += asked.iter().filter(|call| delivered.contains(*call)).count();
        delivered.extend(asked.iter().filter_map(|&(lane, step)| Some((lane, step.checked_sub(1)?))));
    }
    (at_stake, lost)
}

#[test]
fn no_delivered_result_is_lost() {
    let wanted = std::env::var("KINFLOW_TEST_KILLS").map_or(20, |count| count.parse().unwrap());
    let mut dice = fastrand::Rng::with_seed(4);
    let (mut kills, mut delivered, mut lost) = (0, 0, 0);
    while kills < wanted {
        let sandbox = Sandbox::new();
        let model =
            MockModel::start(|seen| Response::text(format!("{:?}", seen.at)).after(Duration::from_millis(3)));
        for process in 0.. {
            let name = format!("openai:{process}");
            let has_run = sandbox.kinflow(&["runs", "list", "--json"]).json["total"] != 0;
            let resume: &[&str] = if has_run { &["--resume", "last"] } else { &[] };
            // Past the first request of each lane, so that there is something to lose.
            let last_request = model.seen().len() + dice.usize(5..10);
            let mut started = sandbox.start(&model, LANES, &[&["--model", &name], resume].concat());
            let finished = if process < 4 && kills < wanted {
                let mut is_due =
                    || model.seen().len() >= last_request || started.child().try_wait().unwrap().is_some();
                eventually("a request or the end", || is_due().then_some(()));
                std::thread::sleep(Duration::from_micros(dice.u64(..4000)));
                started.kill()
            } else {
                started.finish()
            };
            if finished.code.is_some() {
                assert_eq!(finished.ending(), ("done", 0));
                break;
            }
            kills += 1;
        }
        let found = audit(&model);
        (delivered, lost) = (delivered + found.0, lost + found.1);
    }
    println!("{kills} kills, {delivered} results delivered, {lost} lost");
    assert_eq!(lost, 0);
    assert!(2 * delivered >= kills, "only {delivered} results were at stake");
}
