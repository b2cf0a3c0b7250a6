//! A plan as plain text.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;

use super::cost::{EarlierCost, PlannedCost};
use super::{Plan, PlannedAgent, PlannedCall, PlannedCount, PlannedKind, PlannedStep, ResumePlan};
use crate::frontend::printable;

const LONGEST_HEADLINE: usize = 80;
const NAMED_CALLS: usize = 5;
const LISTED_REASONS: usize = 20;

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} · {}", printable(&self.name), self.agents)?;
        if !self.phases.is_empty() {
            writeln!(out, "phases: {}", printable(&self.phases.join(" › ")))?;
        }
        if !self.parameters.is_empty() {
            writeln!(out, "parameters: {}", printable(&self.parameters.join(", ")))?;
        }
        write!(out, "model: {}", printable(self.model.as_deref().unwrap_or("not set")))?;
        if let Some(effort) = self.effort {
            write!(out, " · effort: {}", effort.as_str())?;
        }
        let max_cost = self.max_cost.map(|cap| format!(" and {cap}")).unwrap_or_default();
        writeln!(
            out,
            " · mode: {} · at most {} agents{max_cost}, {} at a time",
            self.mode, self.max_agents, self.max_parallel
        )?;
        write_tree(out, &self.steps, "")?;
        if !self.commands.is_empty() {
            writeln!(out, "The script itself can run these commands, and no other:")?;
            // Whole, since this is what is approved.
            self.commands
                .iter()
                .try_for_each(|command| writeln!(out, "  $ {}", indented(command, "    ")))?;
        }
        if self.agents.exact.is_none() && self.rehearsal.agents > 0 {
            writeln!(
                out,
                "On simulated answers it ran {}; real answers may differ.",
                counted(self.rehearsal.agents, "agent")
            )?;
        }
        write!(out, "{}", self.cost)?;
        if let Some(resume) = &self.resume {
            write!(out, "\n{resume}")?;
        }
        for warning in &self.warnings {
            writeln!(out, "\nwarning: {}", indented(warning, "  "))?;
        }
        Ok(())
    }
}

impl Display for PlannedCost {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Some(least) = self.least_usd.filter(|_| self.known_prompts > 0) {
            let prompts = counted(self.known_prompts, "known prompt");
            writeln!(
                out,
                "Sending the {prompts} costs at least {least}; tools, later turns and answers come on top."
            )?;
        }
        if let Some(EarlierCost { run_id, agents, usage }) = &self.earlier {
            let spent = usage.cost().map_or_else(|| counted(usage.total(), "token"), |cost| cost.to_string());
            writeln!(out, "In run {run_id}, this script cost {spent} for {}.", counted(*agents, "agent"))?;
        }
        Ok(())
    }
}

fn indented(text: &str, indent: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join(&format!("\n{indent}"))
}

/// The start of a text's first line.
fn headline(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(LONGEST_HEADLINE)];
    format!("{}{}", printable(start), if start.len() < text.trim().len() { "…" } else { "" })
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
            PlannedKind::Command { command } => {
                return write!(out, "line {line}: command · {}", headline(command));
            }
            PlannedKind::Question { question: Some(question) } => {
                return write!(out, "line {line}: question \"{}\"", headline(question));
            }
            PlannedKind::Question { question: None } => return write!(out, "line {line}: question"),
            PlannedKind::Workflow { name } => &format!("workflow {}", printable(name)),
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
        if let Some(effort) = &self.effort {
            write!(out, " · effort {}", printable(effort))?;
        }
        if let Some(thread) = &self.thread {
            write!(out, " · thread \"{}\"", printable(thread))?;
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
    let mut by_reason = IndexMap::<String, Vec<&str>>::new();
    for call in calls {
        let reason = match (call.replays, call.goes_on, &call.reason) {
            (true, ..) => "replays, since its answer still holds".to_owned(),
            (false, true, None) => "goes on from its last turn".to_owned(),
            (false, true, Some(reason)) => format!("goes on from its last turn: {reason}"),
            (false, false, Some(reason)) => format!("starts afresh: {reason}"),
            (false, false, None) => "the rehearsal ended first".to_owned(),
        };
        by_reason.entry(reason).or_default().push(&call.label);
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
