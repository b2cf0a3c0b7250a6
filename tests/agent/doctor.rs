//! `kinflow doctor`

use serde_json::json;

use crate::assert_has;
use crate::common::mock_model::{MockModel, Response};
use crate::common::{DUMMY_KEY, Finished, Sandbox, Started};
use crate::programs::install;

fn doctor(sandbox: &Sandbox, flags: &[String]) -> Finished {
    let path = install(sandbox, "codex", "echo codex-cli 1.2.3");
    Started::new(sandbox.command(&["doctor"]).args(flags).env("PATH", path)).finish()
}

#[test]
fn a_working_set_up_is_reported_without_its_key() {
    let model =
        MockModel::start(|_| Response::raw(200, "application/json", json!({"data": [{"id": "mock"}]})));
    let finished = doctor(&Sandbox::new(), &model.flags("openai"));
    assert_eq!(finished.code, Some(0), "{finished:?}");
    let parts = [
        "openai:mock",
        "from OPENAI_API_KEY",
        "answers and has the model",
        "confinement",
        "codex-cli 1.2.3",
        "npm install -g opencode-ai",
    ];
    assert_has(&finished.stdout, &parts);
    assert!(!finished.stdout.contains(DUMMY_KEY));
    assert_eq!(model.seen()[0].path, "/v1/models");
}

#[test]
fn each_problem_comes_with_its_fix() {
    let sandbox = Sandbox::new();
    let model = MockModel::start(|_| Response::status(401, DUMMY_KEY));
    let refused = doctor(&sandbox, &model.flags("anthropic"));
    assert_has(&refused.stdout, &["PROBLEM  endpoint", "Check ANTHROPIC_API_KEY"]);
    assert!(refused.code == Some(1) && !refused.stdout.contains(DUMMY_KEY));

    sandbox.configure("modle = 1");
    sandbox.write(".kin", "");
    let findings = doctor(&sandbox, &["--json".to_owned()]).json["findings"].take();
    assert_eq!((&findings[0]["health"], &findings[1]["health"]), (&json!("problem"), &json!("problem")));
    assert_has(&findings.to_string(), &["modle", "cannot write in", "`git` is not on PATH"]);
}

#[test]
fn a_probe_runs_one_agent_and_says_what_it_cost() {
    let start = |can_call: bool| {
        MockModel::start(move |seen| match seen.tool_results().first() {
            _ if seen.path.ends_with("/models") => {
                Response::raw(200, "application/json", json!({"data": [{"id": "mock"}]}))
            }
            _ if !can_call => Response::status(400, "this model takes no tools"),
            None => Response::call("read_file", json!({"path": "code.txt"})),
            Some(_) => Response::structured(json!({"code": 1})),
        })
    };
    let sandbox = Sandbox::new();
    sandbox.configure("[prices.mock]\ninput = 10\noutput = 50");
    let probe =
        |model: MockModel| doctor(&sandbox, &[&model.flags("openai")[..], &["--probe".to_owned()]].concat());
    let (working, broken) = (probe(start(true)), probe(start(false)));
    assert_has(&working.stdout, &["called a tool and met a schema: 200 tokens in and 20 out, for $0.0030"]);
    assert_has(&broken.stdout, &["has the model", "PROBLEM  probe", "takes no tools"]);
    assert_eq!((working.code, broken.code), (Some(0), Some(1)));
}
