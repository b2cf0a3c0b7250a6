//! Shows a workflow, and asks whether to run it.

use super::{Console, safe_line, say};
use crate::frontend::render;
use crate::run::Workflow;

pub fn show_warnings(workflow: &Workflow) {
    if !workflow.warnings.is_empty() {
        say(render(workflow.source(), &workflow.warnings, false).trim_end());
    }
}

impl Console {
    pub async fn approve(&self, workflow: &Workflow, args: &str) -> bool {
        let source = workflow.source();
        let numbered = source.text().lines().zip(1..).map(|(line, number)| format!("{number:4} │ {line}\n"));
        say(&format!("{}\n{}", source.name(), numbered.collect::<String>()));
        show_warnings(workflow);
        if !args.is_empty() {
            say(&format!("args: {}", safe_line(args)));
        }
        self.confirm("Run this workflow?").await
    }
}
