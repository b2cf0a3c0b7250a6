//! `/plan`: the planner writes a plan file, and the chat's model does nothing until the user has
//! approved it.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::record::Record;
use super::{Chat, ChatError, ChatEvent, Next, without_reminders};
use crate::agent::tools::{
    Action, Answer, Approver, Decision, Gate, PermissionRequest, Question, ToolContext, ToolSettings,
};
use crate::agent::{Conversation, Message, Profile};
use crate::harness::subagents::Delegated;
use crate::lock;

/// Taken from the planner and the critic, also where the user's own profile grants them.
const CHANGING_TOOLS: [&str; 6] = ["write_file", "edit_file", "shell", "run_code", "task", "mcp__*"];
/// How much of the conversation the planner is shown.
const RECENT_BYTES: usize = 8_000;
const LARGEST_PLAN: u64 = 1 << 20;
const HOW_TO_DECIDE: &str = "Nothing is changed before `/plan approve`. You can also `/plan review`, `/plan edit`, `/plan discard`, or type what to change.";

/// A plan that the user has yet to decide on.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenPlan {
    task: String,
    /// Relative to the workspace.
    path: String,
    /// The subagent that wrote it.
    planner: String,
    /// The critic's objections, until the planner has had them.
    review: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Approve,
    Review,
    Edit,
    Revise,
    Discard,
}

/// Each with its word after `/plan` and its text in the question.
const CHOICES: [(Choice, &str, &str); 5] = [
    (Choice::Approve, "approve", "Approve"),
    (Choice::Review, "review", "Review plan first"),
    (Choice::Edit, "edit", "Edit the file"),
    (Choice::Revise, "revise", "Tell the planner what to change"),
    (Choice::Discard, "discard", "Discard"),
];

impl Chat {
    pub(super) fn open_plan(&self) -> Option<OpenPlan> {
        lock(&self.observer.recorder).state.plan.clone()
    }

    pub fn has_open_plan(&self) -> bool {
        self.open_plan().is_some()
    }

    /// `/plan TASK`, `/plan CHOICE`, or `/plan` alone to see the open plan again.
    pub(super) async fn plan(&mut self, text: &str, cancel: &CancellationToken) -> Result<Next, ChatError> {
        self.check_it_can_talk()?;
        let choice =
            CHOICES.iter().find(|(_, word, _)| word.eq_ignore_ascii_case(text)).map(|(choice, ..)| *choice);
        match (self.open_plan(), choice) {
            (Some(plan), Some(choice)) => return self.decide(plan, Some(choice), cancel).await,
            (Some(plan), None) if text.is_empty() => return self.present(plan, cancel).await,
            (None, Some(_)) => return Err(ChatError::NoOpenPlan),
            (None, None) if text.is_empty() => return Err(ChatError::Usage("/plan TASK")),
            _ => {}
        }
        let prompt = format!("Plan this: {text}{}", self.recent_conversation());
        let planned = self.delegate("planner", None, &prompt, text).await?;
        let path = planned.plans.last().ok_or(ChatError::NoPlanWritten(planned.answer))?.clone();
        self.present(OpenPlan { task: text.to_owned(), path, planner: planned.id, review: None }, cancel)
            .await
    }

