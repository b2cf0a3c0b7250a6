//! The tools that one agent has in one run.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::plain_command::{matches_pattern, plain_commands};
use super::setup::can_work;
use super::{Tool, ToolContext, ToolError, ToolOutput, builtin_tools};
use crate::agent::Profile;

/// What a profile allows, less what cannot work in this run.
pub struct Toolset {
    offered: Vec<Arc<dyn Tool>>,
    /// Their definitions are not sent. A model that calls one anyway is told why it cannot work.
    left_out: Vec<Arc<dyn Tool>>,
}

impl Toolset {
    /// `extra` are tools from elsewhere, such as `task`; the profile decides on them too. It starts
    /// the MCP servers that the profile names, and fails if one cannot start.
    pub async fn new(
        profile: &Profile,
        extra: &[Arc<dyn Tool>],
        context: &ToolContext,
    ) -> Result<Self, ToolError> {
        let allowed = builtin_tools().iter().chain(extra).filter(|tool| profile.allows(tool.name()));
        let restricted =
            allowed.map(|tool| match (tool.name() == "shell").then(|| profile.command_patterns()) {
                Some(Some(patterns)) => Arc::new(RestrictedShell {
                    shell: Arc::clone(tool),
                    patterns: patterns.into_iter().map(String::from).collect(),
                }),
                _ => Arc::clone(tool),
            });
        let (mut offered, left_out): (Vec<_>, Vec<Arc<dyn Tool>>) =
            restricted.partition(|tool| can_work(tool.name(), context.settings(), context.workspace()));
        for tool in &left_out {
            context.record_setup(&format!("tool:{}", tool.name()));
        }
        if let Some(file) = &profile.source {
            context.record_setup(&format!("model:{}", file.display()));
        }
        offered.extend(context.settings().mcp.tools_for(profile, context).await.map_err(ToolError::new)?);
        Ok(Self { offered, left_out })
    }

    /// The tools to declare to the model, in a fixed order.
    pub fn offered(&self) -> &[Arc<dyn Tool>] {
        &self.offered
    }

    /// The tool that a model has called.
    pub fn find(&self, name: &str) -> Result<&Arc<dyn Tool>, ToolError> {
        self.offered.iter().chain(&self.left_out).find(|tool| tool.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.offered.iter().map(|tool| tool.name()).collect();
            let yours = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            ToolError(format!("you have no tool {name:?}; yours are: {yours}"))
        })
    }
}

/// `shell` for a profile that grants only some commands, as `Bash(git log *)` does.
struct RestrictedShell {
    shell: Arc<dyn Tool>,
    patterns: Vec<String>,
}

impl RestrictedShell {
    fn rule(&self) -> String {
        format!(
            "You may run only commands that match: {}. Use no `$`, backquote or redirection to a file",
            self.patterns.join(", ")
        )
    }

    fn allows(&self, command: &str) -> bool {
        let is_granted =
            |words: &Vec<String>| self.patterns.iter().any(|pattern| matches_pattern(pattern, words));
        plain_commands(command).is_some_and(|commands| commands.iter().all(is_granted))
    }
}

impl Tool for RestrictedShell {
    fn name(&self) -> &str {
        self.shell.name()
    }

    fn description(&self) -> String {
        format!("{} {}.", self.shell.description(), self.rule())
    }

    fn schema(&self) -> Value {
        self.shell.schema()
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        if arguments["command"].as_str().is_some_and(|command| self.allows(command)) {
            return self.shell.run(arguments, context);
        }
        const REASON: &str = "your profile does not grant this command";
        context.note_refusal(REASON);
        Box::pin(async { Err(ToolError(format!("refused: {REASON}. {}", self.rule()))) })
    }
}
