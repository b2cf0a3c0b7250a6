//! Everything that the page can ask for, by path.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::Mutex;

use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Folder;
use super::keys::Keys;
use super::records::{self, RunRecord};
use super::text::Text;
use crate::agent::{Message, Usage};
use crate::lock;
use crate::run::ControlError;
use crate::run::{RunId, RunSummary, Script, StoreError, StoredRun, WorktreeError, WorktreeStore};
use crate::ui::highlight::tokens_by_line;
use crate::ui::watched::WatchedRuns;

const PAGE_MESSAGES: usize = 60;
/// A page of a transcript ends with the message that passes this.
const PAGE_BYTES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("There is no such thing. Pick a run from the list.")]
    Unknown,
    #[error("Its line in the journal is damaged. The other views show what is left of the run.")]
    DamagedScript,
    #[error("{0}")]
    NoPlan(Box<dyn std::error::Error + Send + Sync>),
    #[error("That is too long to search for.")]
    LongSearch,
    #[error("{name}: {why}")]
    BadCap { name: String, why: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("{0}. A worktree is removed when it has no changes, and when it is merged.")]
    Worktree(#[from] WorktreeError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

#[derive(Default, Deserialize)]
pub struct Options {
    /// The revision that the page has.
    seen: Option<u64>,
    /// How many runs to list, besides the live ones.
    most: Option<usize>,
    /// What to search for.
    word: Option<String>,
}

pub struct Documents {
    pub folder: Folder,
    keys: Keys,
    runs: Mutex<WatchedRuns>,
}

impl Documents {
    pub fn new(folder: Folder, keys: Keys) -> Self {
        Self { runs: Mutex::new(WatchedRuns::new(folder.store())), folder, keys }
    }

    /// As JSON. None if it is still as the page has seen it.
    pub fn read(&self, path: &str, options: Options) -> Result<Option<String>, Problem> {
        let (id, rest) = match path.split('/').collect::<Vec<_>>().as_slice() {
            ["runs"] => return self.list(options),
            ["runs", id, rest @ ..] => (RunId::parse(id).ok_or(Problem::Unknown)?, rest.to_vec()),
            _ => return Err(Problem::Unknown),
        };
        let number = |text: &str| text.parse::<usize>().map_err(|_| Problem::Unknown);
        let document = match rest[..] {
            [] => return self.run(&id, options.seen),
            ["script"] => self.script(&id)?,
            ["plan"] => {
                let plan = (self.folder.plan_of)(&self.stored_script(&id)?).map_err(Problem::NoPlan)?;
                json!({"steps": records::planned(&plan.steps)})
            }
            ["chain"] => self.chain(&id),
            ["search"] => self.search(&id, options.word.as_deref().unwrap_or_default())?,
            ["artifacts", name] => self.artifact(&id, name)?,
            ["steps", step] => {
                let step = number(step)?;
                self.with_run(&id, |run| records::step_detail(run, step, &self.keys))?
                    .ok_or(Problem::Unknown)?
            }
            ["steps", step, "transcript", first] => self.transcript(&id, number(step)?, number(first)?)?.0,
            ["steps", step, "diff"] => self.diff(&id, number(step)?)?,
            _ => return Err(Problem::Unknown),
        };
        self.encode(&document).map(Some)
    }

    pub fn encode(&self, document: &impl Serialize) -> Result<String, Problem> {
        if !self.keys.are_blanked() {
            return Ok(serde_json::to_string(document)?);
        }
        let mut value = serde_json::to_value(document)?;
        self.keys.blank_all(&mut value);
        Ok(value.to_string())
    }

    pub fn with_run<T>(&self, id: &RunId, read: impl FnOnce(&StoredRun) -> T) -> Result<T, Problem> {
        // It fails with the advice for a run that is not there.
        self.folder.store().resolve(id.as_str())?;
        Ok(read(lock(&self.runs).follow(id)?))
    }

    fn list(&self, options: Options) -> Result<Option<String>, Problem> {
        let mut runs = lock(&self.runs);
        runs.read_changes()?;
        let newest_first = runs.summaries.values().rev().enumerate();
        let listed = newest_first.filter(|(place, run)| run.status.is_live() || Some(*place) < options.most);
        // The page runs the clocks of live runs itself, so that time alone is no change.
        let stopped = |run: &RunSummary| RunSummary {
            elapsed_ms: if run.status.is_live() { 0 } else { run.elapsed_ms },
            ..run.clone()
        };
        let mut list = json!({
            "folder": self.folder.workspace.to_string_lossy(),
            "runs": listed.map(|(_, run)| stopped(run)).collect::<Vec<_>>(),
            "total": runs.summaries.len(),
            "problems": runs.unreadable.values().collect::<Vec<_>>(),
        });
        let mut hasher = DefaultHasher::new();
        hasher.write(list.to_string().as_bytes());
        // JavaScript's integers have 53 bits.
        let revision = hasher.finish() >> 11;
        list["revision"] = revision.into();
        (options.seen != Some(revision)).then(|| self.encode(&list)).transpose()
    }

    fn run(&self, id: &RunId, seen: Option<u64>) -> Result<Option<String>, Problem> {
        self.with_run(id, |run| {
            let record = || self.encode(&RunRecord::new(run, seen.unwrap_or(0), &self.keys));
            (seen != Some(run.state.revision)).then(record).transpose()
        })?
    }

    fn stored_script(&self, id: &RunId) -> Result<Script, Problem> {
        self.with_run(id, |run| run.script.clone())?.ok_or(Problem::DamagedScript)
    }

    fn script(&self, id: &RunId) -> Result<Value, Problem> {
        let script = self.stored_script(id)?;
        let source = self.keys.blank(script.source.trim_end());
        Ok(json!({
            "lines": tokens_by_line(&source), "args": script.args, "parameters": script.params, "called": script.linked,
        }))
    }

    fn chain(&self, id: &RunId) -> Value {
        let (runs, mut usage) = (self.folder.store().chain(id), Usage::default());
        runs.iter().for_each(|run| usage += run.usage);
        json!({"runs": runs, "usage": usage})
    }

    /// The numbers of the steps whose prompt or answer has the word, in any case.
    fn search(&self, id: &RunId, word: &str) -> Result<Value, Problem> {
        let word = RegexMatcherBuilder::new().fixed_strings(true).case_insensitive(true).build(word);
        let word = word.map_err(|_| Problem::LongSearch)?;
        self.with_run(id, |run| {
            let has_word = |&step: &usize| {
                let mut texts = run
                    .detail(step)
                    .into_iter()
                    .flat_map(|detail| [&detail.prompt].into_iter().chain(&detail.answer));
                texts.any(|text| word.is_match(text.as_bytes()) == Ok(true))
            };
            run.state.agents.iter().map(|row| row.agent).filter(has_word).collect()
        })
    }

    fn artifact(&self, id: &RunId, name: &str) -> Result<Value, Problem> {
        let bytes = self.folder.store().artifact(id, name)?;
        let is_prose = name.rsplit_once('.').is_none_or(|(_, extension)| extension == "md");
        let read = if is_prose { Text::prose } else { Text::data };
        Ok(json!(read(&String::from_utf8_lossy(&bytes), &self.keys)))
    }

    /// The page that starts at message `first`, and where the next one starts.
    pub fn transcript(
        &self,
        id: &RunId,
        step: usize,
        first: usize,
    ) -> Result<(Value, Option<usize>), Problem> {
        let (mut messages, total) =
            self.with_run(id, |run| run.transcript_page(step, first, PAGE_MESSAGES))?;
        let mut bytes = 0;
        let fitting = messages.iter().take_while(|message| {
            let has_room = bytes < PAGE_BYTES;
            bytes += length_of(message);
            has_room
        });
        messages.truncate(fitting.count());
        // A call stays on the page of its result.
        let last_turn = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        if let Some(last_turn) = last_turn.filter(|&place| place > 0 && first + messages.len() < total) {
            messages.truncate(last_turn);
        }
        let next = Some(first.saturating_add(messages.len())).filter(|&next| first < next && next < total);
        let messages: Vec<_> = messages.iter().map(|message| records::message(message, &self.keys)).collect();
        Ok((json!({"messages": messages, "total": total}), next))
    }

    fn diff(&self, id: &RunId, step: usize) -> Result<Value, Problem> {
        let branch =
            self.with_run(id, |run| run.state.agent(step)?.branch.clone())?.ok_or(Problem::Unknown)?;
        let worktrees = WorktreeStore::open(&self.folder.workspace, self.folder.state_folder.as_deref())?;
        Ok(json!({"text": String::from_utf8_lossy(&worktrees.diff(&branch)?)}))
    }
}

fn length_of(message: &Message) -> usize {
    match message {
        Message::User { text } | Message::Tool { text, .. } => text.len(),
        Message::Assistant(said) => {
            said.text.len() + said.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
        }
    }
}
