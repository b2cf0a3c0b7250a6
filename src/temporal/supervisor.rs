//! Stands in for the run while a call is on a worker: it holds the agent to the run's caps and
//! pauses, and notes what the run must be told.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use temporalio_client::Client;

use super::protocol::{CallLog, Task};
use super::{lock, pause};
use crate::agent::tools::Gate;
use crate::agent::{
    Allowance, CapReached, Message, NoRoomForSubagent, Progress, PromptForecast, Supervisor, ToolCall, Usage,
};

pub struct CallSupervisor {
    client: Client,
    activity_id: String,
    allowance: Allowance,
    /// Its clock keeps the call's time limit.
    gate: Arc<Gate>,
    forecast: Arc<PromptForecast>,
    log: Mutex<CallLog>,
    /// Of the next usage that is reported.
    model: Mutex<Option<String>>,
}

impl CallSupervisor {
    pub fn new(
        client: Client,
        task: &Task,
        gate: Arc<Gate>,
        forecast: Arc<PromptForecast>,
        can_go_on: bool,
    ) -> Self {
        let (activity_id, log) =
            (task.activity_id.clone(), Mutex::new(CallLog { can_go_on, ..CallLog::default() }));
        Self { client, activity_id, allowance: task.allowance, gate, forecast, log, model: Mutex::default() }
    }

    pub fn take_log(&self) -> CallLog {
        std::mem::take(&mut lock(&self.log))
    }

    /// The flag of the cap that the call has used up its share of.
    fn reached_cap(&self) -> Option<&'static str> {
        let mut total = Usage::default();
        lock(&self.log).usage.iter().for_each(|(_, usage)| total += *usage);
        let is_past_cost =
            self.allowance.cost.is_some_and(|left| total.cost().is_none_or(|cost| cost >= left));
        let is_past_tokens = self.allowance.tokens.is_some_and(|left| total.total() >= left);
        is_past_tokens.then_some("--max-tokens").or(is_past_cost.then_some("--max-cost"))
    }
}

impl Supervisor for CallSupervisor {
    fn report(&self, progress: Progress<'_>) {
        let log = &mut *lock(&self.log);
        match progress {
            Progress::Model(model) => *lock(&self.model) = Some(model.to_owned()),
            Progress::Usage(usage) => match (lock(&self.model).clone(), log.usage.last_mut()) {
                (model, Some((last, total))) if model == *last => *total += usage,
                (model, _) => log.usage.push((model, usage)),
            },
            Progress::Notice(text) => drop(log.notices.insert(text.to_owned())),
            Progress::Message(message) => {
                if matches!(message, Message::Assistant(_)) {
                    log.begun_calls.clear();
                }
                log.messages.push(message.clone());
            }
            _ => {}
        }
    }

    fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
        Box::pin(async {
            if pause::is_paused(&self.client, &self.activity_id).await {
                let _hold = self.gate.clock().hold();
                pause::until_continued(&self.client, &self.activity_id).await;
            }
            let is_at_cap = self.reached_cap().is_some();
            let log = &mut *lock(&self.log);
            // To cut off an agent that cannot go on later would waste all that it has cost.
            log.met_cap |= is_at_cap && log.can_go_on;
            if log.met_cap { Err(CapReached) } else { Ok(()) }
        })
    }

    fn before_tool_call<'a>(&'a self, call: &'a ToolCall) -> BoxFuture<'a, ()> {
        lock(&self.log).begun_calls.push(call.clone());
        Box::pin(std::future::ready(()))
    }

    fn forecast(&self) -> Option<&PromptForecast> {
        Some(&self.forecast)
    }

    fn admit_subagent(&self) -> Result<(), NoRoomForSubagent> {
        let cap = self.reached_cap();
        let log = &mut *lock(&self.log);
        let Some(flag) = cap.or((log.subagents >= self.allowance.agents).then_some("--max-agents")) else {
            log.subagents += 1;
            return Ok(());
        };
        log.was_held_back = true;
        Err(NoRoomForSubagent(flag))
    }
}
