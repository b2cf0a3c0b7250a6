//! A node's call, as plain data.

use std::sync::Arc;

use crate::frontend::package::{AgentNode, Execution, Graph, Output, Task};
use crate::frontend::{CallOptions, OutputCheck, Policy};
use crate::ir::PreparedCall;

/// One for each execution, in order. That of a loop's end is never made.
pub(super) fn prepare(graph: &Graph) -> Vec<PreparedCall> {
    let call = |(index, execution): (usize, &Execution)| {
        let (options, approval) = match &execution.task {
            Task::Agent(agent) => (options_of(agent, pass_choice(graph, index)), None),
            Task::Approval(approval) => (CallOptions::default(), Some(approval.question.clone())),
            Task::LoopEnd { .. } => (CallOptions::default(), None),
        };
        let options = Arc::new(options);
        PreparedCall {
            path: format!("graph[{}]/agent#0", execution.name),
            label: execution.name.clone(),
            options,
            approval,
        }
    };
    graph.executions.iter().enumerate().map(call).collect()
}

/// The choice that ends the loop, if this execution is its decision.
fn pass_choice(graph: &Graph, index: usize) -> Option<&String> {
    graph.executions.iter().find_map(|execution| match &execution.task {
        Task::LoopEnd { iterations, pass } if iterations.iter().any(|&(decision, _)| decision == index) => {
            Some(pass)
        }
        _ => None,
    })
}

fn options_of(agent: &AgentNode, pass_choice: Option<&String>) -> CallOptions {
    let output = match &agent.output {
        Some(Output::Json { schema: None }) => Some(OutputCheck::Json),
        Some(Output::DecisionPacket {}) => Some(OutputCheck::DecisionPacket),
        Some(Output::Artifact { path }) => Some(OutputCheck::Artifact(path.clone())),
        _ => None,
    };
    let policy = Policy {
        retry: Some(agent.retry_policy()),
        read_only: !agent.may_write(),
        output,
        keeps_worktree: agent.workspace.is_some(),
        rehearsal_schema: pass_choice
            .map(|pass| Output::choice_schema(std::slice::from_ref(pass)).to_string()),
    };
    CallOptions {
        model: Some(agent.declared_model()),
        schema: agent.output.as_ref().and_then(Output::answer_schema),
        isolated: agent.workspace.is_some(),
        worktree: agent.workspace.clone(),
        timeout: agent.timeout_ms.map(|milliseconds| milliseconds as f64 / 1000.0),
        policy,
        ..CallOptions::default()
    }
}
