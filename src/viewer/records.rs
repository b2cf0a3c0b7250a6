//! The parts of a run's state, in the shapes that `page/types.d.ts` describes.

use std::collections::VecDeque;
use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use super::keys::Keys;
use super::text::Text;
use crate::agent::{Message, ToolCall, Usage};
use crate::run::{
    AgentRow, AgentStatus, Costs, Failure, KeptWorktree, PendingApproval, PhaseRow, PlannedStep, Reuse,
    RunSummary, StepKind, StoredRun,
};
use crate::ui::card::parts::bare_cause;

/// How many of the dearest steps the cost view lists.
const DEAREST: usize = 15;

#[derive(Serialize)]
pub struct RunRecord<'a> {
    #[serde(flatten)]
    summary: RunSummary,
    revision: u64,
    is_package: bool,
    damaged_lines: usize,
    trail: &'a [PhaseRow],
    /// Those that have changed since the revision that the page has seen.
    steps: Vec<StepRecord<'a>>,
    skipped_nodes: &'a [String],
    question: Option<&'a PendingApproval>,
    paused_at: Option<&'a str>,
    /// By the names of their flags.
    caps: Option<Value>,
    costs: Costs,
    dearest: Vec<usize>,
    result: Option<Text>,
    error: Option<&'a str>,
    resume_command: Option<String>,
    fail_reasons: &'a [String],
    failures: &'a [Failure],
    notices: &'a [String],
    artifacts: Vec<&'a str>,
    worktrees: &'a [KeptWorktree],
    log: &'a VecDeque<String>,
}

impl<'a> RunRecord<'a> {
    pub fn new(run: &'a StoredRun, seen_revision: u64, keys: &Keys) -> Self {
        let (state, script) = (&run.state, run.script.as_ref());
        let outcome = state.outcome.as_ref();
        let caps = state.caps.or(script.map(|script| script.caps)).map(|caps| {
            json!({
                "max-agents": caps.max_agents, "max-parallel": caps.max_parallel, "max-tokens": caps.max_tokens,
                "max-cost": caps.max_cost, "timeout": caps.timeout.as_secs_f64(),
            })
        });
        Self {
            summary: state.summary(),
            revision: state.revision,
            is_package: script.is_some_and(|script| script.revision.is_some()),
            damaged_lines: run.damaged_lines,
            trail: &state.trail,
            steps: state
                .agents
                .iter()
                .filter(|row| row.revision > seen_revision)
                .map(StepRecord::new)
                .collect(),
            skipped_nodes: &state.skipped_nodes,
            question: state.approval.as_ref(),
            paused_at: state.pause.as_ref().and_then(|pause| pause.cap.as_deref()),
            caps,
            costs: state.costs(),
            dearest: state.dearest(DEAREST).iter().map(|row| row.agent).collect(),
            result: outcome.and_then(|outcome| Some(Text::prose(outcome.result.as_ref()?, keys))),
            error: outcome.and_then(|outcome| outcome.error.as_deref()),
            resume_command: run.resume_advice().map(|advice| advice.command),
            fail_reasons: &state.fail_reasons,
            failures: &state.failures,
            notices: &state.notices,
            artifacts: artifact_names(&state.artifacts),
            worktrees: &state.worktrees,
            log: &state.log,
        }
    }
}

pub fn artifact_names(paths: &[String]) -> Vec<&str> {
    paths.iter().filter_map(|path| path.rsplit('/').next()).collect()
}

/// A row without the fields that are empty, since a run may have tens of thousands.
#[derive(Serialize)]
struct StepRecord<'a> {
    number: usize,
    kind: StepKind,
    status: &'static str,
    label: &'a str,
    path: &'a str,
    line: u32,
    queued_ms: u64,
    started_ms: u64,
    ended_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_until_ms: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waits: &'a [(u64, u64)],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    saved: Option<Usage>,
    #[serde(skip_serializing_if = "Not::not")]
    is_continued: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_replayed: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<&'a str>,
}

impl<'a> StepRecord<'a> {
    fn new(row: &'a AgentRow) -> Self {
        let if_any = |usage: Usage| Some(usage).filter(|usage| *usage != Usage::default());
        let is_asking = row.kind == StepKind::Question && row.status == AgentStatus::Running;
        Self {
            number: row.agent,
            kind: row.kind,
            status: if is_asking || row.waiting_until_ms.is_some() { "waiting" } else { row.status.as_str() },
            label: &row.label,
            path: &row.path,
            line: row.line,
            queued_ms: row.queued_ms,
            started_ms: row.started_ms,
            ended_ms: row.ended_ms,
            phase: row.phase.as_deref(),
            model: row.model.as_deref(),
            detail: row.detail.as_deref().map(|detail| bare_cause(&row.label, detail)),
            waiting_until_ms: row.waiting_until_ms,
            waits: &row.waits,
            usage: if_any(row.usage),
            saved: if_any(row.saved),
            is_continued: row.reuse == Reuse::Continued,
            not_replayed: row.not_replayed.as_deref(),
            exit_code: row.exit_code,
            branch: row.branch.as_deref(),
        }
    }
}

/// What a step was asked and what it gave. None if the run has no such step.
pub fn step_detail(run: &StoredRun, number: usize, keys: &Keys) -> Option<Value> {
    let is_command = run.state.agent(number)?.kind == StepKind::Command;
    let Some(detail) = run.detail(number) else { return Some(json!({"artifacts": []})) };
    let text = |text: &str| if is_command { Text::plain(text, keys) } else { Text::prose(text, keys) };
    let output = |answer: &str| {
        let ended: Value = serde_json::from_str(answer).ok()?;
        Some(text(ended["output"].as_str()?))
    };
    let answer = (detail.answer.as_deref())
        .map(|answer| is_command.then(|| output(answer)).flatten().unwrap_or_else(|| text(answer)));
    Some(json!({
        "prompt": text(&detail.prompt),
        "answer": answer,
        "raw_answer": detail.raw_answer,
        "artifacts": artifact_names(&detail.artifacts),
    }))
}

pub fn message(message: &Message, keys: &Keys) -> Value {
    match message {
        Message::User { text } => json!({"role": "user", "text": Text::prose(text, keys), "calls": []}),
        Message::Assistant(said) => {
            let calls: Vec<_> = said.calls.iter().map(|call| tool_call(call, keys)).collect();
            json!({"role": "assistant", "text": Text::prose(&said.text, keys), "calls": calls})
        }
        Message::Tool { call_id, text, failed, .. } => json!({
            "role": "tool", "text": Text::plain(text, keys), "calls": [], "call_id": call_id, "failed": failed,
        }),
    }
}

fn tool_call(call: &ToolCall, keys: &Keys) -> Value {
    const LONGEST_SUMMARY: usize = 200;
    let arguments = keys.blank(&call.arguments);
    let fields: serde_json::Map<_, _> = serde_json::from_str(&arguments).unwrap_or_default();
    let subject = fields.values().find_map(Value::as_str).unwrap_or(&arguments);
    let summary = &subject[..subject.floor_char_boundary(LONGEST_SUMMARY)];
    json!({"id": call.id, "name": call.name, "summary": summary, "arguments": Text::data(&arguments, keys)})
}

/// The steps as `kinflow plan --json` has them, each with its line of the plain plan as `text`.
pub fn planned(steps: &[PlannedStep]) -> Vec<Value> {
    let described = |step: &PlannedStep| {
        let mut value = json!(step.kind);
        (value["line"], value["text"]) = (step.line.into(), step.to_string().into());
        value["steps"] = planned(&step.steps).into();
        value
    };
    steps.iter().map(described).collect()
}
