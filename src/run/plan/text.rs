//! A plan as plain text.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;

use super::{Plan, PlannedAgent, PlannedCall, PlannedCount, PlannedKind, PlannedStep, ResumePlan};
use crate::frontend::printable;

const NAMED_CALLS: usize = 5;
const LISTED_REASONS: usize = 20;

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} · {}", printable(&self.name), self.agents)?;
        if !self.phases.is_empty() {
            writeln!(out, "phases: {}", printable(&self.phases.join(" › ")))?;
        }
        let model = printable(self.model.as_deref().unwrap_or("not set"));
        writeln!(
            out,
            "model: {model} · mode: {} · at most {} agents, {} at a time",
            self.mode, self.max_agents, self.max_parallel
        )?;
        write_tree(out, &self.steps, "")?;
        if self.agents.exact.is_none() && self.rehearsal.agents > 0 {
            writeln!(
                out,
                "On simulated answers it ran {}; real answers may differ.",
                counted(self.rehearsal.agents, "agent")
            )?;
        }
        if let Some(resume) = &self.resume {
            write!(out, "\n{resume}")?;
        }
        for warning in &self.warnings {
            writeln!(out, "\nwarning: {}", warning.lines().map(printable).collect::<Vec<_>>().join("\n  "))?;
        }
        Ok(())
    }
}

fn write_tree(out: &mut Formatter<'_>, steps: &[PlannedStep], indent: &str) -> fmt::Result {
    for (position, step) in steps.iter().enumerate() {
        let (twig, below) =
            if position + 1 == steps.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        writeln!(out, "{indent}{twig}{step}")?;
        write_tree(out, &step.steps, &format!("{indent}{below}"))?;
    }
    Ok(())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl PlannedCount {
    /// In agents or in times.
    fn in_words(&self, noun: &str) -> String {
        let count = match (self.exact, self.min, self.max) {
            (Some(exact), ..) => counted(exact, noun),
            (None, min, Some(max)) => format!("{min} to {max} {noun}s"),
            (None, min, None) => format!("{min} or more {noun}s"),
        };
        count + &self.depends_on_line.map(|line| format!(" (depends on line {line})")).unwrap_or_default()
    }
}

impl Display for PlannedCount {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.in_words("agent"))
    }
}

/// One line, without the steps below it.
impl Display for PlannedStep {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { line, agents, .. } = self;
        let name = match &self.kind {
            PlannedKind::Agent(agent) if agents.exact == Some(1) => {
                return write!(out, "line {line}: {agent}");
            }
            PlannedKind::Agent(agent) => {
                return write!(out, "line {line}: {agent} · {}", agents.in_words("time"));
            }
            PlannedKind::Node(node) => return write!(out, "line {line}: {node}"),
            PlannedKind::Phase { title: Some(title) } => {
                return write!(out, "line {line}: phase \"{}\"", printable(title));
            }
            PlannedKind::Phase { title: None } => return write!(out, "line {line}: phase"),
            PlannedKind::Parallel => "parallel",
            PlannedKind::Pipeline => "pipeline",
            PlannedKind::Loop => "loop",
            PlannedKind::Branch => "on a condition",
            PlannedKind::Unknown => "code that the plan cannot follow",
        };
        write!(out, "line {line}: {name} · {agents}")
    }
}

impl Display for PlannedAgent {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str("agent")?;
        if let Some(label) = &self.label {
            write!(out, " \"{}\"", printable(label))?;
        }
        write!(out, " · {}", printable(self.profile.as_deref().unwrap_or("profile varies")))?;
        match self.model.as_deref() {
            Some("default") => {}
            model => write!(out, " · {}", printable(model.unwrap_or("model varies")))?,
        }
        let answer =
            self.schema.map_or("prose or schema", |has_schema| if has_schema { "schema" } else { "prose" });
        let access = match (self.may_write, self.worktree) {
            (Some(false), _) => "only reads",
            (Some(true), Some(true)) => "may write in a worktree",
            (Some(true), _) => "may write",
            (None, _) => "may write, if its profile allows",
        };
        write!(out, " · {answer} · {access}")
    }
}

impl Display for ResumePlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "Resuming {}: {} would replay, {} would run", self.run_id, self.replayed, self.live)?;
        write_reasons(out, self.calls.iter().filter(|call| call.certain))?;
        let later = self.calls.iter().filter(|call| !call.certain);
        if let count @ 1.. = later.clone().count() {
            let replays = later.clone().filter(|call| call.replays).count();
            writeln!(
                out,
                "Later calls depend on what those answer. In rehearsal {replays} more replayed, and {} ran",
                count - replays
            )?;
            write_reasons(out, later)?;
        }
        Ok(())
    }
}

fn write_reasons<'a>(out: &mut Formatter<'_>, calls: impl Iterator<Item = &'a PlannedCall>) -> fmt::Result {
    let mut by_reason = IndexMap::<&str, Vec<&str>>::new();
    for call in calls.filter(|call| !call.replays) {
        by_reason
            .entry(call.reason.as_deref().unwrap_or("the rehearsal ended first"))
            .or_default()
            .push(&call.label);
    }
    for (reason, labels) in by_reason.iter().take(LISTED_REASONS) {
        let named = labels[..labels.len().min(NAMED_CALLS)].join(", ");
        let more = labels.len().saturating_sub(NAMED_CALLS);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        writeln!(out, "  {}", printable(&format!("{named}{more}: {reason}")))?;
    }
    match by_reason.len().saturating_sub(LISTED_REASONS) {
        0 => Ok(()),
        more => writeln!(out, "  … and {more} more reasons; --json lists every call"),
    }
}
