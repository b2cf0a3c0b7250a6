//! All that is live on the terminal, and which part of it a key is for.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::card::Card;
use super::chat::Dialogue;
use super::panel::{Panel, Reaction};
use super::question::Question;
use super::rows::{Row, fit, hints, joined, row, styled};
use super::terminal::{self, Key, Surface};
use super::theme::{Look, WAITING, spinner};
use crate::harness::Next;
use crate::run::RunId;

/// A run that ends sooner never touches the terminal's modes.
const QUIET_START: Duration = Duration::from_millis(50);

pub struct Scene {
    pub cards: Vec<Card>,
    pub question: Option<Question>,
    pub dialogue: Option<Dialogue>,
    panel: Option<OpenPanel>,
    /// What is yet to be printed above the live rows.
    scrollback: String,
    /// The user has scrolled or selected, so the mouse is left alone until the next key.
    has_yielded_mouse: bool,
    live_rows: usize,
    /// When something became live.
    began: Instant,
}

struct OpenPanel {
    panel: Box<dyn Panel>,
    /// Dropped when the panel closes, unless the user chose a run to resume.
    choice: oneshot::Sender<RunId>,
}

impl Default for Scene {
    fn default() -> Self {
        let (cards, question, dialogue, panel, scrollback, has_yielded_mouse, live_rows) = Default::default();
        Self {
            cards,
            question,
            dialogue,
            panel,
            scrollback,
            has_yielded_mouse,
            live_rows,
            began: Instant::now(),
        }
    }
}

impl Scene {
    pub fn is_empty(&self) -> bool {
        self.dialogue.is_none() && self.is_idle()
    }

    fn is_idle(&self) -> bool {
        self.cards.is_empty() && self.question.is_none() && self.panel.is_none()
    }

    pub fn has_output(&self) -> bool {
        !self.scrollback.is_empty()
    }

    /// Outside a chat, the process is about to print its result and exit, so its panel closes too.
    pub fn remove_card(&mut self, is_it: impl Fn(&Card) -> bool) {
        self.cards.retain(|card| !is_it(card));
        if self.dialogue.is_none() {
            self.panel = None;
        }
    }

    pub fn end_dialogue(&mut self) {
        (self.dialogue, self.panel, self.question) = (None, None, None);
    }

    /// Nobody can answer a question or close a panel any more. Cards go on without keys.
    pub fn lose_keyboard(&mut self) {
        (self.panel, self.question) = (None, None);
    }

    /// If a chat waits for a line and nothing else needs the terminal: the work of getting one.
    pub fn start_entry(&mut self, surface: &mut Surface) -> Option<impl FnOnce() -> Option<Key> + use<>> {
        let (look, is_idle) = (self.look(), self.is_idle());
        let (rows, edit) = self.dialogue.as_mut().filter(|_| is_idle)?.start_entry(look)?;
        self.print(rows);
        surface.lend(&std::mem::take(&mut self.scrollback));
        Some(edit)
    }

    /// Ends all that is live, and returns what is yet to be printed.
    pub fn clear(&mut self) -> String {
        std::mem::take(self).scrollback
    }

    /// The room for rows among the scrollback. The last column stays free, so that no row wraps.
    pub fn look(&self) -> Look {
        let (columns, rows) = terminal::size();
        let [width, height] = [columns, rows].map(|size| usize::from(size - 1).max(1));
        Look { width, height, spinner: spinner(self.began.elapsed().as_millis()) }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.scrollback.extend(rows.into_iter().map(|row| terminal::encode(row) + "\n"));
    }

    /// For whole lines that are already safe.
    pub fn print_text(&mut self, text: &str) {
        self.scrollback.push_str(text);
    }

    /// The receiver wakes when the panel closes.
    pub fn open(&mut self, panel: impl Panel + 'static) -> oneshot::Receiver<RunId> {
        let (choice, chosen) = oneshot::channel();
        self.panel = Some(OpenPanel { panel: Box::new(panel), choice });
        chosen
    }

    /// False if it is not the time to draw.
    pub fn draw(&mut self, surface: &mut Surface) -> bool {
        let awaits_user = self.question.is_some() || self.panel.is_some();
        if !awaits_user && self.began.elapsed() < QUIET_START {
            return false;
        }
        self.cards.iter_mut().for_each(Card::catch_up);
        // A background job that needs the user is stopped by taking the terminal, as any program is.
        if !awaits_user && !terminal::is_in_foreground() {
            terminal::write(std::mem::take(&mut self.scrollback).as_bytes());
            return false;
        }
        surface.hold();
        surface.use_mouse(!awaits_user && !self.cards.is_empty() && !self.has_yielded_mouse);
        let look = self.look();
        if let Some(OpenPanel { panel, .. }) = &mut self.panel {
            let alert = self
                .question
                .as_ref()
                .map(|_| row![styled(" ? A question waits behind this panel", WAITING)]);
            let height = look.height + usize::from(alert.is_none());
            let mut rows = panel.draw(Look { height, ..look });
            rows.resize(height, Row::default());
            rows.extend(alert);
            surface.draw_screen(rows);
            return true;
        }
        if self.question.as_mut().is_some_and(Question::is_shown_first_now) {
            surface.discard_typed_keys();
        }
        let rows = self.rows(look, surface.has_keyboard());
        self.live_rows = rows.len();
        surface.draw_rows(&std::mem::take(&mut self.scrollback), rows);
        true
    }

