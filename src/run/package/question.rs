//! An approval node: its question stays open to the terminal and to other processes, until a deadline.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use crate::agent::tools::{Decision, Gate};
use crate::agent::{Outcome, Reply};
use crate::run::flight::{Fleet, Report, Reporter};
use crate::run::places::Places;
use crate::run::watch::TICK;
use crate::run::{Event, PendingApproval, RunId, approval};

pub const APPROVED: &str = "approved";

pub struct Question<'a> {
    pub places: &'a Places,
    pub run: &'a RunId,
    pub name: &'a str,
    /// For the terminal: the question, after the outputs that it is about.
    pub prompt: &'a str,
    pub pending: PendingApproval,
    pub patience: Duration,
}

pub fn rejected() -> Outcome {
    Outcome::failed("APPROVAL_REJECTED: the approval was rejected")
}

impl Question<'_> {
    pub async fn ask(&self, fleet: &Fleet, reporter: &Reporter) -> Outcome {
        let asked = fleet.cancel.run_until_cancelled(self.settle(&fleet.settings.gate, reporter)).await;
        let fatal =
            |error| Reply::Fatal(format!("the approval `{}` cannot be recorded: {error}", self.name)).into();
        asked.map_or(Reply::Cancelled.into(), |asked| asked.unwrap_or_else(fatal))
    }

    async fn settle(&self, gate: &Gate, reporter: &Reporter) -> io::Result<Outcome> {
        let Self { places, run, pending, .. } = self;
        let tell = |event| reporter.send(Report::Event(event));
        // Nobody has been asked yet, so whatever is there is no person's answer.
        approval::discard(places, run, pending.number)?;
        tell(Event::ApprovalRequested(Cow::Owned(pending.clone())));
        // Every way of deciding goes through the record, so the first one wins.
        let decide = |approved| approval::decide(places, run, pending.number, approved);
        let is_late = tokio::select! {
            recorded = self.recorded() => recorded.map(|_| false)?,
            approved = self.at_the_terminal(gate) => decide(approved).map(|_| false)?,
            () = tokio::time::sleep(self.patience) => decide(false)?,
        };
        let approved = self.recorded().await?;
        tell(Event::ApprovalDecided { number: pending.number, approved, answer: None });
        Ok(match (approved, is_late) {
            (true, _) => Outcome::text(APPROVED),
            (false, false) => rejected(),
            (false, true) => Outcome::failed(format_args!(
                "APPROVAL_TIMEOUT: the approval timed out after {} s with no answer; raise --approval-timeout",
                self.patience.as_secs_f64()
            )),
        })
    }

    async fn recorded(&self) -> io::Result<bool> {
        loop {
            match approval::decision(self.places, self.run, self.pending.number)? {
                Some(approved) => return Ok(approved),
                None => tokio::time::sleep(TICK).await,
            }
        }
    }

    /// Never ends if nobody is there. Either way, the time counts as waiting for a person.
    async fn at_the_terminal(&self, gate: &Gate) -> bool {
        match gate.confirm(self.prompt).await {
            Decision::NobodyToAsk => gate.wait_for_person(std::future::pending()).await,
            decision => decision == Decision::Allow,
        }
    }
}
