//! One turn of a subagent, from its admission to the text that its parent gets.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::child::{Child, Identity};
use super::{Children, MAX_BACKGROUND, MAX_DEPTH, Parent, SubagentStatus, Subagents};
use crate::agent::tools::footprint::ConversationLog;
use crate::agent::tools::{ToolContext, ToolError, ToolResult};
use crate::agent::{
    CapReached, Control, Conversation, Earlier, Ending, Message, NoRoomForSubagent, Progress, PromptForecast,
    Reply, Request, Setup, Supervisor, ToolCall, Turn, TurnContext,
};
use crate::exec::MAX_PROSE_BYTES;
use crate::harness::headline;
use crate::harness::session::Caller;
use crate::lock;

/// A turn that counts as running until this is dropped.
pub(super) struct OpenTurn {
    subagents: Subagents,
    pub child: Arc<Child>,
    /// Who is told when it ends.
    pub caller: Option<Arc<dyn Caller>>,
    /// None in the background, which has its own limit.
    permits: Option<Arc<Semaphore>>,
    has_ended: bool,
}

/// What a subagent did for the user, with no model between them.
pub struct Delegated {
    pub id: String,
    pub answer: String,
    /// The plan files that it has written, the latest last.
    pub plans: Vec<String>,
}

fn model_of(conversation: &Conversation) -> Option<&str> {
    conversation.model.as_deref().or(conversation.profile.model.as_deref())
}

impl Parent {
    /// Gives a prompt to the subagent `earlier` if that is still parked, and else to a new one.
    pub async fn delegate(
        &self,
        earlier: Option<&str>,
        conversation: Conversation,
        prompt: &str,
        context: &ToolContext,
        caller: Arc<dyn Caller>,
    ) -> Result<Delegated, ToolError> {
        let continued = earlier.and_then(|id| self.resume(self.subagents.find(id)?, false).ok());
        let mut turn = continued.map_or_else(|| self.spawn(conversation, prompt, false, context), Ok)?;
        turn.caller = Some(caller);
        let child = turn.child.clone();
        let answer = turn.run(prompt).await?;
        Ok(Delegated { id: child.id.clone(), answer, plans: child.context.written_plans() })
    }

    pub(super) fn spawn(
        &self,
        conversation: Conversation,
        prompt: &str,
        is_background: bool,
        context: &ToolContext,
    ) -> Result<OpenTurn, ToolError> {
        if self.depth >= MAX_DEPTH {
            return Err(ToolError(format!(
                "the maximum subagent depth ({MAX_DEPTH}) is reached: do this work directly, with your own tools"
            )));
        }
        let registry = &self.subagents.0;
        registry.agent.check_model(model_of(&conversation)).map_err(ToolError)?;
        let mut children = lock(&registry.children);
        children.check_room(is_background)?;
        registry
            .supervisor
            .admit_subagent()
            .map_err(|cap| ToolError(format!("{cap}: do this work directly")))?;
        context.record_profile(&conversation.profile);
        children.last_number += 1;
        let identity = Identity {
            lineage: [&self.lineage[..], &[children.last_number]].concat(),
            depth: self.depth + 1,
            profile: conversation.profile.name.clone(),
            title: headline(prompt, 80),
        };
        let child = Arc::new(Child::new(identity, conversation, context, children.log_folder.as_deref()));
        children.by_number.insert(child.number(), child.clone());
        Ok(self.open_turn(&mut children, child, is_background))
    }

    /// Only a parked subagent can be continued, so no two can ever wait for each other.
    pub(super) fn resume(&self, child: Arc<Child>, is_background: bool) -> Result<OpenTurn, ToolError> {
        let (mut children, id) = (lock(&self.subagents.0.children), &child.id);
        match child.status() {
            SubagentStatus::Running => {
                Err(ToolError(format!("{id} is still running — it can only be messaged between turns")))
            }
            SubagentStatus::Killed | SubagentStatus::Closed => {
                Err(ToolError(format!("{id} is closed — its transcript is still readable via agent_output")))
            }
            SubagentStatus::Idle | SubagentStatus::Failed => {
                children.check_room(is_background)?;
                Ok(self.open_turn(&mut children, child, is_background))
            }
        }
    }

    fn open_turn(&self, children: &mut Children, child: Arc<Child>, is_background: bool) -> OpenTurn {
        child.begin_turn(is_background);
        children.in_turn.insert(child.number(), child.clone());
        OpenTurn {
            subagents: self.subagents.clone(),
            child,
            caller: None,
            permits: (!is_background).then(|| self.permits.clone()),
            has_ended: false,
        }
    }
}

