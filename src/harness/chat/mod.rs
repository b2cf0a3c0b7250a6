//! A conversation with the tools: lines go in, and events come out.

mod ask;
mod error;
mod plan;
mod record;
mod slash;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::ask::AskTool;
use self::error::ChatError;
use self::record::{Record, Recorder};
use super::commands::split_command;
use super::session::{Approval, Caller, Harness, Proposal};
use super::workflow::reply_for;
use super::{SubagentRow, Subagents};
use crate::agent::tools::ToolError;
use crate::agent::{Conversation, Message, Profile, Progress, Supervisor, TurnContext, Usage};
use crate::lock;
use crate::run::{EventSink, Outcome, RunId, RunStore, Runner, Status};

const SYSTEM_PROMPT: &str = "You are a software engineer who works with the user in their workspace, from a terminal. \
    Look things up with your tools instead of guessing, change only what you are asked to, and answer briefly. Hand a \
    self-contained job to `task`, and wide or repeated work to `workflow`. If a part of the work failed, say so. \
    A <system-reminder> at the end of a user's message comes from the program, not from the user.";
const ULTRACODE: &str = "Ultracode is on. For work of any size (many items, parts that can run side by side, rounds of \
    checking and fixing) write a workflow without being asked. Still answer simple things directly. The user approves each script.";
const REMINDERS_BEGIN: &str = "\n\n<system-reminder>\n";
/// These have rows, cards and questions of their own.
const SHOWN_ELSEWHERE: [&str; 4] = ["workflow", "task", "agent_message", "ask"];

