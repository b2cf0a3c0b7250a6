//! A script's `shell`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Attempt, RunningStep};
use crate::agent::tools::{CommandError, CommandLine, CommandOutput, ToolContext, Workspace, run_command};
use crate::agent::{FailureKind, Outcome, Reply};
use crate::exec::Command;
use crate::run::call::Call;

const BAD_FIXED_RESULT: &str =
    r#"--answers must give a command its output, its exit code, or {"code": 1, "output": "…"}"#;

/// A command's result as `--answers` gives it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FixedResult {
    code: i32,
    output: String,
}

impl RunningStep {
    pub(super) async fn run_command(
        &self,
        call: &Call,
        command: &Command,
        workspace: &Arc<Workspace>,
    ) -> Attempt {
        if !self.executor.execution.is_real() {
            return self.simulate_command(call).map_or_else(|cause| Outcome::failed(cause).into(), ran);
        }
        let line = match command {
            Command::Bash(script) => CommandLine::Shell(script.clone()),
            Command::Program(words) => CommandLine::Arguments(words.clone()),
        };
        let (tools, cancel) = (self.executor.tools.clone(), self.cancel.child_token());
        let context = ToolContext::new(workspace.clone(), tools, "the script", cancel.clone());
        // Its time limit starts only once it is allowed, so the runner of commands keeps that.
        let running = run_command(&line, call.request.setup.timeout, &context);
        let (ended, cut_off) = self.run_until_cut_off(running, &cancel, None).await;
        let mut attempt = match ended {
            Some(Ok(output)) => ran(output),
            None | Some(Err(CommandError::Cancelled)) => Outcome::from(Reply::Cancelled).into(),
            Some(Err(ref error @ CommandError::TimedOut { ref output, .. })) => {
                let cause = format!("{error}; raise its `timeout` option\n\n{output}");
                Outcome::failed_by(FailureKind::CutOff, cause.trim_end()).into()
            }
            Some(Err(error)) => Outcome::failed(error).into(),
        };
        attempt.outcome.footprint = context.footprint();
        Attempt { cut_off, ..attempt }
    }

    fn simulate_command(&self, call: &Call) -> Result<CommandOutput, String> {
        let FixedResult { code, output } = match self.executor.fixed_answer(call).transpose()? {
            None => FixedResult { code: 0, output: format!("[simulated] {}", call.request.prompt) },
            Some(Value::String(output)) => FixedResult { code: 0, output },
            Some(value) => {
                let value = if value.is_number() { serde_json::json!({ "code": value }) } else { value };
                serde_json::from_value(value).map_err(|_| BAD_FIXED_RESULT)?
            }
        };
        Ok(CommandOutput { code, output })
    }
}

fn ran(CommandOutput { code, output }: CommandOutput) -> Attempt {
    Attempt { outcome: Outcome::text(output), exit_code: Some(code), cut_off: None }
}
