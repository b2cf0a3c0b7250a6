//! The views that take the whole screen.

pub mod agents;
mod page;
pub mod pages;
mod runs;
pub mod runs_view;
mod steering;

pub use self::agents::AgentsPanel;
pub use self::page::Page;
pub use self::runs::RunsPanel;
use super::Console;
use super::rows::{Row, hang, hints, joined, row};
use super::terminal::Key;
use super::theme::Look;
use crate::run::{RunId, RunStore};

pub trait Panel: Send {
    /// Brings itself up to date, and returns at most `look.height` rows.
    fn draw(&mut self, look: Look) -> Vec<Row>;

    fn press(&mut self, key: Key) -> Reaction;
}

pub enum Reaction {
    Stay,
    Close,
    Resume(RunId),
}

pub fn can_open_panel() -> bool {
    let console = Console::new(false);
    std::io::IsTerminal::is_terminal(&std::io::stdout()) && console.stage.is_some() && console.can_ask()
}

/// Shows the runs panel until it is closed. Returns the run that the user chose to resume.
pub fn open_panel(store: &RunStore) -> Option<RunId> {
    let stage = Console::new(false).stage?;
    let chosen = stage.update(|scene| scene.open(RunsPanel::new(store.clone()))).blocking_recv();
    stage.update(|_| chosen.ok())
}

/// A place in a list, and the part of the list that is on view.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub index: usize,
    top: usize,
    page: usize,
}

impl Cursor {
    pub fn at(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    pub fn press(&mut self, key: &Key, length: usize) {
        self.index = moved(self.index, key, self.page).unwrap_or(self.index).min(length.saturating_sub(1));
    }

    /// Scrolls as little as it takes to keep the cursor on view.
    pub fn window(&mut self, length: usize, height: usize) -> std::ops::Range<usize> {
        self.page = height;
        self.index = self.index.min(length.saturating_sub(1));
        self.top = self.top.max((self.index + 1).saturating_sub(height)).min(self.index);
        self.top = self.top.min(length.saturating_sub(height));
        self.top..length.min(self.top + height)
    }
}

/// Where a key takes a position, which the caller keeps within its list. None for a key that moves nothing.
fn moved(position: usize, key: &Key, page: usize) -> Option<usize> {
    Some(match key {
        Key::Up | Key::Char('k') => position.saturating_sub(1),
        Key::Down | Key::Char('j') => position.saturating_add(1),
        Key::PageUp | Key::Char('b') => position.saturating_sub(page),
        Key::PageDown | Key::Char(' ') => position.saturating_add(page),
        Key::Home | Key::Char('g') => 0,
        Key::End | Key::Char('G') => usize::MAX,
        _ => return None,
    })
}

/// The last rows of a panel: a message if there is one, and the keys that work now. On a tiny
/// screen they leave half of it to the rest.
pub fn footer(message: Option<Row>, keys: &[(&'static str, &'static str)], look: Look) -> Vec<Row> {
    let width = look.width;
    let message = message.into_iter().flat_map(|message| hang(row![" "], message, width));
    let keys = hints(keys, width.saturating_sub(1)).into_iter().map(|keys| joined([row![" "], keys]));
    message.chain(keys).take(look.height.div_ceil(2)).collect()
}

/// `body`, cut or padded so that `footer` stands at the bottom.
pub fn above_footer(mut body: Vec<Row>, footer: Vec<Row>, height: usize) -> Vec<Row> {
    body.resize(height.saturating_sub(footer.len()), Row::default());
    body.extend(footer);
    body
}
