//! Running the tool calls of one reply.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{Exchange, Surroundings};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolResult, summarize_call};
use crate::agent::{Message, Progress, Supervisor, ToolCall};

const CALLS_AT_ONCE: usize = 16;
const REPEATS: usize = 4;
const LONGEST_CYCLE: usize = 3;
/// Asking these again and again is how one waits.
const POLLING_TOOLS: [&str; 3] = ["shell_output", "agent_output", "workflow_wait"];

impl Exchange<'_> {
    /// Records a result for each call, in order. Neighbours that only read run together.
    pub(super) async fn run_calls(&mut self, calls: &[ToolCall], last_is_cut: bool, tools: &[Arc<dyn Tool>]) {
        let Surroundings { context, supervisor, .. } = self.surroundings;
        let (whole, cut) = calls.split_at(calls.len() - usize::from(last_is_cut));
        let runs_together =
            |call: &ToolCall| tools.iter().any(|tool| tool.name() == call.name && tool.runs_together());
        let groups: Vec<_> = whole.chunk_by(|one, next| runs_together(one) && runs_together(next)).collect();
        for group in groups {
            let running: Vec<_> =
                group.iter().map(|call| run_call(call, tools, context, supervisor)).collect();
            let mut results = stream::iter(running).buffered(CALLS_AT_ONCE);
            while let Some(result) = results.next().await {
                self.record(result);
            }
        }
        for call in cut {
            let error =
                ToolError::new("this call was cut at the length limit and did not run; send less at a time");
            self.record(result_of(call, Err(error)));
        }
    }
}

pub(crate) async fn run_call(
    call: &ToolCall,
    tools: &[Arc<dyn Tool>],
    context: &ToolContext,
    supervisor: &dyn Supervisor,
) -> Message {
    let Some(tool) = tools.iter().find(|tool| tool.name() == call.name) else {
        let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
        let yours = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return result_of(
            call,
            Err(ToolError(format!("you have no tool {:?}; yours are: {yours}", call.name))),
        );
    };
    let text = if matches!(call.arguments.trim(), "" | "null") { "{}" } else { &call.arguments };
    let result = match serde_json::from_str::<Value>(text) {
        Ok(arguments) => {
            supervisor.report(Progress::ToolCall(&summarize_call(&call.name, &arguments)));
            tool.call(arguments, context).await
        }
        Err(error) => Err(ToolError(format!("the arguments are not valid JSON: {error}"))),
    };
    result_of(call, result)
}

fn result_of(call: &ToolCall, result: ToolResult) -> Message {
    let failed = result.is_err();
    let text = result.unwrap_or_else(ToolError::into_text);
    Message::Tool { call_id: call.id.clone(), text, failed }
}

/// Both wires refuse a history in which a call has no result.
pub(super) fn close_open_calls(messages: &mut Vec<Message>, supervisor: &dyn Supervisor) {
    let answered =
        messages.iter().rev().take_while(|message| matches!(message, Message::Tool { .. })).count();
    let Some(Message::Assistant(last)) = messages.iter().rev().nth(answered) else { return };
    let interrupted =
        |call| result_of(call, Err(ToolError::new("interrupted; it may or may not have taken effect")));
    let results: Vec<_> = last.calls.iter().skip(answered).map(interrupted).collect();
    results.iter().for_each(|result| supervisor.report(Progress::Message(result)));
    messages.extend(results);
}

/// Notices a model that makes the same calls and gets the same results, round after round.
#[derive(Default)]
pub(crate) struct DoomLoopGuard {
    rounds: Vec<u64>,
}

impl DoomLoopGuard {
    pub fn trips(&mut self, calls: &[ToolCall], results: &[Message]) -> bool {
        let mut hasher = DefaultHasher::new();
        for (call, result) in calls.iter().zip(results) {
            let Message::Tool { text, failed, .. } = result else { continue };
            if POLLING_TOOLS.contains(&call.name.as_str()) && !failed {
                return false;
            }
            (&call.name, &call.arguments, text).hash(&mut hasher);
        }
        self.rounds.push(hasher.finish());
        (1..=LONGEST_CYCLE).any(|cycle| {
            let start = self.rounds.len().checked_sub(cycle * REPEATS);
            start.is_some_and(|start| self.rounds[start..].windows(cycle + 1).all(|run| run[0] == run[cycle]))
        })
    }
}
