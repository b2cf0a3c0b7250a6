//! What is live in a chat while the line editor is not: the reply so far, the running tasks, and
//! what the user types ahead.

use std::collections::VecDeque;
use std::time::Instant;

use super::editor::{FileEdit, PROMPT, Request};
use super::prose::Prose;
use super::view::{self, Standing};
use crate::harness::{Next, SubagentRow, Subagents};
use crate::run::{CancellationToken, RunId, RunStore};
use crate::ui::card;
use crate::ui::panel::{AgentsPanel, RunsPanel};
use crate::ui::rows::{Row, fit, hang, hints, joined, muted, row, styled};
use crate::ui::terminal::Key;
use crate::ui::text::clock;
use crate::ui::theme::{ACCENT, FAILED, Look, PLAIN, RUNNING};

pub struct Dialogue {
    subagents: Subagents,
    store: RunStore,
    standing: Standing,
    turn: Option<(Instant, CancellationToken)>,
    prose: Prose,
    typed: String,
    /// Lines that were entered during a turn. Each is sent when its time comes.
    queued: VecDeque<String>,
    request: Option<Request>,
    file_edit: Option<FileEdit>,
    needs_gap: bool,
    /// Those of the latest turn that had any.
    folded: Vec<Folded>,
    has_turn_folded: bool,
}

/// It has the terminal until it returns, with a key that was not its own to handle.
type Editing = Box<dyn FnOnce() -> Option<Key>>;

/// Work that stands in the scrollback as one line.
pub enum Folded {
    Run(RunId),
    Task(SubagentRow),
}

impl Dialogue {
    pub fn new(subagents: Subagents, store: RunStore, standing: Standing) -> Self {
        let (turn, prose, typed, queued, request, needs_gap, folded, has_turn_folded) = Default::default();
        Self {
            subagents,
            store,
            standing,
            turn,
            prose,
            typed,
            queued,
            request,
            file_edit: None,
            needs_gap,
            folded,
            has_turn_folded,
        }
    }

    pub fn begin_turn(&mut self, cancel: CancellationToken) {
        (self.turn, self.has_turn_folded) = (Some((Instant::now(), cancel)), false);
    }

    pub fn note_folded(&mut self, work: Folded) {
        if !std::mem::replace(&mut self.has_turn_folded, true) {
            self.folded.clear();
        }
        self.folded.push(work);
    }

    /// The agents of each folded run and the calls of each task. The scrollback cannot be changed,
    /// so they are printed below it, once.
    pub fn unfold(&mut self, look: Look) -> Vec<Row> {
        self.needs_gap |= !self.folded.is_empty();
        let rows_of = |work| match work {
            Folded::Task(task) => view::unfolded_task(&task, look),
            Folded::Run(id) => match self.store.open(&id) {
                Ok(run) => card::view::unfolded(&run.state, look),
                Err(error) => vec![row![styled(error.to_string(), FAILED)]],
            },
        };
        std::mem::take(&mut self.folded).into_iter().flat_map(rows_of).collect()
    }

    fn running_tasks(&self) -> Vec<SubagentRow> {
        self.subagents.running_rows().into_iter().filter(|task| task.depth == 1).collect()
    }

    /// After an interruption, what was queued is the user's to edit again.
    pub fn end_turn(&mut self) {
        if self.turn.take().is_some_and(|(_, cancel)| cancel.is_cancelled()) && !self.queued.is_empty() {
            self.queued.push_back(std::mem::take(&mut self.typed));
            self.typed = Vec::from(std::mem::take(&mut self.queued)).join("\n").trim_end().to_owned();
        }
        self.needs_gap = true;
    }

    /// False if there is no turn to cancel.
    pub fn cancel(&self) -> bool {
        self.turn.as_ref().inspect(|(_, cancel)| cancel.cancel()).is_some()
    }

    pub fn push_prose(&mut self, text: &str, width: usize) -> Vec<Row> {
        self.prose.push(text, width)
    }

    pub fn end_prose(&mut self) {
        self.prose = Prose::default();
    }

