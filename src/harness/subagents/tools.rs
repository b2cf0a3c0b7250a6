//! `task`, `agent_list`, `agent_output`, `agent_kill` and `agent_message`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use super::child::Child;
use super::turn::OpenTurn;
use super::{MAX_BACKGROUND, MAX_PARALLEL, Parent, SubagentRow, SubagentStatus};
use crate::agent::Conversation;
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolResult, parse_arguments};
use crate::harness::headline;
use crate::harness::session::Caller;
use crate::run::counted;

const LATEST_LISTED: usize = 100;
const USUAL_WAIT_MS: u64 = 10_000;
const LONGEST_WAIT_MS: u64 = 600_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Task,
    List,
    Output,
    Kill,
    Message,
}

struct SubagentTool {
    verb: Verb,
    parent: Parent,
    caller: Option<Arc<dyn Caller>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskArguments {
    prompt: String,
    subagent_type: Option<String>,
    model: Option<String>,
    run_in_background: Option<bool>,
    /// Models that know Claude Code's tool send this.
    #[serde(default, rename = "description")]
    _description: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputArguments {
    agent_id: String,
    wait: Option<bool>,
    max_wait_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KillArguments {
    agent_id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MessageArguments {
    agent_id: String,
    message: String,
    run_in_background: Option<bool>,
}

impl Parent {
    pub fn tools(&self, caller: Option<Arc<dyn Caller>>) -> Vec<Arc<dyn Tool>> {
        let verbs = [Verb::Task, Verb::List, Verb::Output, Verb::Kill, Verb::Message];
        let offered = verbs.into_iter().filter(|verb| self.subagents.0.parks || *verb == Verb::Task);
        offered
            .map(|verb| Arc::new(SubagentTool { verb, parent: self.clone(), caller: caller.clone() }) as _)
            .collect()
    }
}

impl Tool for SubagentTool {
    fn name(&self) -> &str {
        match self.verb {
            Verb::Task => "task",
            Verb::List => "agent_list",
            Verb::Output => "agent_output",
            Verb::Kill => "agent_kill",
            Verb::Message => "agent_message",
        }
    }

    fn description(&self) -> String {
        match self.verb {
            Verb::Task => format!(
                "Hands one self-contained job to a subagent and returns its answer, which keeps the detail out of \
                 your context. Up to {MAX_PARALLEL} calls in one reply run side by side. Do small jobs yourself."
            ),
            Verb::List => "Lists your subagents: id, foreground or background, status, profile, tool calls, last line.".into(),
            Verb::Output => "Returns a subagent's status and all that it has said, also once it is closed.".into(),
            Verb::Kill => "Stops and closes a subagent, with its commands and its own subagents.".into(),
            Verb::Message => {
                "Continues a subagent that has finished or failed, with all of its history, and returns its new answer.".into()
            }
        }
    }

    fn schema(&self) -> Value {
        let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
        let agent_id = field("string", "As task or agent_list gave it, such as agent1.");
        let background = field(
            "boolean",
            &format!("Return at once, and be reminded when it ends. At most {MAX_BACKGROUND} run so."),
        );
        let (properties, required): (Value, &[&str]) = match self.verb {
            Verb::Task => {
                let profiles = self.parent.subagents.profiles();
                let listed = profiles
                    .iter()
                    .map(|each| format!("{}: {}", each.name, headline(&each.description, 300)));
                let mut properties = json!({
                    "prompt": field("string", "The whole job. The subagent sees nothing else."),
                    "subagent_type": field("string", &listed.collect::<Vec<_>>().join("\n")),
                    "model": field("string", "Another model for this job. Usually leave it out."),
                });
                properties["subagent_type"]["enum"] = profiles.names().into();
                if self.parent.subagents.0.parks {
                    properties["run_in_background"] = background;
                }
                (properties, &["prompt", "subagent_type"])
            }
            Verb::List => (json!({}), &[]),
            Verb::Output => {
                let wait = field("boolean", "Wait until it stops running.");
                let limit = field("integer", &format!("The longest wait; {USUAL_WAIT_MS} by default."));
                (json!({"agent_id": agent_id, "wait": wait, "max_wait_ms": limit}), &["agent_id"])
            }
            Verb::Kill => (json!({"agent_id": agent_id}), &["agent_id"]),
            Verb::Message => {
                let message = field("string", "Its next instruction.");
                (
                    json!({"agent_id": agent_id, "message": message, "run_in_background": background}),
                    &["agent_id", "message"],
                )
            }
        };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }

    fn runs_together(&self) -> bool {
        matches!(self.verb, Verb::Task | Verb::Output | Verb::Message)
    }

    fn call<'a>(&'a self, arguments: Value, context: &'a ToolContext) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            match self.verb {
                Verb::Task => self.task(parse_arguments(arguments)?, context).await,
                Verb::List => Ok(self.list()),
                Verb::Output => self.output(parse_arguments(arguments)?).await,
                Verb::Kill => self.kill(parse_arguments(arguments)?).await,
                Verb::Message => self.message(parse_arguments(arguments)?, context).await,
            }
        })
    }
}