    fn rows(&self, look: Look, has_keyboard: bool) -> Vec<Row> {
        let dialogue = self.dialogue.as_ref();
        let mut rows = dialogue.map(|dialogue| dialogue.upper_rows(look)).unwrap_or_default();
        rows.extend(self.question.iter().flat_map(|question| question.rows(look)));
        let lower = dialogue.map(|dialogue| dialogue.lower_rows(self.is_idle(), look)).unwrap_or_default();
        let way_to_panel = match (dialogue, has_keyboard) {
            (Some(_), _) => "/workflows",
            (None, true) => "tab",
            (None, false) => "`kinflow runs`",
        };
        for card in &self.cards {
            if !rows.is_empty() {
                rows.push(Row::default());
            }
            rows.extend(card.rows(
                way_to_panel,
                Look { height: look.height.saturating_sub(rows.len() + lower.len() + 1), ..look },
            ));
        }
        if has_keyboard && !self.cards.is_empty() {
            let keys = hints(&[("tab", "details"), ("esc", "cancel")], look.width.saturating_sub(3));
            rows.extend(keys.into_iter().map(|keys| joined([row!["   "], keys])));
        }
        rows.into_iter().chain(lower).take(look.height).map(|row| fit(row, look.width)).collect()
    }

    pub fn press(&mut self, key: Key) {
        if let Key::Click(_) | Key::OtherMouse = key {
            let is_on_card = matches!(key, Key::Click(row) if row < self.live_rows);
            return match is_on_card && !self.has_yielded_mouse {
                true => self.open_runs(),
                false => self.has_yielded_mouse = true,
            };
        }
        self.has_yielded_mouse = false;
        if key == Key::Control('c') {
            // In a chat, where the user is in no hurry to leave, it only closes a panel.
            if self.panel.take().is_none() || self.dialogue.is_none() {
                self.cancel();
            }
            return;
        }
        if let Some(mut open) = self.panel.take() {
            match open.panel.press(key) {
                Reaction::Stay => self.panel = Some(open),
                Reaction::Close => {}
                Reaction::Resume(id) => drop(open.choice.send(id)),
            }
            return;
        }
        match key {
            Key::Escape if !self.cards.is_empty() || self.question.is_none() => self.cancel(),
            // Nothing may come between a question and what it is about.
            Key::Tab if self.cards.is_empty() && self.question.is_some() => {}
            Key::Tab if self.cards.is_empty() => {
                let look = self.look();
                let rows = self.dialogue.as_mut().map(|dialogue| dialogue.unfold(look));
                self.print(rows.unwrap_or_default());
            }
            Key::Tab => self.open_runs(),
            Key::Control('o') => self.open_agents(),
            key if self.question.is_some() => self.press_on_question(key),
            key => match self.dialogue.as_mut().and_then(|dialogue| dialogue.type_ahead(key)) {
                Some(Next::OpenRuns) => self.open_runs(),
                Some(Next::OpenAgents) => self.open_agents(),
                _ => {}
            },
        }
    }

    fn press_on_question(&mut self, key: Key) {
        if let Some(answer) = self.question.as_mut().and_then(|question| question.press(key)) {
            let record = self.question.take().map(|question| question.answer(answer));
            self.print(record.into_iter().chain([Row::default()]));
        }
    }

    fn open_runs(&mut self) {
        let on_card = self.cards.last().map(Card::panel);
        if let Some(panel) = on_card.or_else(|| self.dialogue.as_ref().map(Dialogue::runs_panel)) {
            drop(self.open(panel));
        }
    }

    fn open_agents(&mut self) {
        if let Some(panel) = self.dialogue.as_ref().map(Dialogue::agents_panel) {
            drop(self.open(panel));
        }
    }

    fn cancel(&mut self) {
        self.cards.iter().for_each(Card::cancel);
        if let Some(dialogue) = &self.dialogue {
            if !dialogue.cancel() {
                self.press_on_question(Key::Escape);
            }
        } else if self.cards.is_empty() && self.question.is_some() {
            // No run has begun, so whoever asked hears of it as they would without raw mode.
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::INT);
        }
    }
}
