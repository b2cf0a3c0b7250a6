//! The runs panel: what its keys do.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::runs_view::{self, Selection};
use super::steering::{self, Dialog, PanelAction, Step};
use super::{Cursor, Page, Panel, Reaction, footer, moved, pages};
use crate::run::Control;
use crate::run::places::unix_ms;
use crate::run::{
    AgentRow, AgentStatus, PendingApproval, QuestionKind, RunId, RunStore, RunSummary, Status, StoredRun,
};
use crate::settings::CapChoices;
use crate::ui::question::{Answer, Form};
use crate::ui::rows::{Row, joined, muted, row, styled};
use crate::ui::terminal::Key;
use crate::ui::theme::{FAILED, Look, STRONG, WAITING};
use crate::ui::watched::WatchedRuns;

/// How long a frame waits for the selected run to be read.
const FRAME_PATIENCE: Duration = Duration::from_millis(30);

pub struct RunsPanel {
    runs: WatchedRuns,
    /// The selection stays with its run while others come and go.
    selected: Option<RunId>,
    selection: Selection,
    page: Option<(Subject, Page)>,
    dialog: Option<Dialog>,
    message: Option<Row>,
    /// How the latest control went.
    reply: Option<Receiver<Row>>,
    /// Not while this process is busy with a run of its own.
    can_resume: bool,
}

enum Subject {
    Agent(usize),
    Output,
    Script,
    /// The answer is for this question, whatever the run has gone on to.
    Question {
        asked: PendingApproval,
        typed: String,
    },
}

fn is_open(agent: &AgentRow) -> bool {
    matches!(agent.status, AgentStatus::Queued | AgentStatus::Running)
}

