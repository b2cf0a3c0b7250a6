//! All that is live on the terminal, and which part of it a key is for.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::card::Card;
use super::panel::{Panel, Reaction};
use super::question::Question;
use super::rows::{Row, fit, hints, row, styled};
use super::terminal::{self, Key, Surface};
use super::theme::{Look, WAITING, spinner};
use crate::run::RunId;

/// A run that ends sooner never touches the terminal's modes.
const QUIET_START: Duration = Duration::from_millis(50);

pub struct Scene {
    pub cards: Vec<Card>,
    pub question: Option<Question>,
    panel: Option<OpenPanel>,
    /// What is yet to be printed above the live rows.
    scrollback: String,
    /// The user has scrolled or selected, so the mouse is left alone until the next key.
    has_yielded_mouse: bool,
    live_rows: usize,
    began: Instant,
}

struct OpenPanel {
    panel: Box<dyn Panel>,
    /// Dropped when the panel closes, unless the user chose a run to resume.
    choice: oneshot::Sender<RunId>,
}

impl Default for Scene {
    fn default() -> Self {
        let (cards, question, panel, scrollback, has_yielded_mouse, live_rows) = Default::default();
        Self { cards, question, panel, scrollback, has_yielded_mouse, live_rows, began: Instant::now() }
    }
}

impl Scene {
    pub fn is_empty(&self) -> bool {
        self.cards.is_empty() && self.question.is_none() && self.panel.is_none()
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
            let alert = self.question.as_ref().map(|_| row![styled(" ? A question waits behind this panel", WAITING)]);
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
        let mut rows = self.question.as_ref().map(|question| question.rows(look)).unwrap_or_default();
        for card in &self.cards {
            if !rows.is_empty() {
                rows.push(Row::default());
            }
            rows.extend(card.rows(Look { height: look.height.saturating_sub(rows.len() + 1), ..look }));
        }
        if has_keyboard && !self.cards.is_empty() {
            let keys = hints(&[("tab", "details"), ("esc", "cancel")], look.width.saturating_sub(3));
            rows.extend(keys.into_iter().map(|keys| super::rows::joined([row!["   "], keys])));
        }
        rows.into_iter().take(look.height).map(|row| fit(row, look.width)).collect()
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
            self.panel = None;
            return self.cancel();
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
            Key::Escape if !self.cards.is_empty() => self.cancel(),
            Key::Tab => self.open_runs(),
            key => {
                if let Some(is_yes) = self.question.as_mut().and_then(|question| question.press(key)) {
                    let record = self.question.take().map(|question| question.answer(is_yes));
                    self.print(record.into_iter().chain([Row::default()]));
                }
            }
        }
    }

    fn open_runs(&mut self) {
        if let Some(panel) = self.cards.last().map(Card::panel) {
            drop(self.open(panel));
        }
    }

    fn cancel(&mut self) {
        self.cards.iter().for_each(Card::cancel);
        if self.cards.is_empty() && self.question.is_some() {
            // No run has begun, so whoever asked hears of it as they would without raw mode.
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::INT);
        }
    }
}
