//! Here, and not in tests/, because this binary's environment holds no config and no key.

use serde_json::json;

use super::spawn;
use crate::agent::Mode;
use crate::mock_model::{MockModel, Response};
use crate::run::{RunRequest, Runner};

#[tokio::test]
async fn the_built_in_agent_has_its_tools_and_keeps_to_the_mode() {
    let model = MockModel::start(|seen| match seen.tool_results().pop() {
        Some(result) => Response::text(result),
        None => Response::call("write_file", json!({ "path": "a.txt", "content": "x" })),
    });
    let folder = tempfile::tempdir().unwrap();
    let runner = Runner::built_in(folder.path(), "openai:mock", Some(&model.base_url("openai"))).unwrap();
    for (runner, writes) in [(runner.clone(), false), (runner.with_mode(Mode::Auto), true)] {
        let outcome = spawn(&runner, "return await agent('write')", RunRequest::default()).await.unwrap();
        assert_eq!(folder.path().join("a.txt").exists(), writes, "{outcome:?}");
    }
    assert!(model.seen()[0].tool_names().contains(&"task".to_owned()));
    let error = Runner::built_in(folder.path(), "gpt", None).unwrap_err();
    assert!(error.to_string().contains("openai:NAME"), "{error}");
}