/// Shows a chat to its user, and asks them.
pub trait ChatView: Send + Sync {
    fn show(&self, event: ChatEvent<'_>);

    fn approve<'a>(&'a self, proposal: &'a Proposal) -> BoxFuture<'a, bool>;

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, bool>;

    /// For one run, from its first event to its last, which has the result. `cancel` stops it.
    fn watch_run(&self, store: &RunStore, cancel: &CancellationToken) -> Box<dyn EventSink>;
}

/// Models and scripts wrote most of its texts.
#[derive(Clone, Copy, Debug)]
pub enum ChatEvent<'a> {
    /// The next piece of the model's prose.
    Text(&'a str),
    /// A call starts, in one line. Subagents and runs are watched instead.
    ToolCall(&'a str),
    ToolFailed(&'a str),
    /// A subagent of the chat's own has ended a turn.
    TaskStopped(&'a SubagentRow),
    /// The request will be sent again, and the text since the last message is void.
    Waiting {
        delay: Duration,
        cause: &'a str,
    },
    Notice(&'a str),
    Error(&'a str),
    /// The messages of a chat that was resumed.
    History(&'a [Message]),
}

/// What the view is to do after a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    Quit,
    OpenRuns,
    OpenAgents,
    /// Let the user edit this file, and then submit `/plan`.
    EditPlan(PathBuf),
}

pub struct Chat {
    harness: Arc<Harness>,
    conversation: Conversation,
    observer: Arc<ChatObserver>,
    status: Status,
}

/// Tells both the view and the chat's record what happens.
struct ChatObserver {
    harness: Arc<Harness>,
    view: Arc<dyn ChatView>,
    recorder: Mutex<Recorder>,
    /// A subagent's row has just shown the failure that the next message holds.
    has_shown_failure: AtomicBool,
}

impl Chat {
    /// Fails where no model can be reached, unless saved workflows could still be simulated.
    pub fn new(harness: Arc<Harness>, view: Arc<dyn ChatView>) -> Result<Self, ChatError> {
        if harness.router.model().is_none() && !harness.runner.is_simulated() {
            return Err(ChatError::NoModel);
        }
        harness.runner.agent.check_model(None).map_err(ChatError::Setup)?;
        let recorder = Recorder::new(&harness.runner);
        Ok(Self::with_record(harness, view, recorder, Vec::new()))
    }

    fn with_record(
        harness: Arc<Harness>,
        view: Arc<dyn ChatView>,
        recorder: Recorder,
        messages: Vec<Message>,
    ) -> Self {
        if let Some(folder) = &recorder.folder {
            harness.subagents().keep_in(folder, &harness.context);
        }
        let mut conversation = Conversation::new(Arc::new(Profile::new("chat", SYSTEM_PROMPT)), None);
        (conversation.has_user, conversation.messages) = (true, messages);
        let observer = Arc::new(ChatObserver {
            harness: harness.clone(),
            view,
            recorder: Mutex::new(recorder),
            has_shown_failure: false.into(),
        });
        Self { harness, conversation, observer, status: Status::Done }
    }

    /// Takes a message or a slash command to its end. `cancel` interrupts it.
    pub async fn submit(&mut self, line: &str, cancel: CancellationToken) -> Next {
        let work = async {
            match split_command(line) {
                Some((name, text)) => self.run_command(name, text, &cancel).await,
                None if line.trim().is_empty() => Ok(Next::Continue),
                None => match self.open_plan() {
                    Some(plan) => self.revise_plan(plan, line, &cancel).await,
                    None => self.say(line, &cancel).await,
                },
            }
        };
        let ended = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            ended = work => Some(ended),
        };
        for outcome in self.harness.stop_runs().await {
            self.observer.note_interruption(&outcome);
        }
        self.harness.take_notices().iter().for_each(|notice| self.show(ChatEvent::Notice(notice)));
        match ended {
            Some(Ok(next)) => return next,
            Some(Err(error)) => {
                self.status = Status::Error;
                self.show(ChatEvent::Error(&error.to_string()));
            }
            None => self.show(ChatEvent::Notice("interrupted")),
        }
        Next::Continue
    }

    async fn say(&mut self, text: &str, cancel: &CancellationToken) -> Result<Next, ChatError> {
        self.check_it_can_talk()?;
        if self.has_open_plan() {
            return Err(ChatError::PlanIsOpen);
        }
        self.harness.context.note_addresses(text);
        let message = self.with_reminders(text);
        let mut tools = self.harness.tools(self.observer.clone(), cancel.clone());
        tools.push(Arc::new(AskTool));
        let turn_context = TurnContext {
            router: &self.harness.router,
            context: &self.harness.context,
            extra_tools: &tools,
            supervisor: self.observer.as_ref(),
        };
        match self.conversation.turn(&message, turn_context).await.ending.cause() {
            Some(cause) => Err(ChatError::ModelStopped(cause)),
            None => Ok(Next::Continue),
        }
    }

    /// Where it cannot, only workflow commands work.
    pub fn check_it_can_talk(&self) -> Result<(), ChatError> {
        let chosen = self.conversation.model.as_deref();
        match chosen.or(self.harness.router.model()) {
            Some(_) if self.harness.router.converses(chosen) => Ok(()),
            other => Err(ChatError::CannotTalk(other.map(String::from))),
        }
    }

    /// The worst that a line has come to: done, partial, failed or error.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Reminders go in the user's message, since a change to the system prompt would void the cache.
    fn with_reminders(&self, text: &str) -> String {
        let mut reminders = lock(&self.observer.recorder).state.notes.clone();
        reminders.extend(self.harness.subagents().take_reminders());
        reminders.extend(self.is_ultracode().then(|| ULTRACODE.to_owned()));
        if reminders.is_empty() {
            return text.to_owned();
        }
        // A note may quote a run's result, which must not be able to speak as the user.
        let reminders = reminders.join("\n\n").replace("</system-reminder", "<\\/system-reminder");
        format!("{text}{REMINDERS_BEGIN}{reminders}\n</system-reminder>")
    }

    /// Stops every subagent and command of the chat.
    pub async fn close(&self) {
        self.harness.close().await;
    }

    pub fn is_ultracode(&self) -> bool {
        lock(&self.observer.recorder).state.is_ultracode
    }

    pub fn model(&self) -> &str {
        self.conversation.model.as_deref().or(self.harness.router.model()).unwrap_or("no model")
    }

    /// Of the conversation itself. Runs and subagents each report their own.
    pub fn usage(&self) -> Usage {
        lock(&self.observer.recorder).state.usage
    }

    pub fn runner(&self) -> &Runner {
        &self.harness.runner
    }

    /// The runs that this chat started, the oldest first.
    fn run_ids(&self) -> Vec<RunId> {
        lock(&self.observer.recorder).state.runs.clone()
    }

    pub fn subagents(&self) -> Subagents {
        self.harness.subagents().clone()
    }

    fn show(&self, event: ChatEvent<'_>) {
        self.observer.view.show(event);
    }
}

/// What the user typed of a message.
fn without_reminders(text: &str) -> &str {
    text.split(REMINDERS_BEGIN).next().unwrap_or_default()
}

impl ChatObserver {
    fn record(&self, record: Record) {
        let recorded = lock(&self.recorder).record(&record);
        if let Err(error) = recorded {
            self.view.show(ChatEvent::Error(&format!(
                "the rest of this chat cannot be kept for /resume: {error}"
            )));
        }
    }

    fn note_interruption(&self, outcome: &Outcome) {
        let reply = reply_for(outcome, &[], &self.harness.runner.settings.workspace)
            .unwrap_or_else(ToolError::into_text);
        self.record(Record::Note(format!(
            "A workflow was interrupted before its reply reached you:\n{reply}"
        )));
    }
}

impl Supervisor for ChatObserver {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Text(text) => self.view.show(ChatEvent::Text(text)),
            Progress::ToolCall(line)
                if SHOWN_ELSEWHERE.contains(&line.split(' ').next().unwrap_or_default()) => {}
            Progress::ToolCall(line) => self.view.show(ChatEvent::ToolCall(line)),
            Progress::Waiting { delay, cause } => self.view.show(ChatEvent::Waiting { delay, cause }),
            Progress::Usage(usage) => self.record(Record::Usage(usage)),
            Progress::Message(message) => {
                let is_shown = self.has_shown_failure.swap(false, Relaxed);
                if let Message::Tool { text, failed: true, .. } = message
                    && !is_shown
                {
                    self.view.show(ChatEvent::ToolFailed(text.lines().next().unwrap_or_default()));
                }
                self.record(Record::Message(message.clone()));
            }
            Progress::WaitingForLimit { until, cause } => {
                let until = until.to_zoned_datetime(jiff::tz::TimeZone::system());
                self.view.show(ChatEvent::Notice(&format!(
                    "{cause}; waiting until {}",
                    until.strftime("%a %H:%M")
                )));
            }
            Progress::Notice(text) => self.harness.context.record_notice(text.to_owned()),
            Progress::LimitLifted
            | Progress::Refused(_)
            | Progress::Model(_)
            | Progress::SubagentStarted { .. }
            | Progress::SubagentFailed { .. } => {}
        }
    }
}

impl Caller for ChatObserver {
    fn can_ask(&self) -> bool {
        self.harness.context.settings().gate.has_approver()
    }

    fn approve<'a>(&'a self, proposal: &'a Proposal) -> BoxFuture<'a, Approval> {
        Box::pin(async move {
            let question = async { self.view.approve(proposal).await };
            let is_approved = self.harness.context.settings().gate.wait_for_person(question).await;
            if is_approved { Approval::Granted } else { Approval::Refused }
        })
    }

    fn watch_run(&self, id: &RunId, cancel: &CancellationToken) -> Box<dyn EventSink> {
        self.record(Record::Run(id.clone()));
        self.view.watch_run(&self.harness.runner.store(), cancel)
    }

    fn subagent_stopped(&self, row: &SubagentRow) {
        self.has_shown_failure.fetch_or(row.cause.is_some() && !row.is_background, Relaxed);
        self.view.show(ChatEvent::TaskStopped(row));
    }
}