impl Children {
    fn check_room(&self, is_background: bool) -> Result<(), ToolError> {
        let running = self.in_turn.values().filter(|child| child.runs_in_background());
        if is_background && running.count() >= MAX_BACKGROUND {
            return Err(ToolError(format!(
                "{MAX_BACKGROUND} background subagents are running already: wait for one with agent_output, \
                 stop one with agent_kill, or run this one in the foreground"
            )));
        }
        Ok(())
    }
}

impl OpenTurn {
    /// The top-level model is reminded when it ends.
    pub fn run_in_background(self, text: String) {
        let (subagents, child) = (self.subagents.clone(), self.child.clone());
        tokio::spawn(async move {
            let _ = self.run(&text).await;
            let (id, profile) = (&child.id, &child.profile.name);
            let ending = match child.status() {
                SubagentStatus::Failed => "failed",
                SubagentStatus::Killed => "was killed",
                _ => "completed",
            };
            let reminder = format!(
                "Background subagent {id} ({profile}) {ending}: read it with agent_output(\"{id}\")."
            );
            lock(&subagents.0.children).reminders.push(reminder);
        });
    }

    pub async fn run(mut self, text: &str) -> ToolResult {
        let (child, keeps_children) = (self.child.clone(), self.subagents.0.keeps_children);
        self.subagents.0.supervisor.report(Progress::SubagentStarted { prompt: text });
        let work = async {
            let _permit = match &self.permits {
                Some(permits) => permits.acquire().await.ok(),
                None => None,
            };
            let asked = AssertUnwindSafe(self.ask(text)).catch_unwind().await;
            asked.unwrap_or_else(|panic| Turn {
                ending: Ending::of_panic(panic.as_ref()),
                text: String::new(),
            })
        };
        let killed = Turn { ending: Ending::Cancelled, text: String::new() };
        let mut turn = child.context.cancel().run_until_cancelled(work).await.unwrap_or(killed);
        if !keeps_children {
            child.context.end_jobs().await;
        }
        let id = &child.id;
        let (whole, retained) = match keeps_children {
            true => (
                format!("; agent_output(\"{id}\") has the whole text"),
                format!(
                    "transcript retained (agent_output(\"{id}\")) — resume with agent_message(\"{id}\", \"<next instruction>\")"
                ),
            ),
            false => (String::new(), "it cannot be continued".to_owned()),
        };
        if turn.text.len() > MAX_PROSE_BYTES {
            turn.text.truncate(turn.text.floor_char_boundary(MAX_PROSE_BYTES));
            turn.text += &format!("\n[truncated at 32KB{whole}]");
        }
        // A run reports refusals itself. Elsewhere the answer may well read as if the work were done.
        if keeps_children && let Some(refusal) = child.first_refusal_in_turn() {
            turn.text = format!("[A tool call of {id} was refused: {refusal}]\n\n{}", turn.text);
        }
        child.end_turn(turn.ending.cause().as_deref());
        self.has_ended = true;
        self.report_failure(text, &turn.ending).await;
        match turn.failure_text(id, &retained) {
            Some(failure) => Err(ToolError(failure)),
            None => Ok(turn.text),
        }
    }

    /// The parent is told too, but its answer may well read as if the work were done.
    async fn report_failure(&self, prompt: &str, ending: &Ending) {
        let (registry, child) = (&self.subagents.0, &self.child);
        let Some(stop_agent) = &registry.stop_agent else { return };
        let Some(cause) = ending.cause() else { return };
        match ending {
            // In a run only a cap, or the end of the agent above, cancels a subagent.
            Ending::Cancelled => {}
            // A model that the parent chose is the parent's mistake, which it can mend.
            Ending::Fatal(_) if child.conversation.lock().await.model.is_none() => {
                registry.supervisor.report(Progress::SubagentFailed {
                    prompt,
                    cause: &cause,
                    is_fatal: true,
                });
            }
            _ => {
                let cause = &format!("its subagent {} failed: {cause}", child.id);
                return registry.supervisor.report(Progress::SubagentFailed {
                    prompt,
                    cause,
                    is_fatal: false,
                });
            }
        }
        stop_agent.cancel();
        // The `task` call gets no result, so a resume makes it again and the subagent goes on.
        std::future::pending().await
    }

