//! `kinflow runs show`.

use std::fmt::{self, Write};
use std::process::ExitCode;

use clap::Args;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::OneRun;
use super::list::local_time;
use crate::agent::{Message, Usage};
use crate::cli::{Exit, output, ui};
use crate::run::{
    AgentDetail, AgentRow, AgentStatus, Outcome, PendingApproval, PhaseRow, RunInfo, RunStore, Script,
    StoredRun,
};

#[derive(Args)]
pub struct ShowArgs {
    #[command(flatten)]
    run: OneRun,
    /// Show only the agents with this number, label or path
    #[arg(long)]
    agent: Option<String>,
    /// Show only the agents that failed
    #[arg(long)]
    failed: bool,
}

/// The outcome, and all that it leaves out.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    outcome: Outcome,
    run: &'a RunInfo,
    elapsed_ms: u64,
    script: Option<&'a Script>,
    approval: Option<&'a PendingApproval>,
    phases: &'a [PhaseRow],
    log: Vec<&'a str>,
    notices: &'a [String],
    damaged_lines: usize,
    calls: Vec<ShownCall<'a>>,
}

#[derive(Serialize)]
struct ShownCall<'a> {
    #[serde(flatten)]
    row: &'a AgentRow,
    #[serde(flatten)]
    detail: Option<&'a AgentDetail>,
    transcript: Vec<Message>,
}

pub fn execute(store: &RunStore, args: &ShowArgs) -> Exit {
    let run = store.open(&store.resolve(&args.run.run_id)?)?;
    let shown = gather(&run, args);
    if let Some(wanted) = args.agent.as_ref().filter(|_| shown.calls.is_empty() && !args.failed) {
        return Err(format!("run {} has no agent with the number, label or path {wanted:?}", run.id));
    }
    match args.run.json {
        true => output::print_json(&shown)?,
        false => output::print_text(&ui::safe(&shown.to_string()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn gather<'a>(run: &'a StoredRun, args: &ShowArgs) -> Shown<'a> {
    let state = &run.state;
    let is_wanted = |row: &&AgentRow| {
        let is_named =
            |name: &String| name.parse() == Ok(row.agent) || *name == row.label || *name == row.path;
        args.agent.as_ref().is_none_or(is_named) && (!args.failed || row.status == AgentStatus::Failed)
    };
    let mut rows: Vec<&AgentRow> = state.agents.iter().filter(is_wanted).collect();
    rows.sort_unstable_by_key(|row| row.agent);
    let mut transcripts = run.transcripts(rows.iter().map(|row| row.agent));
    let show = |row: &'a AgentRow| ShownCall {
        row,
        detail: run.detail(row.agent),
        transcript: transcripts.remove(&row.agent).unwrap_or_default(),
    };
    Shown {
        outcome: run.outcome(),
        run: &state.info,
        elapsed_ms: state.elapsed_ms,
        script: run.script.as_ref(),
        approval: state.approval.as_ref(),
        phases: &state.trail,
        log: state.log.iter().map(String::as_str).collect(),
        notices: &state.notices,
        damaged_lines: run.damaged_lines,
        calls: rows.into_iter().map(show).collect(),
    }
}

/// A name, and a text whose further lines line up under its first.
fn field(out: &mut impl Write, name: &str, text: &str) -> fmt::Result {
    if text.is_empty() {
        return Ok(());
    }
    writeln!(out, "  {name:12}  {}", text.trim_end().replace('\n', "\n                "))
}

fn tokens(usage: Usage) -> String {
    format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens)
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { outcome, run, .. } = self;
        writeln!(out, "run {} · {} · {}", run.run_id, outcome.status, ui::duration(self.elapsed_ms))?;
        field(out, "workflow", run.title())?;
        field(out, "args", self.script.map_or("", |script| &script.args))?;
        field(out, "started", &local_time(run.started_at, &TimeZone::system()))?;
        field(
            out,
            "model",
            if run.simulated { "simulated" } else { run.model.as_deref().unwrap_or_default() },
        )?;
        field(out, "resumed from", run.resumed_from.as_deref().unwrap_or_default())?;
        field(out, "agents", &format!("{} · {}", ui::agent_counts(outcome.agents), tokens(outcome.usage)))?;
        if self.damaged_lines > 0 {
            field(out, "damaged", &format!("{} of the journal's lines cannot be read", self.damaged_lines))?;
        }
        self.notices.iter().try_for_each(|notice| field(out, "note", notice))?;
        field(out, "log", &self.log.join("\n"))?;
        if let Some(approval) = self.approval {
            field(out, "script", self.script.map_or("", |script| &script.source))?;
            field(out, "asks", &approval.question)?;
        }
        for failure in &outcome.failures {
            field(out, "failure", &format!("{}: {}", failure.label, failure.cause))?;
        }
        for worktree in &outcome.worktrees {
            field(out, "worktree", &format!("{} on {}", worktree.path, worktree.branch))?;
        }
        field(out, "result", outcome.result.as_deref().unwrap_or_default())?;
        field(out, "error", outcome.error.as_deref().unwrap_or_default())?;
        self.calls.iter().try_for_each(|call| write!(out, "\n{call}"))
    }
}

impl fmt::Display for ShownCall<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = self.row;
        write!(out, "agent {} · {} · {}", row.agent, ui::safe_line(&row.label), row.status.as_str())?;
        if matches!(row.status, AgentStatus::Done | AgentStatus::Failed | AgentStatus::Cancelled) {
            write!(
                out,
                " · {} · {}",
                ui::duration(row.ended_ms.saturating_sub(row.started_ms)),
                tokens(row.usage)
            )?;
        }
        writeln!(out)?;
        field(out, "path", &row.path)?;
        field(out, "phase", row.phase.as_deref().unwrap_or_default())?;
        let Some(detail) = self.detail else { return Ok(()) };
        field(out, "not replayed", detail.not_replayed.as_deref().unwrap_or_default())?;
        field(out, "prompt", &detail.prompt)?;
        for message in &self.transcript {
            match message {
                Message::User { text } if *text == detail.prompt => {}
                Message::User { text } => field(out, "user", text)?,
                Message::Assistant(said) => {
                    if Some(&said.text) != detail.answer.as_ref() {
                        field(out, "assistant", &said.text)?;
                    }
                    said.calls.iter().try_for_each(|call| {
                        field(out, "tool call", &format!("{} {}", call.name, call.arguments))
                    })?;
                }
                Message::Tool { text, .. } => field(out, "tool result", text)?,
            }
        }
        field(out, "answer", detail.answer.as_deref().unwrap_or_default())?;
        field(out, "raw answer", detail.raw_answer.as_deref().unwrap_or_default())
    }
}
