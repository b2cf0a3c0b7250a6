//! The names under which calls go to workers, who keep each name's answer for a later resume.

use std::sync::Arc;

use super::spawn;
use crate::agent::{Agent, Control, Outcome, Request, Running, Workers};
use crate::run::{Execution, RunRequest, RunSettings, Runner};

/// Answers with the name of the call.
struct Namer;

impl Agent for Namer {
    fn run<'a>(&'a self, _: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async { Outcome::text(&control.supervisor.assignment().unwrap().identity) })
    }
}

const VOTES: &str = "async def idle():\n    return ''\n\
    return json.dumps(await parallel([agent('vote') if word == 'vote' else idle() for word in args.split()]))";

#[tokio::test]
async fn an_answer_that_moved_is_not_collected_again_at_its_old_path() {
    let folder = tempfile::tempdir().unwrap();
    let execution = Execution::Workers(Workers { address: String::new(), queue: String::new() });
    let runner =
        Runner::from_settings(Arc::new(Namer), RunSettings { execution, ..RunSettings::new(folder.path()) });
    let run = async |args: &str, resume: Option<&str>| {
        let request = RunRequest { resume: resume.map(String::from), ..RunRequest::new(args) };
        let outcome = spawn(&runner, VOTES, request).await.unwrap();
        let answers: Vec<String> = serde_json::from_str(&outcome.result.unwrap()).unwrap();
        (outcome.run_id.unwrap(), answers)
    };
    let (mut latest, first) = run("vote", None).await;
    // The answer moves on in each resume, and the last ones only carry it along.
    for args in ["- - vote", "- vote", "- vote", "- vote"] {
        let (moved, answers) = run(args, Some(&latest)).await;
        assert_eq!(answers.last(), first.last());
        let asks_again = format!("vote{}", &args[1..]);
        let (_, both) = run(&asks_again, Some(&moved)).await;
        assert_eq!(both.last(), first.last());
        assert_ne!(both[0], first[0]);
        // Had that run been killed, the next would find its call under the same name.
        assert_eq!(run(&asks_again, Some(&moved)).await.1, both);
        latest = moved;
    }
}
