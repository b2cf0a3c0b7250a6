//! Running the tool calls of one reply.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::exchange::Exchange;
use super::shape::{self, arguments_of};
use super::structure::RECORDED;
use crate::agent::tools::{ToolContext, ToolError, ToolOutput, Toolset, summarize_call};
use crate::agent::{Message, Progress, Supervisor, ToolCall};

const CALLS_AT_ONCE: usize = 16;
const REPEATS: usize = 4;
const LONGEST_CYCLE: usize = 3;
/// Asking these again and again is how one waits.
const POLLING_TOOLS: [&str; 3] = ["shell_output", "agent_output", "workflow_wait"];
/// Beside those that only read: a second call does what the first did, or takes up its work.
const REPEATABLE_TOOLS: [&str; 3] = ["write_file", "todos", "task"];
const INTERRUPTED: &str = "interrupted; it may or may not have taken effect";

impl Exchange<'_> {
    /// Records a result for each of the last reply's calls that has none yet, as soon as it finishes.
    /// Neighbours that only read run together. `begun` are the ids of calls that an earlier run began.
    pub(super) async fn run_calls(&mut self, calls: &[ToolCall], last_is_cut: bool, begun: &[String]) {
        let (context, supervisor) = (self.turn_context.context, self.turn_context.supervisor);
        let tools = self.tools.clone();
        let runs_together = |call: &ToolCall| tools.find(&call.name).is_ok_and(|tool| tool.runs_together());
        // The result of a call that is not to be run.
        let preset = |call: &ToolCall| {
            let error = |text: &str| Some(Err(ToolError::new(text)));
            if last_is_cut && calls.last() == Some(call) {
                error("this call was cut at the length limit and did not run; send less at a time")
            } else if call.name == shape::TOOL && self.shape.is_some() {
                match self.recorded_answer(calls, last_is_cut) {
                    Some(Ok(_)) => Some(Ok(RECORDED.to_owned().into())),
                    Some(Err(mismatch)) => {
                        error(&format!("that does not fit the schema: {}. Call it again", mismatch.cause))
                    }
                    None => error(
                        "not recorded; call it alone, once you have seen the results of your other calls",
                    ),
                }
            } else if begun.contains(&call.id)
                && !runs_together(call)
                && !REPEATABLE_TOOLS.contains(&&*call.name)
            {
                error(INTERRUPTED)
            } else {
                None
            }
        };
        let open: Vec<_> =
            open_calls(&self.conversation.messages).map(|call| (call.clone(), preset(call))).collect();
        let groups: Vec<_> =
            open.chunk_by(|(one, _), (next, _)| runs_together(one) && runs_together(next)).collect();
        for group in groups {
            let running: Vec<_> = group
                .iter()
                .map(|(call, preset)| settle(call, preset.clone(), &tools, context, supervisor))
                .collect();
            let mut results = stream::iter(running).buffer_unordered(CALLS_AT_ONCE);
            while let Some(result) = results.next().await {
                self.record(self.readable(result));
            }
        }
    }
}

async fn settle(
    call: &ToolCall,
    preset: Option<Result<ToolOutput, ToolError>>,
    tools: &Toolset,
    context: &ToolContext,
    supervisor: &dyn Supervisor,
) -> Message {
    if let Some(result) = preset {
        return result_of(call, result);
    }
    let is_stopped = || context.cancel().is_cancelled();
    if !is_stopped() {
        supervisor.before_tool_call(call).await;
        let result = run_call(call, tools, context, supervisor).await;
        if !(is_stopped() && matches!(result, Message::Tool { failed: true, .. })) {
            return result;
        }
    }
    // "Cancelled" is no result: the call stays open for whoever goes on. The turn is about to be dropped.
    std::future::pending().await
}

pub(crate) async fn run_call(
    call: &ToolCall,
    tools: &Toolset,
    context: &ToolContext,
    supervisor: &dyn Supervisor,
) -> Message {
    let result = async {
        let tool = tools.find(&call.name)?;
        let arguments = serde_json::from_str::<Value>(arguments_of(call))
            .map_err(|error| ToolError(format!("the arguments are not valid JSON: {error}")))?;
        supervisor.report(Progress::ToolCall(&summarize_call(&call.name, &arguments)));
        tool.run(arguments, context).await
    };
    let result = result.await;
    if let Some(reason) = context.take_refusal() {
        supervisor.report(Progress::Refused(&reason));
    }
    result_of(call, result)
}

fn result_of(call: &ToolCall, result: Result<ToolOutput, ToolError>) -> Message {
    match result {
        Ok(ToolOutput { text, media }) => {
            Message::Tool { call_id: call.id.clone(), text, failed: false, media }
        }
        Err(error) => Message::tool(&call.id, error.into_text(), true),
    }
}

/// The calls of the last reply that have no result.
fn open_calls(messages: &[Message]) -> impl Iterator<Item = &ToolCall> {
    let first_result =
        messages.iter().rposition(|message| !matches!(message, Message::Tool { .. })).map_or(0, |at| at + 1);
    let (before, results) = messages.split_at(first_result);
    let calls = before.last().and_then(Message::as_assistant).into_iter().flat_map(|reply| &reply.calls);
    calls.filter(move |call| result_for(call, results).is_none())
}

/// Its text, and whether it failed.
fn result_for<'a>(call: &ToolCall, results: &'a [Message]) -> Option<(&'a str, bool)> {
    results.iter().find_map(|result| match result {
        Message::Tool { call_id, text, failed, .. } if *call_id == call.id => Some((text.as_str(), *failed)),
        _ => None,
    })
}

/// For a new turn after one that was cut off: every wire refuses a history in which a call has no result.
pub(super) fn results_for_open_calls(messages: &[Message]) -> Vec<Message> {
    open_calls(messages).map(|call| result_of(call, Err(ToolError::new(INTERRUPTED)))).collect()
}

/// Notices a model that makes the same calls and gets the same results, round after round.
#[derive(Default)]
pub(crate) struct DoomLoopGuard {
    rounds: Vec<u64>,
}

impl DoomLoopGuard {
    pub fn trips(&mut self, calls: &[ToolCall], results: &[Message]) -> bool {
        let mut hasher = DefaultHasher::new();
        for call in calls {
            let Some((text, failed)) = result_for(call, results) else { continue };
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
