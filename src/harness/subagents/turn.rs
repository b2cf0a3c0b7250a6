//! One turn of a subagent, from its admission to the text that its parent gets.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::Semaphore;

use super::child::{Child, Identity};
use super::{Family, MAX_BACKGROUND, MAX_DEPTH, Parent, SubagentStatus, Subagents};
use crate::agent::tools::{ToolContext, ToolError, ToolResult};
use crate::agent::{
    Control, Conversation, Ending, Message, Progress, Reply, Request, Setup, Supervisor, Surroundings, Turn,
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
    parent_context: ToolContext,
    /// None in the background, which has its own limit.
    permits: Option<Arc<Semaphore>>,
    has_ended: bool,
}

impl Parent {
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
        registry.agent.check_model(conversation.model.as_deref()).map_err(ToolError)?;
        let mut family = lock(&registry.family);
        family.check_room(is_background)?;
        registry
            .supervisor
            .admit_subagent()
            .map_err(|cap| ToolError(format!("{cap}: do this work directly")))?;
        context.record_profile(&conversation.profile);
        family.last_number += 1;
        let identity = Identity {
            lineage: [&self.lineage[..], &[family.last_number]].concat(),
            depth: self.depth + 1,
            profile: conversation.profile.name.clone(),
            title: headline(prompt, 80),
        };
        let child = Arc::new(Child::new(identity, conversation, context, family.log_folder.as_deref()));
        family.by_number.insert(child.number(), child.clone());
        Ok(self.open_turn(&mut family, child, is_background, context))
    }

    /// Only a parked subagent can be continued, so no two can ever wait for each other.
    pub(super) fn resume(
        &self,
        child: Arc<Child>,
        is_background: bool,
        context: &ToolContext,
    ) -> Result<OpenTurn, ToolError> {
        let (mut family, id) = (lock(&self.subagents.0.family), &child.id);
        match child.status() {
            SubagentStatus::Running => {
                Err(ToolError(format!("{id} is still running — it can only be messaged between turns")))
            }
            SubagentStatus::Killed | SubagentStatus::Closed => {
                Err(ToolError(format!("{id} is closed — its transcript is still readable via agent_output")))
            }
            SubagentStatus::Idle | SubagentStatus::Failed => {
                family.check_room(is_background)?;
                Ok(self.open_turn(&mut family, child, is_background, context))
            }
        }
    }

    fn open_turn(
        &self,
        family: &mut Family,
        child: Arc<Child>,
        is_background: bool,
        context: &ToolContext,
    ) -> OpenTurn {
        child.begin_turn(is_background);
        family.in_turn.insert(child.number(), child.clone());
        OpenTurn {
            subagents: self.subagents.clone(),
            child,
            caller: None,
            parent_context: context.clone(),
            permits: (!is_background).then(|| self.permits.clone()),
            has_ended: false,
        }
    }
}

