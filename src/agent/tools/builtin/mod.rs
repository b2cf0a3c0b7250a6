//! The tools that work on this machine.

pub(crate) mod git;
mod grep;
mod list;
mod read;
mod run_code;
mod search;
mod shell;
mod skill;
mod todos;
mod write;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

pub(super) use self::git::Git;
pub(super) use self::grep::Grep;
pub(super) use self::list::{Glob, Ls};
pub(super) use self::read::{LoadedFile, ReadFile, load_and_record, load_file};
pub(super) use self::run_code::{Interpreter, RunCode, has_python};
pub(super) use self::search::SearchWorkspace;
pub(super) use self::shell::{Shell, ShellKill, ShellOutput};
pub(super) use self::skill::{Skill, has_skills};
pub(super) use self::todos::{Todo, Todos};
pub(super) use self::write::{EditFile, WriteFile, WritePlan};
use super::catalog::Builtin;
use super::{ToolContext, ToolError, ToolResult, ToolSettings, Workspace};

/// A read that a resume checks by making it again. The same files must give the same text, so the
/// text holds no clock time and has a fixed order.
trait Lookup: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;

    /// Adds what the answer depends on besides the arguments and the workspace.
    fn completed(self, _settings: &ToolSettings) -> Self {
        self
    }

    fn look(&self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult;
}

impl<T: Lookup> Builtin for T {
    const NAME: &str = <T as Lookup>::NAME;
    const RUNS_TOGETHER: bool = true;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        look_and_record(self.completed(context.settings()), context).await
    }
}

async fn look_and_record<T: Lookup>(lookup: T, context: &ToolContext) -> ToolResult {
    let mut arguments = serde_json::to_value(&lookup).map_err(ToolError::new)?;
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != false);
    }
    let cancel = CancellationToken::new();
    let _stop_when_abandoned = cancel.clone().drop_guard();
    let result = context.off_thread(move |context| lookup.look(context.workspace(), &cancel)).await;
    context.record_read(
        &format!("{}:{arguments}", <T as Lookup>::NAME),
        context.workspace().digest_of_result(result.as_deref()),
    );
    result
}

/// What a recorded lookup gives now, or nothing if this version does not know it.
pub(super) fn look_again(
    workspace: &Workspace,
    tool: &str,
    arguments: &str,
    cancel: &CancellationToken,
) -> Option<ToolResult> {
    fn repeat<T: Lookup>(
        workspace: &Workspace,
        arguments: &str,
        cancel: &CancellationToken,
    ) -> Option<ToolResult> {
        Some(serde_json::from_str::<T>(arguments).ok()?.look(workspace, cancel))
    }
    match tool {
        <Git as Lookup>::NAME => repeat::<Git>(workspace, arguments, cancel),
        <Glob as Lookup>::NAME => repeat::<Glob>(workspace, arguments, cancel),
        <Grep as Lookup>::NAME => repeat::<Grep>(workspace, arguments, cancel),
        <Ls as Lookup>::NAME => repeat::<Ls>(workspace, arguments, cancel),
        <SearchWorkspace as Lookup>::NAME => repeat::<SearchWorkspace>(workspace, arguments, cancel),
        <Skill as Lookup>::NAME => repeat::<Skill>(workspace, arguments, cancel),
        _ => None,
    }
}
