//! The short rehearsal that comes before every real run, approved or not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rehearsal::Rehearsal;
use super::warnings::{self, Overrun};
use crate::agent::PromptForecast;
use crate::run::{RunRequest, Runner, StoreError, Workflow};

const TIME_LIMIT: Duration = Duration::from_millis(250);
/// One rehearsal may leave a loop at once, and then the cache is not marked for its later rounds.
const OTHER_SEEDS: u64 = 4;

pub struct Preview {
    /// Why the run cannot end well, and so must not start.
    pub refusal: Option<String>,
    pub notices: Vec<String>,
    /// The traceback, if the script or a branch raised on simulated answers.
    pub raised: Option<String>,
    /// It holds the calls that would go to the agent.
    pub forecast: Arc<PromptForecast>,
}

impl Runner {
    /// `request` comes from [`RunRequest::for_rehearsal`].
    pub(crate) async fn preview(
        &self,
        workflow: &Workflow,
        request: RunRequest,
    ) -> Result<Preview, StoreError> {
        let began = Instant::now();
        let rehearsal = Rehearsal::of(self, workflow, request.for_rehearsal(), TIME_LIMIT).await?;
        let outline = &workflow.outline;
        let mut refusal =
            rehearsal.rejection().or_else(|| warnings::missing_price(self, outline, &rehearsal));
        let mut notices = Vec::new();
        match warnings::overrun(self, workflow, outline, &rehearsal) {
            Some(Overrun::Certain(message)) => refusal = Some(message),
            Some(Overrun::Possible(message)) => notices.push(message),
            None => {}
        }
        let raised = warnings::raised(&rehearsal);
        notices.extend(raised.iter().cloned());

        let forecast = Arc::new(PromptForecast::default());
        let may_branch = rehearsal.notes.requests.iter().any(|request| request.setup.schema.is_some());
        for seed in (1..=OTHER_SEEDS).take_while(|_| may_branch && began.elapsed() < TIME_LIMIT / 2) {
            let left = TIME_LIMIT.saturating_sub(began.elapsed());
            let other = Rehearsal::with_seed(seed, self, workflow, request.for_rehearsal(), left).await?;
            other.notes.requests.iter().for_each(|request| forecast.add(request));
        }
        rehearsal.notes.requests.iter().for_each(|request| forecast.add(request));
        let raised = (!raised.is_empty()).then(|| raised.join("\n\n"));
        Ok(Preview { refusal, notices, raised, forecast })
    }
}
