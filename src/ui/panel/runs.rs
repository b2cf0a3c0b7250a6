//! The runs panel: what its keys do.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::runs_view::{self, Selection};
use super::watched::WatchedRuns;
use super::{Cursor, Page, Panel, Reaction, footer, moved, pages};
use crate::run::{AgentStatus, PendingApproval, RunId, RunStore, RunSummary, StoreError, StoredRun};
use crate::ui::rows::{Row, muted, row, styled};
use crate::ui::terminal::Key;
use crate::ui::theme::{DONE, FAILED, Look, STRONG, WAITING};

/// How long a frame waits for the selected run to be read.
const FRAME_PATIENCE: Duration = Duration::from_millis(30);

pub struct RunsPanel {
    runs: WatchedRuns,
    /// The selection stays with its run while others come and go.
    selected: Option<RunId>,
    selection: Selection,
    page: Option<(Subject, Page)>,
    pending: Option<Action>,
    message: Option<Row>,
    /// Not while this process is busy with a run of its own.
    can_resume: bool,
}

enum Subject {
    Agent(usize),
    Output,
    Script,
    /// The answer is for this question, whatever the run has gone on to.
    Question(PendingApproval),
}

/// What waits for a `y`.
#[derive(Clone, Copy)]
enum Action {
    Cancel,
    Resume,
}

impl RunsPanel {
    pub fn new(store: RunStore) -> Self {
        let (selected, selection, page, pending, message) = Default::default();
        Self { runs: WatchedRuns::new(store), selected, selection, page, pending, message, can_resume: true }
    }

    pub fn over_card(store: RunStore, selected: Option<RunId>) -> Self {
        Self { selected, can_resume: false, ..Self::new(store) }
    }

    fn listed<'a>(runs: &'a WatchedRuns, selection: &Selection) -> Vec<(&'a RunId, &'a RunSummary)> {
        runs.summaries.iter().rev().filter(|(_, run)| selection.lists(run)).collect()
    }

    fn run(&self) -> Option<&StoredRun> {
        self.runs.get(self.selected.as_ref())
    }

    /// Finds the selected run in the list, and moves by `key`.
    fn select(&mut self, key: Option<&Key>) {
        let listed = Self::listed(&self.runs, &self.selection);
        let cursor = &mut self.selection.run;
        let position = listed.iter().position(|(id, _)| Some(*id) == self.selected.as_ref());
        cursor.index = position.unwrap_or(0);
        key.into_iter().for_each(|key| cursor.press(key, listed.len()));
        let selected = listed.get(cursor.index).map(|(id, _)| (*id).clone());
        if selected != self.selected {
            (self.selected, self.page, self.pending) = (selected, None, None);
            self.selection.is_in_agents = false;
        }
    }

    fn load_selected(&mut self, patience: Duration) {
        if let Some(id) = &self.selected {
            self.runs.load(id, patience);
        }
    }

    fn keys(&self) -> Vec<(&'static str, &'static str)> {
        let back = ("esc", if self.selection.is_in_agents { "back" } else { "close" });
        let filter = ("f", if self.selection.shows_only_failures { "all" } else { "failures" });
        let Some(state) = self.run().map(|run| &run.state) else { return vec![filter, back] };
        let mut keys =
            vec![("↑↓", "pick"), ("enter", if self.selection.is_in_agents { "open" } else { "agents" })];
        keys.extend([("o", "output"), ("s", "script"), filter]);
        keys.extend(state.approval.as_ref().map(|_| ("a", "answer")));
        keys.extend(state.status.is_live().then_some(("x", "cancel")));
        keys.extend((self.can_resume && !state.status.is_live()).then_some(("r", "resume")));
        keys.push(back);
        keys
    }

    fn draw_page(&mut self, look: Look) -> Option<Vec<Row>> {
        let (subject, page) = self.page.as_mut()?;
        let run = self.runs.get(self.selected.as_ref())?;
        let (state, script) = (&run.state, run.script.as_ref());
        let titled = |what: &str| row![styled(what, STRONG), muted(format!(" · {}", state.info.title()))];
        let mut keys = vec![("↑↓", "scroll"), ("esc", "back")];
        let title = match subject {
            Subject::Agent(number) => {
                let agent = state.agent(*number)?;
                let is_live = matches!(agent.status, AgentStatus::Queued | AgentStatus::Running);
                page.fill(look.width, is_live, |width| {
                    pages::agent(agent, run.detail(*number), &run.transcript(*number), width)
                });
                row![look.agent_mark(agent.status), " ", styled(&agent.label, STRONG)]
            }
            Subject::Output => {
                page.fill(look.width, state.status.is_live(), |width| pages::output(state, width));
                titled("Output")
            }
            Subject::Script => {
                page.fill(look.width, false, |width| pages::script(script, None, width));
                titled("Script")
            }
            Subject::Question(asked) => {
                page.fill(look.width, false, |width| pages::script(script, Some(&asked.question), width));
                keys.splice(..0, [("y", "approve"), ("n", "reject")]);
                titled("Approval")
            }
        };
        Some(page.draw(title, footer(None, &keys, look), look))
    }

    fn report(&mut self, result: Result<(), StoreError>, success: &str) {
        self.message = Some(match result {
            Ok(()) => row![styled(success, DONE)],
            Err(error) => row![styled(error.to_string(), FAILED)],
        });
    }

    fn press_on_page(&mut self, id: &RunId, subject: Subject, mut page: Page, key: Key) {
        if let (Subject::Question(asked), Key::Char(letter @ ('y' | 'n'))) = (&subject, &key) {
            let is_approved = *letter == 'y';
            let decided = self.runs.store.decide_question(id, asked.number, is_approved);
            self.report(decided, if is_approved { "Approved." } else { "Rejected." });
        } else if page.press(&key) {
            self.page = Some((subject, page));
        }
    }

    /// The keys that need a selected run.
    fn press_on_run(&mut self, key: Key) {
        self.load_selected(Duration::MAX);
        let Some(run) = self.runs.get(self.selected.as_ref()) else { return };
        let (state, selection) = (&run.state, &mut self.selection);
        let agents = selection.agents(state);
        let refusal = |text: String| Some(row![styled(text, WAITING)]);
        let mut open = |subject| self.page = Some((subject, Page::default()));
        match key {
            Key::Char('o' | 'l') => open(Subject::Output),
            Key::Char('s') => open(Subject::Script),
            Key::Char('a') => match &state.approval {
                Some(asked) => open(Subject::Question(asked.clone())),
                None => self.message = refusal("This run is not waiting for approval.".into()),
            },
            Key::Char('x') if state.status.is_live() => self.pending = Some(Action::Cancel),
            Key::Char('x') => self.message = refusal("This run has ended.".into()),
            Key::Char('r') if state.status.is_live() => {
                self.message = refusal("This run has not ended.".into())
            }
            Key::Char('r') if self.can_resume => self.pending = Some(Action::Resume),
            Key::Char('r') => {
                self.message =
                    refusal(format!("A run is going on here. Use `kinflow runs resume {}`.", run.id));
            }
            Key::Enter | Key::Right if selection.is_in_agents => {
                if let Some(agent) = agents.get(selection.agent.index) {
                    open(Subject::Agent(agent.agent));
                }
            }
            Key::Enter if agents.is_empty() => open(Subject::Output),
            Key::Enter | Key::Right | Key::Tab => {
                selection.is_in_agents = !selection.is_in_agents && !agents.is_empty();
            }
            key => selection.agent.press(&key, agents.len()),
        }
    }
}

