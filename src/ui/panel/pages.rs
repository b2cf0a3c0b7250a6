//! What there is to read about a run or an agent, in full.

use ratatui::style::Style;

use crate::agent::Message;
use crate::run::QuestionKind;
use crate::run::{AgentDetail, AgentRow, AgentStatus, PendingApproval, Reuse, RunState, Script};
use crate::ui::approval::{MOST_ARGS_BYTES, parameter_lines};
use crate::ui::card::parts;
use crate::ui::highlight::script_rows;
use crate::ui::question::Form;
use crate::ui::rows::{Row, facts, hang, muted, paragraph, row, styled, wrap};
use crate::ui::text::{cost, duration, excerpt};
use crate::ui::theme::{ACCENT, FAILED, MUTED, PLAIN, RUNNING, WAITING};

fn push_section(rows: &mut Vec<Row>, title: &'static str, body: Vec<Row>) {
    if !body.is_empty() {
        if !rows.is_empty() {
            rows.push(Row::default());
        }
        rows.push(row![styled(title, ACCENT.bold())]);
        rows.extend(body);
    }
}

fn push_text(rows: &mut Vec<Row>, title: &'static str, text: Option<&str>, style: Style, width: usize) {
    push_section(rows, title, paragraph(text.unwrap_or(""), style, 2, width));
}

/// The answer stands before the transcript, which may be long.
pub fn agent(agent: &AgentRow, detail: Option<&AgentDetail>, messages: &[Message], width: usize) -> Vec<Row> {
    let has_ended = matches!(agent.status, AgentStatus::Done | AgentStatus::Failed);
    let usage = agent.usage;
    let about = [
        Some(agent.status.as_str().to_owned()),
        has_ended.then(|| duration(agent.ended_ms.saturating_sub(agent.started_ms))),
        (usage.total() > 0).then(|| format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens)),
        cost(usage),
        cost(agent.saved).map(|saved| format!("saved {saved}")),
        agent.model.clone(),
        agent.exit_code.map(|code| format!("exit code {code}")),
        agent.phase.as_ref().map(|phase| format!("phase {phase}")),
        Some(format!("path {}", agent.path)),
    ];
    let mut rows = facts(about.into_iter().flatten().map(muted), width);
    let Some(detail) = detail else { return rows };
    let start =
        if agent.reuse == Reuse::Continued { "Went on from an earlier run" } else { "Started afresh" };
    push_text(&mut rows, start, detail.not_replayed.as_deref(), PLAIN, width);
    push_text(&mut rows, "Prompt", Some(&detail.prompt), PLAIN, width);
    let (title, style) =
        if agent.status == AgentStatus::Failed { ("Failure", FAILED) } else { ("Answer", PLAIN) };
    push_text(&mut rows, title, detail.answer.as_deref(), style, width);
    push_text(&mut rows, "Raw answer", detail.raw_answer.as_deref(), PLAIN, width);
    let is_prompt = matches!(messages.first(), Some(Message::User { text }) if *text == detail.prompt);
    push_section(&mut rows, "Transcript", transcript(&messages[usize::from(is_prompt)..], None, width));
    rows
}

/// `result_lines` limits what is shown of each tool's result.
pub fn transcript(messages: &[Message], result_lines: Option<usize>, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut push = |mark: &'static str, mark_style, text: &str, style| {
        let marks = std::iter::once(mark).chain(std::iter::repeat(&"      "[..mark.chars().count()]));
        for (mark, line) in marks.zip(text.trim_end().lines()) {
            rows.extend(hang(row![styled(mark, mark_style)], row![styled(line, style)], width));
        }
    };
    for message in messages {
        match message {
            Message::User { text } => push("› ", ACCENT, text, PLAIN.bold()),
            Message::Assistant(said) => {
                push("● ", PLAIN, &said.text, PLAIN);
                for call in &said.calls {
                    push("▸ ", RUNNING, &format!("{} {}", call.name, call.arguments), RUNNING);
                }
            }
            Message::Tool { text, failed, .. } => {
                let cut = result_lines.and_then(|lines| text.trim_end().match_indices('\n').nth(lines - 1));
                let text = cut.map_or(text.into(), |(end, _)| format!("{}\n…", &text[..end]));
                let (mark, style) = if *failed { ("  ✗ ", FAILED) } else { ("  └ ", MUTED) };
                push(mark, style, &text, style);
            }
        }
    }
    rows
}

/// How the run ended, and all that it said on the way.
pub fn output(state: &RunState, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let outcome = state.outcome.as_ref();
    push_text(&mut rows, "Error", outcome.and_then(|outcome| outcome.error.as_deref()), FAILED, width);
    let resume = outcome.and_then(|outcome| outcome.resume.as_ref());
    push_text(&mut rows, "To resume", resume.map(|advice| advice.command.as_str()), PLAIN, width);
    let failures = state.failures.iter().flat_map(|failure| parts::failure(failure, width));
    push_section(&mut rows, "Failures", failures.collect());
    let worktrees = state.worktrees.iter().flat_map(|kept| wrap(parts::worktree(kept), width));
    push_section(&mut rows, "Worktrees", worktrees.collect());
    push_text(&mut rows, "Result", outcome.and_then(|outcome| outcome.result.as_deref()), PLAIN, width);
    push_text(&mut rows, "Notes", Some(&state.notices.join("\n")), WAITING, width);
    let log = state.log.iter().flat_map(|message| paragraph(message, PLAIN, 2, width));
    push_section(&mut rows, "Log", log.collect());
    if rows.is_empty() {
        rows.push(row![muted("Nothing yet.")]);
    }
    rows
}

/// With the question that the run waits on, where the user is about to answer it.
pub fn script(script: Option<&Script>, question: Option<&PendingApproval>, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(asked) = question {
        push_text(&mut rows, "Question", Some(&asked.question), WAITING, width);
        rows.extend(Form::among(&asked.choices).choice_rows(width));
        if asked.kind == QuestionKind::Permission {
            push_text(&mut rows, "Request", asked.context.as_deref(), PLAIN, width);
            return rows;
        }
        push_text(&mut rows, "What led here", asked.context.as_deref(), PLAIN, width);
    }
    match script {
        Some(script) => {
            push_text(&mut rows, "Args", Some(&excerpt(&script.args, MOST_ARGS_BYTES)), PLAIN, width);
            push_text(&mut rows, "Parameters", Some(&parameter_lines(&script.params)), PLAIN, width);
            push_section(&mut rows, "Script", script_rows(&script.source, width));
        }
        None => push_text(&mut rows, "Script", Some("Its line in the journal is damaged."), FAILED, width),
    }
    rows
}
