//! What no model can bring about. The rest is tested through the binary.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Parent;
use crate::agent::tools::{ToolContext, ToolError, Workspace};
use crate::agent::{Agent, Control, ModelSettings, Outcome, Request, Router, Running};
use crate::run::Runner;

/// Panics if the last word of its prompt says so.
struct Brittle;

impl Agent for Brittle {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async move {
            assert!(!request.prompt.ends_with("break"), "a bug");
            Outcome::text("whole")
        })
    }

    fn is_simulated(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn a_crash_is_a_result_and_its_subagent_parks() {
    let folder = tempfile::tempdir().unwrap();
    let runner = Runner::new(folder.path(), Arc::new(Brittle));
    let router = Router::from_settings(ModelSettings::default(), &|_| None).unwrap();
    let parent = Parent::top_level(&runner, &router);
    let workspace = Arc::new(Workspace::new(folder.path(), None));
    let context =
        ToolContext::new(workspace, runner.settings.tools.clone(), "the model", CancellationToken::new());
    let tools = parent.tools(None);
    let call = async |name: &str, arguments: Value| {
        let tool = tools.iter().find(|tool| tool.name() == name).unwrap();
        tool.run(arguments, &context).await.map_or_else(ToolError::into_text, |output| output.text)
    };

    assert_eq!(
        call("task", json!({"prompt": "break"})).await,
        "error: subagent agent1 crashed: a bug — transcript retained (agent_output(\"agent1\")) — resume with \
         agent_message(\"agent1\", \"<next instruction>\")"
    );
    assert_eq!(call("agent_message", json!({"agent_id": "agent1", "message": "go on"})).await, "whole");

    call("task", json!({"prompt": "break", "run_in_background": true})).await;
    let output = call("agent_output", json!({"agent_id": "agent2", "wait": true})).await;
    assert!(output.starts_with("agent2 (general) failed: crashed: a bug"), "{output}");
    assert!(parent.subagents().take_reminders()[0].contains("agent2 (general) failed"));
}
