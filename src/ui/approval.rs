//! What the user reads before they let a workflow run, or an agent write or run a command.

use std::fmt::Display;

use futures::future::BoxFuture;

use super::highlight::{diff_style, in_gutter, script_rows};
use super::question::{Answer, Form};
use super::rows::{Row, beside, paragraph, row, rule, styled};
use super::text::{counted, excerpt};
use super::theme::{MUTED, PLAIN, STRONG, WAITING};
use super::{Console, say};
use crate::agent::tools::{self, Action, Approver, Decision, PermissionRequest};
use crate::frontend::{Diagnostic, Source, render};
use crate::run::Workflow;

const WIDEST_RULE: usize = 100;
/// More of `args` would push the script out of the scrollback.
pub const MOST_ARGS_BYTES: usize = 2000;

pub fn show_warnings(workflow: &Workflow) {
    if !workflow.warnings.is_empty() {
        say(render(workflow.source(), &workflow.warnings, false).trim_end());
    }
}

/// `NAME = VALUE`, each on one line.
pub fn parameter_lines(parameters: &[(String, String)]) -> String {
    let line =
        |(name, value): &(String, String)| format!("{name} = {}\n", excerpt(value, MOST_ARGS_BYTES / 4));
    parameters.iter().map(line).collect()
}

/// The plan comes last, because a long script scrolls away.
pub fn proposal_rows(
    source: &Source,
    warnings: &[Diagnostic],
    args: &str,
    parameters: &[(String, String)],
    plan: &str,
    width: usize,
) -> Vec<Row> {
    let heading = |title: &str| rule(row![styled(title, STRONG)], width.min(WIDEST_RULE));
    let mut rows = vec![heading(source.name())];
    rows.extend(script_rows(source.text(), width));
    let warnings = render(source, warnings, false);
    let (args, parameters) = (excerpt(args, MOST_ARGS_BYTES), parameter_lines(parameters));
    for (title, text) in
        [("args", &*args), ("parameters", &parameters), ("warnings", &warnings), ("plan", plan)]
    {
        if !text.trim().is_empty() {
            rows.extend([Row::default(), heading(title)]);
            for line in text.trim_end().split('\n') {
                let style = if matches!(title, "warnings" | "plan") && line.starts_with("warning") {
                    WAITING
                } else {
                    PLAIN
                };
                rows.extend(if line.is_empty() {
                    vec![Row::default()]
                } else {
                    paragraph(line, style, 0, width)
                });
            }
        }
    }
    rows.push(Row::default());
    rows
}

fn announcement(text: &str, width: usize) -> Vec<Row> {
    beside(row![styled("◆ ", WAITING)], paragraph(text, STRONG, 0, width.saturating_sub(2)))
}

pub fn permission_rows(request: &PermissionRequest, width: usize) -> Vec<Row> {
    let mut rows = announcement(&request.title().replace('\n', " "), width);
    let is_diff = matches!(request.action, Action::Write { .. });
    for line in request.detail().trim_end().lines() {
        let line = row![styled(line, if is_diff { diff_style(line) } else { PLAIN })];
        rows.extend(in_gutter(["  │ ", "  ┆ "].map(String::from), line, width));
    }
    rows
}

impl Console {
    /// Shows a workflow with its input, its warnings and its plan, and asks whether to run it.
    pub async fn ask_to_run(
        &self,
        workflow: &Workflow,
        args: &str,
        parameters: &[(String, String)],
        plan: impl Display,
    ) -> bool {
        let (source, plan) = (workflow.source(), plan.to_string());
        self.print(|look| proposal_rows(source, &workflow.warnings, args, parameters, &plan, look.width));
        self.confirm("Run this workflow?").await
    }
}

impl Approver for Console {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            let mut question = "Allow it?".to_owned();
            self.print(|look| {
                let rows = permission_rows(request, look.width);
                if rows.len() > look.height / 2 {
                    question.insert_str(
                        0,
                        &format!("Read all {} above. ", counted(rows.len() as u64 - 1, "row")),
                    );
                }
                rows
            });
            let standing = request.standing_permission();
            if let Some(what) = &standing {
                let offer = format!("a: allow {what} for the rest of the run");
                self.print(|look| paragraph(&offer, MUTED, 2, look.width));
            }
            let form = if standing.is_some() { Form::NoByDefaultOrAlways } else { Form::NoByDefault };
            decision(self.put_question(&question, form).await)
        })
    }

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            self.print(|look| announcement(question, look.width));
            decision(self.put_question("Approve?", Form::YesOrNo).await)
        })
    }

    fn answer<'a>(&'a self, question: &'a tools::Question) -> BoxFuture<'a, tools::Answer> {
        Box::pin(async move {
            let form = Form::among(&question.choices);
            self.print(|look| {
                [announcement(&question.text, look.width), form.choice_rows(look.width)].concat()
            });
            match self.put_question("Your answer:", form).await {
                Some(Answer::Text(text)) => tools::Answer::Given(text),
                _ => tools::Answer::NobodyToAsk,
            }
        })
    }
}

fn decision(answer: Option<Answer>) -> Decision {
    match answer {
        Some(Answer::Yes) => Decision::Allow,
        Some(Answer::Always) => Decision::AllowForRun,
        Some(Answer::No | Answer::Text(_)) => Decision::Refuse,
        None => Decision::NobodyToAsk,
    }
}
