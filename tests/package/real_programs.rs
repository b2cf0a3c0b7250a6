//! An example on the real agent CLIs that it declares, against the mock model. `scripts/test-clis`
//! installs them and runs this.

use serde_json::json;

use crate::approvals::waiting_run;
use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, Started};
use crate::{EXAMPLES, inputs_of};

#[test]
#[ignore = "needs the agent CLIs: run scripts/test-clis"]
fn change_review_runs_on_codex_and_claude_code_and_is_approved_from_outside() {
    let model =
        MockModel::start(|seen| match seen.user_texts().concat().contains("KILIN_RESOLVED_INPUTS_V1") {
            true => Response::text("Commit it."),
            false => {
                Response::text(json!({"findings": [{"place": seen.path, "problem": "none"}]}).to_string())
            }
        });
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    let provider =
        format!("name = \"mock\"\nbase_url = \"{}\"\nenv_key = \"OPENAI_API_KEY\"", model.base_url("openai"));
    let settings = format!(
        "model = \"mock\"\nmodel_provider = \"mock\"\nanalytics = {{ enabled = false }}\n[model_providers.mock]\n{provider}"
    );
    sandbox.write(sandbox.home.join(".codex/config.toml"), settings);
    let mut command = sandbox.command(&[
        "run",
        &format!("{EXAMPLES}/change-review"),
        "--yes",
        "--json",
        "--max-parallel",
        "2",
    ]);
    let quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"];
    let started = Started::new(
        command.env("ANTHROPIC_BASE_URL", model.base_url("anthropic")).envs(quiet.map(|name| (name, "1"))),
    );

    assert_eq!(sandbox.kinflow(&["runs", "approve", &waiting_run(&sandbox)]).code, Some(0));
    let finished = started.finish();
    assert_eq!(
        (finished.ending(), finished.result(), finished.agents()),
        (("done", 0), "Commit it.", [3, 0, 0])
    );
    let inputs = inputs_of(&model.seen().pop().unwrap().user_texts().pop().unwrap());
    let wire_of = |input: &str| inputs[input]["value"]["findings"][0]["place"].as_str().unwrap().to_owned();
    assert!(
        wire_of("defects").contains("/responses") && wire_of("security").contains("/messages"),
        "{inputs}"
    );
}
