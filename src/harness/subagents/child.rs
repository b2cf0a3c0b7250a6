//! One subagent, and what can be seen of it while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore, watch};

use super::{ID_PREFIX, MAX_PARALLEL};
use crate::agent::tools::{ToolContext, summarize_call};
use crate::agent::{Conversation, Message, Profile, Progress, Usage};
use crate::harness::headline;
use crate::harness::log::Log;

const LONGEST_LINE: usize = 160;
const TIME_TO_STOP: Duration = Duration::from_secs(5);

/// A subagent at one moment. Models wrote its texts.
#[derive(Clone, Debug, Default)]
pub struct SubagentRow {
    pub id: String,
    pub profile: String,
    /// The start of its first prompt.
    pub title: String,
    /// 1 for a child of the top-level model.
    pub depth: u32,
    pub is_background: bool,
    pub status: SubagentStatus,
    /// Why its latest turn failed.
    pub cause: Option<String>,
    /// Shared, since a view takes a row for each frame.
    pub tool_calls: Arc<Vec<SubagentCall>>,
    /// Of its prose.
    pub last_line: String,
    /// Of its latest turn.
    pub elapsed: Duration,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubagentCall {
    pub id: String,
    pub line: String,
    /// None until it has a result.
    pub failed: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SubagentStatus {
    Running,
    /// It answered, and is parked: kept with its history, so that it can be continued.
    #[default]
    Idle,
    /// Its turn failed, and it is parked.
    Failed,
    /// It was closed while it ran.
    Killed,
    Closed,
}

impl SubagentStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Idle => "idle",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Closed => "closed",
        }
    }
}

/// Who a subagent is: the first line of its log.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    /// The numbers of the subagents above it, and last its own.
    pub lineage: Vec<usize>,
    pub depth: u32,
    pub profile: String,
    pub title: String,
}

/// A line of its log, between those of its messages.
#[derive(Serialize, Deserialize)]
struct UsageLine {
    usage: Usage,
}

pub(super) struct Child {
    pub id: String,
    pub lineage: Vec<usize>,
    /// Cancelling it closes the subagent.
    pub context: ToolContext,
    /// For its own children.
    pub permits: Arc<Semaphore>,
    pub profile: Arc<Profile>,
    /// Locked for as long as a turn runs.
    pub conversation: Mutex<Conversation>,
    log_path: Option<PathBuf>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Without its last line.
    row: SubagentRow,
    transcript: Vec<Message>,
    /// Prose that is not in a message yet.
    streamed: String,
    running_since: Option<Instant>,
    /// Of its latest turn.
    first_refusal: Option<String>,
    /// Open only during a turn, since any number of subagents may be parked.
    log: Option<Log>,
}

impl Child {
    pub fn new(
        identity: Identity,
        conversation: Conversation,
        parent: &ToolContext,
        log_folder: Option<&Path>,
    ) -> Self {
        let id = format!("{ID_PREFIX}{}", identity.lineage.last().unwrap_or(&0));
        // The chat reports a folder that cannot be written, so a child need not.
        let log_path = log_folder.map(|folder| folder.join(format!("{id}.jsonl")));
        let log_path =
            log_path.filter(|path| Log::open(path).and_then(|mut log| log.append(&identity)).is_ok());
        let Identity { lineage, depth, profile, title } = identity;
        let label = format!("{id} ({profile}, under {})", parent.label());
        let row = SubagentRow { id: id.clone(), profile, title, depth, ..SubagentRow::default() };
        Self {
            id,
            lineage,
            context: parent.for_subagent(label, parent.cancel().child_token()),
            permits: Arc::new(Semaphore::new(MAX_PARALLEL)),
            profile: conversation.profile.clone(),
            conversation: Mutex::new(conversation),
            log_path,
            state: watch::Sender::new(State { row, ..State::default() }),
        }
    }

    /// A closed subagent, if `path` is the log of one.
    pub fn restore(path: &Path, parent: &ToolContext) -> Option<Self> {
        path.file_name()?.to_str()?.strip_prefix(ID_PREFIX)?;
        let identity: Identity = Log::read(path).ok()?.next()?;
        let conversation = Conversation::new(Arc::new(Profile::new(&identity.profile, "")), None);
        let child = Self::new(identity, conversation, parent, None);
        child.context.cancel().cancel();
        Log::read(path).ok()?.for_each(|message| child.observe(Progress::Message(&message)));
        Log::read(path).ok()?.for_each(|UsageLine { usage }| child.observe(Progress::Usage(usage)));
        Some(child)
    }

    pub fn number(&self) -> usize {
        self.lineage.last().copied().unwrap_or(0)
    }

    pub fn depth(&self) -> u32 {
        self.state.borrow().row.depth
    }

