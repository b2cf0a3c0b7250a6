//! A conversation with the tools: lines go in, and events come out.

mod record;
mod slash;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::record::{Record, Recorder};
use super::commands::split_command;
use super::session::{Approval, Caller, Harness, Proposal};
use super::subagents::cause_of;
use super::workflow::reply_for;
use super::{SubagentRow, Subagents};
use crate::agent::tools::ToolError;
use crate::agent::{Conversation, Message, Profile, Progress, Supervisor, Surroundings, Usage};
use crate::lock;
use crate::run::{EventSink, Outcome, RunId, RunStore, Runner, Status};

const SYSTEM_PROMPT: &str = "You are a software engineer who works with the user in their workspace, from a terminal. \
    Look things up with your tools instead of guessing, change only what you are asked to, and answer briefly. Hand a \
    self-contained job to `task`, and wide or repeated work to `workflow`. If a part of the work failed, say so. \
    A <system-reminder> at the end of a user's message comes from the program, not from the user.";
const ULTRACODE: &str = "Ultracode is on. For work of any size (many items, parts that can run side by side, rounds of \
    checking and fixing) write a workflow without being asked. Still answer simple things directly. The user approves each script.";
const REMINDERS_BEGIN: &str = "\n\n<system-reminder>\n";
const GIVE_AN_API_MODEL: &str = "start the chat with --model openai:NAME or --model anthropic:NAME, or set `model` in \
    ~/.config/kinflow/config.toml. To use kinflow from inside Claude Code, Codex or opencode, see `kinflow mcp --help`";
/// These have rows and cards of their own.
const SHOWN_ELSEWHERE: [&str; 3] = ["workflow", "task", "agent_message"];

/// Shows a chat to its user, and asks them.
pub trait ChatView: Send + Sync {
    fn show(&self, event: ChatEvent<'_>);

    fn approve<'a>(&'a self, proposal: &'a Proposal<'a>) -> BoxFuture<'a, bool>;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    Quit,
    OpenRuns,
    OpenAgents,
}

pub struct Chat {
    harness: Arc<Harness>,
    conversation: Conversation,
    scribe: Arc<Scribe>,
    status: Status,
}

/// Tells both the view and the chat's record what happens.
struct Scribe {
    harness: Arc<Harness>,
    view: Arc<dyn ChatView>,
    recorder: Mutex<Recorder>,
}

impl Chat {
    /// Fails where no model can be reached, unless saved workflows could still be simulated.
    pub fn new(harness: Arc<Harness>, view: Arc<dyn ChatView>) -> Result<Self, String> {
        if harness.router.model().is_none() && !harness.runner.simulated {
            return Err(format!("no model is chosen: {GIVE_AN_API_MODEL}"));
        }
        harness.runner.agent.check_model(None)?;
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
        let scribe = Arc::new(Scribe { harness: harness.clone(), view, recorder: Mutex::new(recorder) });
        Self { harness, conversation, scribe, status: Status::Done }
    }