    pub fn await_entry(&mut self, request: Request, standing: Standing) {
        (self.request, self.standing) = (Some(request), standing);
    }

    pub fn await_file_edit(&mut self, edit: FileEdit) {
        self.file_edit = Some(edit);
    }

    pub fn withdraw_request(&mut self) {
        self.request = None;
    }

    /// If a line or a file is to be edited: the rows to print first, and the work of editing.
    pub fn start_entry(&mut self, look: Look) -> Option<(Vec<Row>, Editing)> {
        if let Some(edit) = self.file_edit.take() {
            return Some((
                Vec::new(),
                Box::new(|| {
                    edit.run();
                    None
                }),
            ));
        }
        let request = self.request.take()?;
        let mut rows = Vec::from_iter(std::mem::take(&mut self.needs_gap).then(Row::default));
        let queued = self.queued.pop_front();
        rows.extend(queued.iter().flat_map(|line| entered(line, look.width)));
        let typed = if queued.is_none() { std::mem::take(&mut self.typed) } else { String::new() };
        let status = self.standing.row(self.running_tasks().len(), look.width);
        Some((
            rows,
            Box::new(move || match queued {
                Some(line) => {
                    request.accept(line);
                    None
                }
                None => request.edit(&typed, status),
            }),
        ))
    }

    pub fn agents_panel(&self) -> AgentsPanel {
        AgentsPanel::new(self.subagents.clone())
    }

    /// For while a turn goes on.
    pub fn runs_panel(&self) -> RunsPanel {
        RunsPanel::over_card(self.store.clone(), None)
    }

    /// Returns the panel that an entered line asks for.
    pub fn type_ahead(&mut self, key: Key) -> Option<Next> {
        match key {
            Key::Char(letter) => self.typed.push(letter),
            Key::Paste(text) => self.typed.push_str(&text),
            Key::Backspace => drop(self.typed.pop()),
            Key::Control('u') => self.typed.clear(),
            Key::Enter if !self.typed.trim().is_empty() => {
                let line = std::mem::take(&mut self.typed);
                match Next::panel_for(&line) {
                    None => self.queued.push_back(line),
                    panel => return panel,
                }
            }
            _ => {}
        }
        None
    }

    /// What stands above questions and cards.
    pub fn upper_rows(&self, look: Look) -> Vec<Row> {
        let mut rows = self.prose.open_rows(look.width);
        rows.drain(..rows.len().saturating_sub(look.height / 2));
        rows
    }

    /// `is_working` is false while a card or a question says what is going on.
    pub fn lower_rows(&self, is_working: bool, look: Look) -> Vec<Row> {
        let Some((began, cancel)) = &self.turn else { return Vec::new() };
        let tasks = self.running_tasks();
        let mut rows: Vec<Row> = tasks.iter().map(|task| view::task(task, look)).collect();
        if is_working {
            let word = if cancel.is_cancelled() { " stopping" } else { " working" };
            let time = muted(format!(" · {} · ", clock(began.elapsed().as_millis() as u64)));
            let keys = [("esc", "stop"), ("ctrl+o", "agents")];
            let keys = hints(&keys[..if tasks.is_empty() { 1 } else { 2 }], usize::MAX);
            rows.push(joined([
                row![styled(look.spinner, RUNNING), styled(word, RUNNING), time],
                joined(keys),
            ]));
        }
        rows.extend(self.queued.iter().map(|line| fit(row![muted(format!("{PROMPT}{line}"))], look.width)));
        if !self.typed.is_empty() {
            let end = &self.typed
                [self.typed.floor_char_boundary(self.typed.len().saturating_sub(2 * look.width))..];
            rows.extend(hang(
                row![styled(PROMPT, ACCENT)],
                row![end.to_owned(), styled(" ", PLAIN.reversed())],
                look.width,
            ));
        }
        rows.push(self.standing.row(0, look.width));
        rows
    }
}

fn entered(line: &str, width: usize) -> Vec<Row> {
    hang(row![styled(PROMPT, ACCENT.bold())], row![line.to_owned()], width)
}