impl Family {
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
            lock(&subagents.0.family).reminders.push(reminder);
        });
    }

    pub async fn run(mut self, text: &str) -> ToolResult {
        let (child, parks) = (self.child.clone(), self.subagents.0.parks);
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
        if !parks {
            child.context.end_jobs().await;
        }
        let id = &child.id;
        let (whole, retained) = match parks {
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
        child.end_turn(cause_of(&turn.ending).as_deref());
        self.has_ended = true;
        self.report_failure(text, &turn.ending).await;
        match turn.failure_text(id, &retained) {
            Some(failure) => Err(ToolError(failure)),
            None if turn.text.trim().is_empty() => Ok(format!("({id} ended its turn and said nothing)")),
            None => Ok(turn.text),
        }
    }

    /// The parent is told too, but its answer may well read as if the work were done.
    async fn report_failure(&self, prompt: &str, ending: &Ending) {
        let (registry, child) = (&self.subagents.0, &self.child);
        let Some(stop_agent) = &registry.stop_agent else { return };
        let Some(cause) = cause_of(ending).filter(|_| !matches!(ending, Ending::Cancelled)) else { return };
        // A model that the parent chose is the parent's mistake, which it can mend.
        let is_fatal = matches!(ending, Ending::Fatal(_)) && child.conversation.lock().await.model.is_none();
        let cause = &if is_fatal { cause } else { format!("its subagent {} failed: {cause}", child.id) };
        registry.supervisor.report(Progress::SubagentFailed { prompt, cause, is_fatal });
        if is_fatal {
            stop_agent.cancel();
        }
    }

    async fn ask(&self, text: &str) -> Turn {
        let (registry, child) = (&self.subagents.0, &self.child);
        let mut conversation = child.conversation.lock().await;
        let watcher =
            |hides_prompt| Watcher { child: child.clone(), above: registry.supervisor.clone(), hides_prompt };
        let Some(router) =
            registry.router.as_ref().filter(|router| router.converses(conversation.model.as_deref()))
        else {
            return self.ask_afresh(&mut conversation, text, watcher(true)).await;
        };
        let as_parent = Parent {
            subagents: self.subagents.clone(),
            lineage: child.lineage.clone(),
            depth: child.depth(),
            permits: child.permits.clone(),
        };
        let (extra_tools, supervisor) = (&as_parent.tools(None), &watcher(false));
        conversation
            .turn(text, Surroundings { router, context: &child.context, extra_tools, supervisor })
            .await
    }

    /// An agent CLI keeps no conversation for us, so a later turn tells it of the earlier ones.
    /// Each answer is cut as the parent got it, or one that quotes its prompt would double at each turn.
    async fn ask_afresh(&self, conversation: &mut Conversation, text: &str, watcher: Watcher) -> Turn {
        let (child, context) = (&self.child, &self.child.context);
        let earlier = conversation.messages.iter().map(|message| match message {
            Message::Assistant(answer) => {
                let start = &answer.text[..answer.text.floor_char_boundary(MAX_PROSE_BYTES)];
                format!("You answered:\n{start}\n\n")
            }
            Message::User { text } | Message::Tool { text, .. } => {
                format!("Earlier you were asked:\n{text}\n\n")
            }
        });
        let now = if conversation.messages.is_empty() { "" } else { "Now:\n" };
        let prompt = earlier.collect::<String>() + now + text;
        conversation.messages.push(Message::user(text));
        child.observe(Progress::Message(&Message::user(text)));

        let setup = Setup { model: conversation.model.clone(), ..Setup::new(child.profile.clone()) };
        let request = Request::new(prompt, child.id.clone(), Arc::new(setup));
        let control = Control::new(
            context.cancel().child_token(),
            context.workspace().clone(),
            context.settings().clone(),
            Arc::new(watcher),
        );
        let outcome = self.subagents.0.agent.run(&request, &control).await;
        context.absorb(outcome.footprint);
        let (ending, text) = match outcome.reply {
            Reply::Text(text) | Reply::Json(text) => (Ending::Answered, text),
            Reply::Failed(text) => {
                let (cause, prose) = text.split_once('\n').unwrap_or((&text, ""));
                (Ending::Failed(cause.trim_start_matches("error: ").to_owned()), prose.trim().to_owned())
            }
            Reply::Fatal(cause) | Reply::SchemaUnmet { cause, .. } => (Ending::Failed(cause), String::new()),
            Reply::Cancelled => (Ending::Cancelled, String::new()),
        };
        let answer = Message::assistant(&text);
        if !child.has_answered() {
            child.observe(Progress::Message(&answer));
        }
        conversation.messages.push(answer);
        Turn { ending, text }
    }
}

impl Drop for OpenTurn {
    fn drop(&mut self) {
        if !self.has_ended {
            self.child.end_turn(Some("interrupted"));
        }
        let was_cut_off = !self.has_ended || self.child.status() == SubagentStatus::Killed;
        if was_cut_off && self.child.profile.may_write() {
            // An agent CLI that is cut off cannot say what it touched.
            self.child.context.record_write();
        }
        self.parent_context.absorb(self.child.context.footprint());
        lock(&self.subagents.0.family).in_turn.remove(&self.child.number());
        if let Some(caller) = &self.caller {
            caller.subagent_stopped(&self.child.row());
        }
    }
}

/// Why a turn did not end in an answer, in a few words.
pub fn cause_of(ending: &Ending) -> Option<String> {
    Some(match ending {
        Ending::Answered => return None,
        Ending::Cancelled => "killed before finishing".to_owned(),
        Ending::TurnCap(turns) => format!("hit its turn cap ({turns} turns)"),
        Ending::DoomLoop => "doom-loop guard tripped".to_owned(),
        Ending::Crashed(cause) => format!("crashed: {cause}"),
        Ending::Failed(cause) | Ending::Fatal(cause) | Ending::SchemaUnmet { cause, .. } => cause.clone(),
    })
}

/// Keeps a child's row current, and passes on what the run above it must know.
struct Watcher {
    child: Arc<Child>,
    above: Arc<dyn Supervisor>,
    /// The prompt repeats the earlier turns, which the transcript has already.
    hides_prompt: bool,
}

impl Supervisor for Watcher {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Message(Message::User { .. }) if self.hides_prompt => return,
            Progress::Usage(_) | Progress::Waiting { .. } => self.above.report(progress),
            Progress::ToolCall(line) => self.above.report(Progress::ToolCall(&format!("task ▸ {line}"))),
            _ => {}
        }
        self.child.observe(progress);
    }

    fn admit_subagent(&self) -> Result<(), String> {
        self.above.admit_subagent()
    }
}
