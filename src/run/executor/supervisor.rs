//! What an agent tells its step while it works, and what it must ask first.

use futures::future::BoxFuture;

use super::{Report, RunningStep};
use crate::agent::{
    Assignment, CapReached, NoRoomForSubagent, Outcome, Progress, PromptForecast, Supervisor, ToolCall, Usage,
};
use crate::run::budget::Cap;
use crate::run::ending::Ending;
use crate::run::{Event, Execution};

impl RunningStep {
    /// Waits while the run is paused. False if the step is cancelled, or it `spends` and a cap forbids that.
    pub(super) async fn until_allowed(&self, spends: bool) -> bool {
        let budget = &self.executor.budget;
        while self.cancel.run_until_cancelled(budget.until_released()).await.is_some() {
            let lacks_room = self.state().is_past_agent_cap && budget.is_past_agent_cap();
            let cap = budget.forbids_request().or(lacks_room.then_some(Cap::Agents));
            let Some(cap) = cap.filter(|_| spends) else { return true };
            if !self.report_ending(Ending::Cap(cap)) {
                self.state().met_cap = true;
                break;
            }
        }
        false
    }

    /// Between two actions of the agent. If the workspace has moved, it waits to be cut off.
    async fn hold_unless_in_workspace(&self) {
        self.set_in_request(false);
        if let Err(ending) = self.executor.watch.check_workspace() {
            self.report_ending(ending);
            std::future::pending().await
        }
    }

    /// True if a person will be asked to raise the cap. No request starts from then on, though the
    /// engine has yet to hear of it.
    fn report_ending(&self, ending: Ending) -> bool {
        let will_ask = matches!(ending, Ending::Cap(_)) && self.executor.budget.asks_at_caps();
        if will_ask {
            self.executor.budget.hold_requests(true);
        }
        self.executor.reports.send(Report::Ending(ending));
        will_ask
    }

    /// An agent need not report as it goes, and one that was cut off returns less than it reported.
    pub(super) fn report_the_rest(&self, outcome: &mut Outcome) {
        let (usage, message_count) = {
            let state = self.state();
            (state.usage, state.message_count)
        };
        self.report(Progress::Usage(outcome.usage.saturating_sub(usage)));
        for message in std::mem::take(&mut outcome.transcript).iter().skip(message_count) {
            self.report(Progress::Message(message));
        }
        let mut state = self.state();
        outcome.usage = std::mem::take(&mut state.usage);
        (state.message_count, state.open_limit_waits) = (0, 0);
    }

    fn spend(&self, usage: Usage) {
        if usage.total() == 0 && usage.cost() == Usage::default().cost() {
            return;
        }
        self.state().usage += usage;
        self.executor.reports.event(Event::AgentUsage { agent: self.number, usage });
        if let Err(ending) = self.executor.budget.spend(usage) {
            self.report_ending(ending);
        }
    }
}

impl Supervisor for RunningStep {
    fn report(&self, progress: Progress<'_>) {
        let (agent, reports) = (self.number, &self.executor.reports);
        let waiting = |delay_ms: u128, cause: String| {
            let delay_ms = delay_ms.try_into().unwrap_or(u64::MAX);
            reports.event(Event::AgentWaiting { agent, delay_ms, cause: cause.into() });
        };
        if matches!(
            progress,
            Progress::ToolCall(_) | Progress::Waiting { .. } | Progress::WaitingForLimit { .. }
        ) {
            self.set_in_request(false);
        }
        match progress {
            Progress::ToolCall(text) => {
                reports.event(Event::AgentActivity { agent, text: text.to_owned().into() })
            }
            Progress::Waiting { delay, cause } => waiting(delay.as_millis(), cause.to_owned()),
            Progress::WaitingForLimit { until, cause } => {
                self.state().open_limit_waits += 1;
                let delay = until.duration_since(jiff::Timestamp::now());
                waiting(delay.as_millis().try_into().unwrap_or(0), cause.to_owned());
            }
            Progress::LimitLifted => {
                let mut state = self.state();
                state.open_limit_waits = state.open_limit_waits.saturating_sub(1);
                if state.open_limit_waits == 0 {
                    reports.event(Event::AgentWaitOver { agent });
                }
            }
            Progress::Notice(text) => reports.send(Report::Notice(text.to_owned())),
            Progress::Model(model) => {
                let previous = self.state().model.replace(model.to_owned());
                if previous.as_deref() != Some(model) {
                    reports.event(Event::AgentModel { agent, model: model.to_owned().into() });
                }
            }
            Progress::Usage(usage) => self.spend(usage),
            Progress::Message(message) => {
                self.record.message(message);
                let mut state = self.state();
                state.message_count += 1;
                state.messages.iter_mut().for_each(|messages| messages.push(message.clone()));
            }
            _ => {}
        }
    }

    fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
        // To cut off an agent that cannot go on later would waste all that it has cost.
        let is_cut_at_caps = self.can_go_on || self.executor.budget.asks_at_caps();
        Box::pin(async move {
            self.hold_unless_in_workspace().await;
            let is_allowed = self.until_allowed(is_cut_at_caps).await;
            self.set_in_request(is_allowed);
            is_allowed.then_some(()).ok_or(CapReached)
        })
    }

    fn before_tool_call<'a>(&'a self, call: &'a ToolCall) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.hold_unless_in_workspace().await;
            self.record.call_begun(call);
        })
    }

    fn forecast(&self) -> Option<&PromptForecast> {
        self.executor.forecast.as_deref()
    }

    fn admit_subagent(&self) -> Result<(), NoRoomForSubagent> {
        let Err(cap) = self.executor.budget.admit_agent() else { return Ok(()) };
        // Its first request then waits for a person, or cuts the step off where a resume can go on.
        let can_wait = self.can_go_on && self.executor.execution == Execution::Local;
        if self.report_ending(Ending::Cap(cap)) || can_wait {
            self.executor.budget.admit_agent_past_cap();
            self.state().is_past_agent_cap = true;
            return Ok(());
        }
        self.state().was_held_back = true;
        Err(NoRoomForSubagent(cap.flag()))
    }

    fn assignment(&self) -> Option<&Assignment> {
        self.assignment.as_ref()
    }
}