impl SubagentTool {
    async fn task(&self, arguments: TaskArguments, context: &ToolContext) -> ToolResult {
        let TaskArguments { prompt, subagent_type, model, run_in_background, .. } = arguments;
        let prompt = not_blank(prompt, "prompt")?;
        let profile = self.parent.subagents.profiles().get(subagent_type.as_deref()).map_err(ToolError)?;
        let conversation = Conversation::new(profile, model.filter(|model| !model.trim().is_empty()));
        let is_background = run_in_background == Some(true) && self.parent.subagents.0.parks;
        let turn = self.parent.spawn(conversation, &prompt, is_background, context)?;
        self.run(turn, prompt, is_background.then_some("started")).await
    }

    async fn message(&self, arguments: MessageArguments, context: &ToolContext) -> ToolResult {
        let (child, message) = (self.find(&arguments.agent_id)?, not_blank(arguments.message, "message")?);
        let is_background = arguments.run_in_background == Some(true);
        let turn = self.parent.resume(child, is_background, context)?;
        self.run(turn, message, is_background.then_some("resumed")).await
    }

    /// `detached` is the word for a turn that goes on in the background.
    async fn run(&self, mut turn: OpenTurn, text: String, detached: Option<&str>) -> ToolResult {
        turn.caller.clone_from(&self.caller);
        let Some(word) = detached else {
            self.announce_wait(&turn.child);
            return turn.run(&text).await;
        };
        let answer = format!("{word} {} ({}) in background", turn.child.id, turn.child.profile.name);
        turn.run_in_background(text);
        Ok(answer)
    }

    fn list(&self) -> String {
        let children = self.parent.descendants();
        let (older, latest) = children.split_at(children.len().saturating_sub(LATEST_LISTED));
        let running = older.iter().filter(|child| child.status() == SubagentStatus::Running);
        let mut lines: Vec<_> = running.chain(latest).map(|child| listed(&child.row())).collect();
        if lines.len() < children.len() {
            lines.push(format!("[and {} older ones that are not running]", children.len() - lines.len()));
        }
        if lines.is_empty() { "no subagents".to_owned() } else { lines.join("\n") }
    }

    async fn output(&self, arguments: OutputArguments) -> ToolResult {
        let child = self.find(&arguments.agent_id)?;
        if arguments.wait == Some(true) {
            self.announce_wait(&child);
            child
                .wait(Duration::from_millis(
                    arguments.max_wait_ms.unwrap_or(USUAL_WAIT_MS).min(LONGEST_WAIT_MS),
                ))
                .await;
        }
        let (row, prose) = (child.row(), child.prose());
        let cause = row.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let prose = if prose.is_empty() { "(no output)" } else { &prose };
        Ok(format!("{} ({}) {}{cause}\n\n{prose}", row.id, row.profile, row.status.as_str()))
    }

    async fn kill(&self, arguments: KillArguments) -> ToolResult {
        let child = self.find(&arguments.agent_id)?;
        let word = if child.status() == SubagentStatus::Running { "killed" } else { "closed" };
        child.close().await;
        Ok(format!("{word} {} — its transcript is still readable via agent_output", child.id))
    }

    fn find(&self, id: &str) -> Result<Arc<Child>, ToolError> {
        let found = self.parent.subagents.find(id.trim()).filter(|child| self.parent.is_above(child));
        found.ok_or_else(|| {
            ToolError(format!("unknown agent_id: {} (call agent_list to see live agents)", headline(id, 80)))
        })
    }

    fn announce_wait(&self, child: &Child) {
        if let Some(caller) = &self.caller {
            caller.watch_subagent(&child.id);
        }
    }
}

fn listed(row: &SubagentRow) -> String {
    let SubagentRow { id, profile, title, .. } = row;
    let calls = counted(row.tool_calls.len() as u64, "tool call");
    let (place, status) = (if row.is_background { "bg" } else { "fg" }, row.status.as_str());
    let latest = headline(row.cause.as_ref().unwrap_or(&row.last_line), 160);
    format!("{id} [{place}] {status} ({profile}) · {calls} · task: {title} · last: {latest}")
}

fn not_blank(text: String, name: &str) -> Result<String, ToolError> {
    if text.trim().is_empty() { Err(ToolError(format!("`{name}` is empty"))) } else { Ok(text) }
}