impl Panel for RunsPanel {
    fn draw(&mut self, look: Look) -> Vec<Row> {
        self.runs.refresh(self.selected.as_ref());
        self.select(None);
        self.load_selected(FRAME_PATIENCE);
        if let Some(rows) = self.draw_page(look) {
            return rows;
        }
        let footer = match self.pending {
            Some(action) => {
                let question = match action {
                    Action::Cancel => "Cancel this run? Its answers so far are kept.",
                    Action::Resume => "Resume this run? Agents without a recorded answer will run.",
                };
                footer(Some(row![styled(question, WAITING)]), &[("y", "yes"), ("n", "no")], look)
            }
            None => {
                let problem = || self.runs.problem.as_ref().map(|problem| row![styled(problem, FAILED)]);
                footer(self.message.clone().or_else(problem), &self.keys(), look)
            }
        };
        let runs: Vec<_> =
            Self::listed(&self.runs, &self.selection).into_iter().map(|(_, run)| run).collect();
        let state = self.runs.get(self.selected.as_ref()).map(|run| &run.state);
        let now_unix_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        runs_view::draw(&runs, state, &mut self.selection, footer, now_unix_ms, look)
    }

    fn press(&mut self, key: Key) -> Reaction {
        (self.message, self.runs.problem) = (None, None);
        match (self.selected.clone(), self.page.take(), self.pending.take(), key) {
            (Some(id), Some((subject, page)), _, key) => self.press_on_page(&id, subject, page, key),
            (Some(id), _, Some(Action::Resume), Key::Char('y')) => return Reaction::Resume(id),
            (Some(id), _, Some(Action::Cancel), Key::Char('y')) => {
                self.report(self.runs.store.cancel(&id), "Asked the run to stop.");
            }
            (_, _, Some(_), _) => {}
            (.., Key::Escape | Key::Left) if self.selection.is_in_agents => {
                self.selection.is_in_agents = false
            }
            (.., Key::Escape | Key::Char('q')) => return Reaction::Close,
            (.., Key::Char('f')) => {
                self.selection.shows_only_failures ^= true;
                self.selection.agent = Cursor::default();
                self.select(None);
            }
            (.., key) if !self.selection.is_in_agents && moved(0, &key, 0).is_some() => {
                self.select(Some(&key))
            }
            (.., key) => self.press_on_run(key),
        }
        Reaction::Stay
    }
}