    /// While a plan is open, the user's messages go to the planner.
    pub(super) async fn revise_plan(
        &mut self,
        plan: OpenPlan,
        wish: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, ChatError> {
        let review = plan.review.as_ref().map(|review| format!("A critic said:\n{review}\n\n"));
        let prompt = format!(
            "The plan for this task is in {}: {}\n\nRead that file as it is now, revise it, and save it with write_plan.\n\n{}The user says: {wish}",
            plan.path,
            plan.task,
            review.unwrap_or_default()
        );
        let planned = self.delegate("planner", Some(&plan.planner), &prompt, wish).await?;
        self.show(ChatEvent::Text(&format!("{}\n", planned.answer)));
        let path = planned.plans.last().cloned().unwrap_or(plan.path);
        self.present(OpenPlan { path, planner: planned.id, review: None, ..plan }, cancel).await
    }

    async fn present(&mut self, plan: OpenPlan, cancel: &CancellationToken) -> Result<Next, ChatError> {
        self.observer.record(Record::Plan(Some(plan.clone())));
        self.show(ChatEvent::Text(&format!("{}\n", self.read_plan(&plan)?.trim_end())));
        self.show(ChatEvent::Notice(&format!("the plan is in {}", plan.path)));
        let choice = self.ask_about_plan().await;
        self.decide(plan, choice, cancel).await
    }

    async fn ask_about_plan(&self) -> Option<Choice> {
        let question =
            Question::new("Carry out this plan?", CHOICES.map(|(.., text)| text.to_owned()).to_vec());
        let Answer::Given(given) = self.harness.context.settings().gate.answer(&question).await else {
            return None;
        };
        CHOICES.iter().find(|(.., text)| *text == given).map(|(choice, ..)| *choice)
    }

    async fn decide(
        &mut self,
        mut plan: OpenPlan,
        mut choice: Option<Choice>,
        cancel: &CancellationToken,
    ) -> Result<Next, ChatError> {
        loop {
            match choice {
                None => self.show(ChatEvent::Notice(HOW_TO_DECIDE)),
                Some(Choice::Revise) => self.show(ChatEvent::Notice("type what the planner is to change")),
                Some(Choice::Edit) => {
                    return Ok(Next::EditPlan(self.runner().settings.workspace.join(plan.path)));
                }
                Some(Choice::Discard) => {
                    self.observer.record(Record::Plan(None));
                    self.show(ChatEvent::Notice(&format!("the plan is discarded; {} stays", plan.path)));
                }
                Some(Choice::Approve) => {
                    let text = self.read_plan(&plan)?;
                    self.observer.record(Record::Plan(None));
                    let OpenPlan { task, path, .. } = plan;
                    let order =
                        format!("I approve the plan in {path}. Carry it out.\n\nThe task: {task}\n\n{text}");
                    return self.say(&order, cancel).await;
                }
                Some(Choice::Review) => {
                    let text = self.read_plan(&plan)?;
                    let prompt =
                        format!("Review the plan in {}, for this task: {}\n\n{text}", plan.path, plan.task);
                    let review = self.delegate("critic", None, &prompt, &plan.task).await?.answer;
                    self.show(ChatEvent::Text(&format!("{review}\n")));
                    plan.review = Some(review);
                    self.observer.record(Record::Plan(Some(plan.clone())));
                    choice = self.ask_about_plan().await;
                    continue;
                }
            }
            return Ok(Next::Continue);
        }
    }

    fn read_plan(&self, plan: &OpenPlan) -> Result<String, ChatError> {
        let path = self.runner().settings.workspace.join(&plan.path);
        let read =
            path.symlink_metadata().and_then(|file| match file.is_file() && file.len() <= LARGEST_PLAN {
                true => std::fs::read_to_string(&path),
                false => Err(std::io::Error::other("it must be a plain file of at most 1 MiB")),
            });
        read.map_err(|source| ChatError::UnreadablePlan { path: plan.path.clone(), source })
    }

    /// Runs a subagent that can change nothing but a plan file. `typed` is the user's own text in `prompt`.
    async fn delegate(
        &self,
        profile: &str,
        earlier: Option<&str>,
        prompt: &str,
        typed: &str,
    ) -> Result<Delegated, ChatError> {
        let profile = self.harness.subagents().profiles().get(Some(profile)).map_err(ChatError::Setup)?;
        let mut profile = Profile::clone(&profile);
        profile.denied_tools.extend(CHANGING_TOOLS.map(String::from));
        let model = profile.model.clone().or_else(|| self.conversation.model.clone());

        let chat = &self.harness.context;
        let gate = Arc::new(Gate::new(Arc::new(AllowsPlanFiles(chat.settings().gate.clone()))));
        let settings = Arc::new(ToolSettings { gate, ..ToolSettings::clone(chat.settings()) });
        let context =
            ToolContext::new(chat.workspace().clone(), settings, "/plan", chat.cancel().child_token());
        context.note_addresses(typed);
        // The prompt may quote what the chat has read from the workspace.
        context.note_tool_result("read_file", "");
        let conversation = Conversation::new(Arc::new(profile), model);
        Ok(self.harness.root.delegate(earlier, conversation, prompt, &context, self.observer.clone()).await?)
    }

    /// The end of what the user and the model have said, since a task often refers to it.
    fn recent_conversation(&self) -> String {
        let said = self.conversation.messages.iter().filter_map(|message| match message {
            Message::User { text, .. } => Some(format!("User: {}\n", without_reminders(text))),
            Message::Assistant(reply) if !reply.text.is_empty() => {
                Some(format!("Assistant: {}\n", reply.text))
            }
            _ => None,
        });
        let said: String = said.collect();
        match &said[said.ceil_char_boundary(said.len().saturating_sub(RECENT_BYTES))..] {
            "" => String::new(),
            recent => format!("\n\nThe conversation before it:\n{recent}"),
        }
    }
}

/// With `/plan` the user has asked for a plan file, and `write_plan` is the only tool left that writes.
struct AllowsPlanFiles(Arc<Gate>);

impl Approver for AllowsPlanFiles {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            match &request.action {
                Action::Write { path, .. } if path.starts_with("plans/") => Decision::Allow,
                _ => self.0.ask(request).await,
            }
        })
    }
}