    pub fn status(&self) -> SubagentStatus {
        match (self.state.borrow().row.status, self.context.cancel().is_cancelled()) {
            (SubagentStatus::Running | SubagentStatus::Killed, true) => SubagentStatus::Killed,
            (_, true) => SubagentStatus::Closed,
            (status, false) => status,
        }
    }

    pub fn runs_in_background(&self) -> bool {
        self.status() == SubagentStatus::Running && self.state.borrow().row.is_background
    }

    pub fn row(&self) -> SubagentRow {
        let status = self.status();
        let state = self.state.borrow();
        let said = state.transcript.iter().rev().filter_map(|message| match message {
            Message::Assistant(message) => Some(&message.text),
            _ => None,
        });
        let last_line =
            [&state.streamed].into_iter().chain(said).find_map(|text| text.trim_end().lines().next_back());
        SubagentRow {
            status,
            last_line: headline(last_line.unwrap_or_default(), LONGEST_LINE),
            elapsed: state.running_since.map_or(state.row.elapsed, |since| since.elapsed()),
            ..state.row.clone()
        }
    }

    pub fn transcript(&self) -> Vec<Message> {
        self.state.borrow().transcript.clone()
    }

    /// All that it has said, in every turn.
    pub fn prose(&self) -> String {
        let state = self.state.borrow();
        format!("{}\n\n{}", Message::prose_of(&state.transcript), state.streamed).trim().to_owned()
    }

    pub fn first_refusal_in_turn(&self) -> Option<String> {
        self.state.borrow().first_refusal.clone()
    }

    pub fn has_answered(&self) -> bool {
        matches!(self.state.borrow().transcript.last(), Some(Message::Assistant(_)))
    }

    pub fn begin_turn(&self, is_background: bool) {
        self.state.send_modify(|state| {
            (state.row.status, state.row.cause, state.row.is_background) =
                (SubagentStatus::Running, None, is_background);
            (state.running_since, state.first_refusal) = (Some(Instant::now()), None);
            state.log = self.log_path.as_deref().and_then(|path| Log::open(path).ok());
        });
    }

    /// `cause` is None if it answered.
    pub fn end_turn(&self, cause: Option<&str>) {
        let streamed = self.state.borrow().streamed.clone();
        if !streamed.is_empty() {
            self.observe(Progress::Message(&Message::assistant(streamed)));
        }
        self.state.send_modify(|state| {
            state.row.status = match cause {
                None => SubagentStatus::Idle,
                Some(_) if self.context.cancel().is_cancelled() => SubagentStatus::Killed,
                Some(_) => SubagentStatus::Failed,
            };
            (state.row.cause, state.log) = (cause.map(String::from), None);
            state.row.elapsed = state.running_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        });
    }

    /// Returns when no turn runs, or after `limit`.
    pub async fn wait(&self, limit: Duration) {
        let mut changes = self.state.subscribe();
        let _ = tokio::time::timeout(limit, changes.wait_for(|state| state.running_since.is_none())).await;
    }

    /// Ends its turn and its processes. Its transcript stays.
    pub async fn close(&self) {
        self.context.cancel().cancel();
        self.wait(TIME_TO_STOP).await;
        self.context.end_jobs().await;
    }

    pub fn observe(&self, progress: Progress<'_>) {
        // Nobody waits for anything but the end of a turn.
        self.state.send_if_modified(|state| {
            match progress {
                Progress::Text(text) => state.streamed.push_str(text),
                Progress::Waiting { .. } => state.streamed.clear(),
                Progress::Usage(usage) => {
                    state.row.usage += usage;
                    state.log.take_if(|log| log.append(&UsageLine { usage }).is_err());
                }
                Progress::Message(message) => state.record(message),
                Progress::Refused(reason) => {
                    _ = state.first_refusal.get_or_insert_with(|| headline(reason, 300))
                }
                _ => {}
            }
            false
        });
    }
}

impl State {
    fn record(&mut self, message: &Message) {
        let calls = Arc::make_mut(&mut self.row.tool_calls);
        match message {
            Message::Assistant(message) => {
                self.streamed.clear();
                for call in &message.calls {
                    let line = summarize_call(
                        &call.name,
                        &serde_json::from_str(&call.arguments).unwrap_or_default(),
                    );
                    calls.push(SubagentCall { id: call.id.clone(), line, failed: None });
                }
            }
            Message::Tool { call_id, failed, .. } => {
                if let Some(call) = calls.iter_mut().rfind(|call| call.id == *call_id) {
                    call.failed = Some(*failed);
                }
            }
            Message::User { .. } => {}
        }
        // A subagent is never continued from its log, so that needs only what a person reads.
        let message = message.for_display();
        self.log.take_if(|log| log.append(&message).is_err());
        self.transcript.push(message);
    }
}