    /// Takes a message or a slash command to its end. `cancel` interrupts it.
    pub async fn submit(&mut self, line: &str, cancel: CancellationToken) -> Next {
        let work = async {
            match split_command(line) {
                Some((name, text)) => self.run_command(name, text, &cancel).await,
                None if line.trim().is_empty() => Ok(Next::Continue),
                None => self.say(line, &cancel).await,
            }
        };
        let ended = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            ended = work => Some(ended),
        };
        for outcome in self.harness.stop_runs().await {
            self.scribe.note_interruption(&outcome);
        }
        match &ended {
            Some(Ok(next)) => return *next,
            Some(Err(error)) => {
                self.status = Status::Error;
                self.show(ChatEvent::Error(error.trim_start_matches("error: ")));
            }
            None => self.show(ChatEvent::Notice("interrupted")),
        }
        Next::Continue
    }

    async fn say(&mut self, text: &str, cancel: &CancellationToken) -> Result<Next, String> {
        if let Some(reason) = self.why_it_cannot_talk() {
            return Err(reason);
        }
        let message = self.with_reminders(text);
        let surroundings = Surroundings {
            router: &self.harness.router,
            context: &self.harness.context,
            extra_tools: &self.harness.tools(self.scribe.clone(), cancel.clone()),
            supervisor: self.scribe.as_ref(),
        };
        match cause_of(&self.conversation.turn(&message, surroundings).await.ending) {
            Some(cause) => Err(format!("the model stopped: {cause}")),
            None => Ok(Next::Continue),
        }
    }

    /// Some where only workflow commands work.
    pub fn why_it_cannot_talk(&self) -> Option<String> {
        let cause = match self.harness.router.model() {
            None => "no model is chosen".to_owned(),
            Some(_) if self.harness.router.converses(None) => return None,
            Some(program) => format!("{program} can run a workflow's agents but cannot hold a conversation"),
        };
        Some(format!("{cause}, so only commands such as /critique work here. To talk, {GIVE_AN_API_MODEL}"))
    }

    /// The worst that a line has come to: done, partial or error.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Reminders ride on the user's message, so the system prompt stays as a cache has it.
    fn with_reminders(&self, text: &str) -> String {
        let mut reminders = lock(&self.scribe.recorder).standing.notes.clone();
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
        lock(&self.scribe.recorder).standing.is_ultracode
    }

    pub fn model(&self) -> &str {
        self.harness.router.model().unwrap_or("no model")
    }

    /// Of the conversation itself. Runs and subagents each report their own.
    pub fn usage(&self) -> Usage {
        lock(&self.scribe.recorder).standing.usage
    }

    pub fn runner(&self) -> &Runner {
        &self.harness.runner
    }

    /// The runs that this chat started, the oldest first.
    fn run_ids(&self) -> Vec<RunId> {
        lock(&self.scribe.recorder).standing.runs.clone()
    }

    pub fn subagents(&self) -> Subagents {
        self.harness.subagents().clone()
    }

    fn show(&self, event: ChatEvent<'_>) {
        self.scribe.view.show(event);
    }
}

/// What the user typed of a message.
fn without_reminders(text: &str) -> &str {
    text.split(REMINDERS_BEGIN).next().unwrap_or_default()
}

impl Scribe {
    fn record(&self, record: Record) {
        let recorded = lock(&self.recorder).record(&record);
        if let Err(error) = recorded {
            self.view.show(ChatEvent::Error(&format!(
                "the rest of this chat cannot be kept for /resume: {error}"
            )));
        }
    }

    fn note_interruption(&self, outcome: &Outcome) {
        let reply = reply_for(outcome, &[]).unwrap_or_else(ToolError::into_text);
        self.record(Record::Note(format!(
            "A workflow was interrupted before its reply reached you:\n{reply}"
        )));
    }
}

impl Supervisor for Scribe {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Text(text) => self.view.show(ChatEvent::Text(text)),
            Progress::ToolCall(line)
                if SHOWN_ELSEWHERE.contains(&line.split(' ').next().unwrap_or_default()) => {}
            Progress::ToolCall(line) => self.view.show(ChatEvent::ToolCall(line)),
            Progress::Waiting { delay, cause } => self.view.show(ChatEvent::Waiting { delay, cause }),
            Progress::Usage(usage) => self.record(Record::Usage(usage)),
            Progress::Message(message) => {
                // A subagent's failure is in its row already.
                if let Message::Tool { text, failed: true, .. } = message
                    && !text.starts_with("error: subagent ")
                {
                    self.view.show(ChatEvent::ToolFailed(text.lines().next().unwrap_or_default()));
                }
                self.record(Record::Message(message.clone()));
            }
            _ => {}
        }
    }
}

impl Caller for Scribe {
    fn approve<'a>(&'a self, proposal: &'a Proposal<'a>) -> BoxFuture<'a, Approval> {
        Box::pin(async move {
            let question = async { self.view.approve(proposal).await };
            let is_approved = self.harness.runner.tools.gate.wait_for_person(question).await;
            if is_approved { Approval::Granted } else { Approval::Refused }
        })
    }

    fn watch_run(&self, id: &RunId, cancel: &CancellationToken) -> Box<dyn EventSink> {
        self.record(Record::Run(id.clone()));
        self.view.watch_run(&self.harness.runner.store(), cancel)
    }

    fn subagent_stopped(&self, row: &SubagentRow) {
        self.view.show(ChatEvent::TaskStopped(row));
    }
}