    async fn ask(&self, text: &str) -> Turn {
        let (registry, child) = (&self.subagents.0, &self.child);
        let mut conversation = child.conversation.lock().await;
        let log = child.context.subagent_log(&child.profile.name, text);
        let supervisor =
            ChildSupervisor { child: child.clone(), subagents: self.subagents.clone(), log: None };
        let Some(router) =
            registry.router.as_ref().filter(|router| router.converses(model_of(&conversation)))
        else {
            return self.ask_as_thread(&conversation, text, supervisor).await;
        };
        let as_parent = Parent {
            subagents: self.subagents.clone(),
            lineage: child.lineage.clone(),
            depth: child.depth(),
            permits: child.permits.clone(),
        };
        let earlier = log.earlier();
        let (extra_tools, supervisor) =
            (&as_parent.tools(None), &ChildSupervisor { log: Some(log), ..supervisor });
        let turn_context = TurnContext { router, context: &child.context, extra_tools, supervisor };
        match earlier {
            Some(earlier) => conversation.go_on(text, &earlier, turn_context).await,
            None => conversation.turn(text, turn_context).await,
        }
    }

    /// For an agent that holds no [`Conversation`] itself: its turns are the calls of a thread.
    async fn ask_as_thread(
        &self,
        conversation: &Conversation,
        text: &str,
        supervisor: ChildSupervisor,
    ) -> Turn {
        let (child, context) = (&self.child, &self.child.context);
        let earlier = Earlier { thread: Some(child.transcript()), ..Earlier::default() };
        child.observe(Progress::Message(&Message::user(text)));
        let setup = Setup { model: conversation.model.clone(), ..Setup::new(child.profile.clone()) };
        let request = Request {
            earlier: Some(earlier.into()),
            is_prompt_by_model: true,
            ..Request::new(text.to_owned(), child.id.clone(), Arc::new(setup))
        };
        let control = Control::new(
            context.cancel().child_token(),
            context.workspace().clone(),
            context.settings().clone(),
            Arc::new(supervisor),
        );
        let outcome = self.subagents.0.agent.run(&request, &control).await;
        context.absorb(outcome.footprint);
        let (ending, text) = match outcome.reply {
            Reply::Text(text) | Reply::Json(text) => (Ending::Answered, text),
            Reply::Failed(text) => {
                let (cause, prose) = text.split_once('\n').unwrap_or((&text, ""));
                (Ending::Failed(cause.to_owned()), prose.trim().to_owned())
            }
            Reply::Fatal(cause) | Reply::SchemaUnmet { cause, .. } => (Ending::Failed(cause), String::new()),
            Reply::Cancelled => (Ending::Cancelled, String::new()),
        };
        if !child.has_answered() {
            child.observe(Progress::Message(&Message::assistant(&text)));
        }
        Turn { ending, text }
    }
}

impl Drop for OpenTurn {
    fn drop(&mut self) {
        if !self.has_ended {
            self.child.end_turn(Some("interrupted"));
        }
        lock(&self.subagents.0.children).in_turn.remove(&self.child.number());
        if let Some(caller) = &self.caller {
            caller.subagent_stopped(&self.child.row());
        }
    }
}

/// Keeps a child's row current, and passes on what the run above it must know.
struct ChildSupervisor {
    child: Arc<Child>,
    subagents: Subagents,
    /// From which a resumed run goes on. None for an agent that holds no conversation.
    log: Option<ConversationLog>,
}

impl ChildSupervisor {
    fn above(&self) -> &dyn Supervisor {
        self.subagents.0.supervisor.as_ref()
    }
}

impl Supervisor for ChildSupervisor {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Message(message) => match &self.log {
                Some(log) => log.message(message),
                // Its prompt is in the transcript already.
                None if matches!(message, Message::User { .. }) => return,
                None => {}
            },
            Progress::ToolCall(line) => self.above().report(Progress::ToolCall(&format!("task ▸ {line}"))),
            Progress::Usage(usage) => {
                lock(&self.subagents.0.children).usage += usage;
                self.above().report(progress);
            }
            Progress::Notice(text) => self.child.context.record_notice(text.to_owned()),
            Progress::Model(_)
            | Progress::Waiting { .. }
            | Progress::WaitingForLimit { .. }
            | Progress::LimitLifted => self.above().report(progress),
            Progress::Text(_)
            | Progress::Refused(_)
            | Progress::SubagentStarted { .. }
            | Progress::SubagentFailed { .. } => {}
        }
        self.child.observe(progress);
    }

    fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
        self.above().before_request()
    }

    fn before_tool_call<'a>(&'a self, call: &'a ToolCall) -> BoxFuture<'a, ()> {
        if let Some(log) = &self.log {
            log.call_begun(call);
        }
        Box::pin(std::future::ready(()))
    }

    fn forecast(&self) -> Option<&PromptForecast> {
        self.above().forecast()
    }

    fn admit_subagent(&self) -> Result<(), NoRoomForSubagent> {
        self.above().admit_subagent()
    }
}
