//! `task`, `agent_list`, `agent_output`, `agent_kill` and `agent_message`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use super::child::Child;
use super::turn::OpenTurn;
use super::{MAX_BACKGROUND, MAX_PARALLEL, Parent, SubagentRow, SubagentStatus};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolOutput, ToolResult, parse_arguments};
use crate::agent::{Conversation, DEFAULT_PROFILE};
use crate::harness::headline;
use crate::harness::session::Caller;
use crate::run::counted;

const LATEST_LISTED: usize = 100;
const ROOM_FOR_PROFILES: usize = 6_000;
const MOST_PROFILES_IN_A_RUN: usize = 40;
const USUAL_WAIT_MS: u64 = 10_000;
const LONGEST_WAIT_MS: u64 = 600_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ToolKind {
    Task,
    List,
    Output,
    Kill,
    Message,
}

struct SubagentTool {
    kind: ToolKind,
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
        let kinds = [ToolKind::Task, ToolKind::List, ToolKind::Output, ToolKind::Kill, ToolKind::Message];
        let offered =
            kinds.into_iter().filter(|kind| self.subagents.0.keeps_children || *kind == ToolKind::Task);
        offered
            .map(|kind| Arc::new(SubagentTool { kind, parent: self.clone(), caller: caller.clone() }) as _)
            .collect()
    }
}

impl Tool for SubagentTool {
    fn name(&self) -> &str {
        match self.kind {
            ToolKind::Task => "task",
            ToolKind::List => "agent_list",
            ToolKind::Output => "agent_output",
            ToolKind::Kill => "agent_kill",
            ToolKind::Message => "agent_message",
        }
    }

    fn description(&self) -> String {
        match self.kind {
            ToolKind::Task => format!(
                "Hands one self-contained job to a subagent and returns its answer. Up to {MAX_PARALLEL} calls in one \
                 reply run side by side. Do small jobs yourself."
            ),
            ToolKind::List => "Lists your subagents: id, foreground or background, status, profile, tool calls, last line.".into(),
            ToolKind::Output => "Returns a subagent's status and all that it has said, also once it is closed.".into(),
            ToolKind::Kill => "Stops and closes a subagent, with its commands and its own subagents.".into(),
            ToolKind::Message => {
                "Continues a subagent that has finished or failed, with all of its history, and returns its new answer.".into()
            }
        }
    }

    fn schema(&self) -> Value {
        let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
        let agent_id = field("string", "Such as agent1.");
        let background = field(
            "boolean",
            &format!("Return at once, and be reminded when it ends. At most {MAX_BACKGROUND} run so."),
        );
        let (properties, required): (Value, &[&str]) = match self.kind {
            ToolKind::Task => {
                let mut properties = json!({
                    "prompt": field("string", "The whole job. The subagent sees nothing else."),
                    "subagent_type": self.profile_field(),
                    "model": field("string", "Usually leave it out."),
                });
                if self.parent.subagents.0.keeps_children {
                    properties["run_in_background"] = background;
                }
                (properties, &["prompt", "subagent_type"])
            }
            ToolKind::List => (json!({}), &[]),
            ToolKind::Output => {
                let wait = field("boolean", "Wait until it stops running.");
                let limit = field("integer", &format!("The longest wait; {USUAL_WAIT_MS} by default."));
                (json!({"agent_id": agent_id, "wait": wait, "max_wait_ms": limit}), &["agent_id"])
            }
            ToolKind::Kill => (json!({"agent_id": agent_id}), &["agent_id"]),
            ToolKind::Message => {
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
        matches!(self.kind, ToolKind::Task | ToolKind::Output | ToolKind::Message)
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let text = match self.kind {
                ToolKind::Task => self.task(parse_arguments(arguments)?, context).await,
                ToolKind::List => Ok(self.list()),
                ToolKind::Output => self.output(parse_arguments(arguments)?).await,
                ToolKind::Kill => self.kill(parse_arguments(arguments)?).await,
                ToolKind::Message => self.message(parse_arguments(arguments)?).await,
            };
            text.map(ToolOutput::from)
        })
    }
}

impl SubagentTool {
    /// Every request pays for it, so each agent of a run gets less than the one top-level model.
    fn profile_field(&self) -> Value {
        let (profiles, is_top_level) =
            (self.parent.subagents.profiles(), self.parent.subagents.0.keeps_children);
        let mut usable = profiles.iter().filter(|profile| !profile.is_isolated);
        let most = if is_top_level { usize::MAX } else { MOST_PROFILES_IN_A_RUN };
        let listed: Vec<_> = usable.by_ref().take(most).collect();
        let longest = (ROOM_FOR_PROFILES / listed.len().max(1)).min(if is_top_level { 300 } else { 100 });
        // The bundled ones' names say enough.
        let described =
            listed.iter().filter(|profile| longest >= 30 && (is_top_level || profile.source.is_some()));
        let lines =
            described.map(|profile| format!("{}: {}", profile.name, headline(&profile.description, longest)));
        let mut description = lines.collect::<Vec<_>>().join("\n");
        let mut field = json!({"type": "string"});
        match usable.next() {
            None => field["enum"] = listed.iter().map(|profile| profile.name.as_str()).collect(),
            Some(_) => {
                description += "\nOr general, explorer, researcher, coder, or any other profile by its name."
            }
        }
        if !description.is_empty() {
            field["description"] = description.into();
        }
        field
    }

    async fn task(&self, arguments: TaskArguments, context: &ToolContext) -> ToolResult {
        let TaskArguments { prompt, subagent_type, model, run_in_background, .. } = arguments;
        let prompt = not_blank(prompt, "prompt")?;
        let profile = self.parent.subagents.profiles().get(subagent_type.as_deref()).map_err(|why| {
            context.record_missing_profile(subagent_type.as_deref().unwrap_or(DEFAULT_PROFILE));
            ToolError::new(format_args!("`subagent_type`: {}", headline(&why, 2000)))
        })?;
        if profile.is_isolated && context.workspace().root() == self.parent.subagents.0.project {
            context.record_profile(&profile);
            return Err(ToolError(format!(
                "the profile `{}` must work in a worktree, which only a workflow's agent gets: call it from a \
                 workflow, or choose another",
                profile.name
            )));
        }
        profile.notes.iter().for_each(|note| context.record_notice(note.clone()));
        let model = model.filter(|model| !model.trim().is_empty());
        let conversation = Conversation::new(profile, model);
        let is_background = run_in_background == Some(true) && self.parent.subagents.0.keeps_children;
        let turn = self.parent.spawn(conversation, &prompt, is_background, context)?;
        self.run_turn(turn, prompt, is_background.then_some("started")).await
    }

    async fn message(&self, arguments: MessageArguments) -> ToolResult {
        let (child, message) = (self.find(&arguments.agent_id)?, not_blank(arguments.message, "message")?);
        let is_background = arguments.run_in_background == Some(true);
        let turn = self.parent.resume(child, is_background)?;
        self.run_turn(turn, message, is_background.then_some("resumed")).await
    }

    /// `detached` is the word for a turn that goes on in the background.
    async fn run_turn(&self, mut turn: OpenTurn, text: String, detached: Option<&str>) -> ToolResult {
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
