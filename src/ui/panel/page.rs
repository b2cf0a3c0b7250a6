//! A long text to scroll through.

use std::time::{Duration, Instant};

use super::{above_footer, moved};
use crate::ui::rows::{Row, joined, muted, row, rule};
use crate::ui::terminal::Key;
use crate::ui::theme::Look;

/// How long the rows of something that is still going on are good for.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Page {
    rows: Vec<Row>,
    /// The width that the rows were made for, and when they go stale.
    made: Option<(usize, Option<Instant>)>,
    top: usize,
    height: usize,
}

impl Page {
    /// Makes the rows anew after a resize, and now and then while their subject `is_live`.
    pub fn fill(&mut self, width: usize, is_live: bool, rows: impl FnOnce(usize) -> Vec<Row>) {
        let is_fresh = |(made_for, stale_at): (usize, Option<Instant>)| {
            made_for == width && stale_at.is_none_or(|stale_at| is_live && Instant::now() < stale_at)
        };
        if !self.made.is_some_and(is_fresh) {
            let follows_end = self.top > 0 && self.top == self.last_top();
            self.rows = rows(width.saturating_sub(1));
            self.made = Some((width, is_live.then(|| Instant::now() + FRESH_FOR)));
            if follows_end {
                self.top = usize::MAX;
            }
        }
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }

    /// False for a key that closes the page.
    pub fn press(&mut self, key: &Key) -> bool {
        self.top = moved(self.top, key, self.height).unwrap_or(self.top).min(self.last_top());
        !matches!(key, Key::Escape | Key::Left | Key::Char('q'))
    }

    pub fn draw(&mut self, title: Row, footer: Vec<Row>, look: Look) -> Vec<Row> {
        self.height = look.height.saturating_sub(footer.len() + 2);
        self.top = self.top.min(self.last_top());
        let end = self.rows.len().min(self.top + self.height);
        let mut rows = vec![rule(title, look.width)];
        rows.extend(self.rows[self.top..end].iter().map(|row| joined([row![" "], row.clone()])));
        let place = format!("{}–{end} of {}", end.min(self.top + 1), self.rows.len());
        let footer = std::iter::once(rule(row![muted(place)], look.width)).chain(footer).collect();
        above_footer(rows, footer, look.height)
    }
}