impl RunsPanel {
    pub fn new(store: RunStore) -> Self {
        let (selected, selection, page, dialog, message, reply) = Default::default();
        Self {
            runs: WatchedRuns::new(store),
            selected,
            selection,
            page,
            dialog,
            message,
            reply,
            can_resume: true,
        }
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

    fn selected_agent(&self) -> Option<&AgentRow> {
        let state = &self.run().filter(|_| self.selection.is_in_agents)?.state;
        self.selection.agents(state).get(self.selection.agent.index).copied()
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
            (self.selected, self.page, self.dialog) = (selected, None, None);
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
        if self.selected_agent().is_some_and(is_open) {
            keys.extend([("X", "stop agent"), ("R", "restart agent")]);
        }
        if state.status.is_live() {
            let pause = if state.status == Status::Paused { "continue" } else { "pause" };
            keys.extend([("p", pause), ("c", "caps"), ("x", "cancel")]);
        }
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
        let mut prompt = None;
        let title = match subject {
            Subject::Agent(number) => {
                let agent = state.agent(*number)?;
                page.fill(look.width, is_open(agent), |width| {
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
            Subject::Question { asked, typed } => {
                page.fill(look.width, false, |width| pages::script(script, Some(asked), width));
                if asked.kind == QuestionKind::Ask {
                    let form = Form::among(&asked.choices);
                    prompt = Some(joined(form.prompt_rows("Your answer:", typed, look.width)));
                    keys.insert(0, ("enter", "send"));
                    titled("Question")
                } else {
                    keys.splice(..0, [("y", "approve"), ("n", "reject")]);
                    titled("Approval")
                }
            }
        };
        Some(page.draw(title, footer(prompt, &keys, look), look))
    }

    fn send(&mut self, control: Control) {
        self.reply = self.selected.as_ref().map(|id| steering::send(&self.runs.store, id, control));
    }

    fn press_on_page(&mut self, mut subject: Subject, mut page: Page, key: Key) {
        let mut stays = true;
        match (&mut subject, key) {
            (Subject::Question { asked, typed }, key) if asked.kind == QuestionKind::Ask => {
                let form = Form::among(&asked.choices);
                match key {
                    Key::Enter => {
                        if let Some(Answer::Text(text)) = form.read(&std::mem::take(typed)) {
                            return self.send(Control::Answer { number: Some(asked.number), text });
                        }
                    }
                    Key::Up | Key::Down | Key::PageUp | Key::PageDown | Key::Escape => {
                        stays = page.press(&key)
                    }
                    key => form.edit(typed, key),
                }
            }
            (Subject::Question { asked, .. }, Key::Char(letter @ ('y' | 'n'))) => {
                return self.send(Control::Decide { number: Some(asked.number), approved: letter == 'y' });
            }
            (_, key) => stays = page.press(&key),
        }
        self.page = stays.then_some((subject, page));
    }

    /// The dialog that a key opens, or why it cannot. None for any other key.
    fn dialog_for(&self, run: &StoredRun, key: char) -> Option<Result<Dialog, String>> {
        let state = &run.state;
        let to_send = |question: String, control| Ok(Dialog::confirm(question, PanelAction::Send(control)));
        Some(match (key, state.status.is_live(), self.selected_agent().filter(|agent| is_open(agent))) {
            ('x' | 'c' | 'p' | 'X' | 'R', false, _) => Err("This run has ended.".into()),
            ('x', ..) => to_send("Cancel this run? Its answers so far are kept.".into(), Control::Cancel),
            ('c', ..) => Ok(Dialog::WhichCap(state.caps.or(run.script.as_ref().map(|script| script.caps))?)),
            ('X' | 'R', _, None) => Err("Pick a running agent first: Enter goes to the agents.".into()),
            ('X', _, Some(AgentRow { path, label, .. })) => to_send(
                format!("Stop {label}? The script sees a failure."),
                Control::Stop { agent: path.clone() },
            ),
            ('R', _, Some(AgentRow { path, label, .. })) => to_send(
                format!("Restart {label}? It begins again from its prompt."),
                Control::Restart { agent: path.clone() },
            ),
            ('r', true, _) => Err("This run has not ended.".into()),
            ('r', ..) if self.can_resume => Ok(Dialog::confirm(
                "Resume this run? Agents without a recorded answer will run.",
                PanelAction::Resume,
            )),
            ('r', ..) => Err(format!("A run is going on here. Use `kinflow runs resume {}`.", run.id)),
            _ => return None,
        })
    }

    /// The keys that need a selected run.
    fn press_on_run(&mut self, key: Key) {
        self.load_selected(Duration::MAX);
        let Some(run) = self.runs.get(self.selected.as_ref()) else { return };
        if let Key::Char(letter) = key
            && let Some(dialog) = self.dialog_for(run, letter)
        {
            return match dialog {
                Ok(dialog) => self.dialog = Some(dialog),
                Err(refusal) => self.message = Some(row![styled(refusal, WAITING)]),
            };
        }
        let (state, selection) = (&run.state, &mut self.selection);
        let agents = selection.agents(state);
        let mut open = |subject| self.page = Some((subject, Page::default()));
        match key {
            Key::Char('o' | 'l') => open(Subject::Output),
            Key::Char('s') => open(Subject::Script),
            Key::Char('a') => match &state.approval {
                Some(asked) => open(Subject::Question { asked: asked.clone(), typed: String::new() }),
                None => self.message = Some(row![styled("This run waits on no question.", WAITING)]),
            },
            Key::Char('p') if state.status == Status::Paused => {
                self.send(Control::Continue(CapChoices::default()))
            }
            Key::Char('p') => self.send(Control::Pause),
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
        if let Some(reply) = self.reply.as_ref().and_then(|reply| reply.try_recv().ok()) {
            self.message = Some(reply);
        }
        let footer = match &self.dialog {
            Some(dialog) => dialog.footer(look),
            None => {
                let problem = || self.runs.problem.as_ref().map(|problem| row![styled(problem, FAILED)]);
                footer(self.message.clone().or_else(problem), &self.keys(), look)
            }
        };
        let runs: Vec<_> =
            Self::listed(&self.runs, &self.selection).into_iter().map(|(_, run)| run).collect();
        let state = self.runs.get(self.selected.as_ref()).map(|run| &run.state);
        runs_view::draw(&runs, state, &mut self.selection, footer, unix_ms(), look)
    }

    fn press(&mut self, key: Key) -> Reaction {
        (self.message, self.runs.problem) = (None, None);
        match (self.page.take(), self.dialog.take(), key) {
            (Some((subject, page)), _, key) => self.press_on_page(subject, page, key),
            (_, Some(dialog), key) => match dialog.press(key) {
                Step::Open(dialog) => self.dialog = Some(dialog),
                Step::Do(PanelAction::Send(control)) => self.send(control),
                Step::Do(PanelAction::Resume) => {
                    return self.selected.clone().map_or(Reaction::Stay, Reaction::Resume);
                }
                Step::Refused(problem) => self.message = Some(row![styled(problem, FAILED)]),
                Step::Dismissed => {}
            },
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
