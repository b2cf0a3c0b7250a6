//! Draws live rows under the scrollback, or a whole screen.
//!
//! ratatui's inline viewport has a fixed height and asks for the cursor on standard output, which
//! holds a run's result. So live rows are drawn by relative moves alone. Between frames the cursor
//! rests on the first of them, where it stays however a resize rewraps the others.

use std::fmt::Write;
use std::fs::File;
use std::sync::Arc;

use crossterm::style::ContentStyle;
use ratatui::backend::{Backend, CrosstermBackend, IntoCrossterm};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use rustix::termios::{QueueSelector, tcflush};

use super::modes::{self, ERASE_DOWN, MOUSE_OFF, MOUSE_ON, SHOW_CURSOR_AND_UNMARK_PASTES};
use super::{size, write};
use crate::ui::rows::{Row, cleaned};
use crate::ui::theme::PREFERENCES;

/// A frame appears all at once, where the terminal can do that.
const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";
/// A terminal that measures an emoji wider than we do must not make two rows of one.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub struct Surface {
    keyboard: Option<Arc<File>>,
    shown: Shown,
    has_mouse: bool,
}

enum Shown {
    Nothing,
    Rows { codes: String, size: (u16, u16) },
    Screen(Buffer),
}

fn as_preferred(style: Style) -> Style {
    if PREFERENCES.has_color { style } else { Style { fg: None, ..style } }
}

/// A row as text and colour codes.
pub fn encode(row: Row) -> String {
    let mut codes = String::new();
    for span in cleaned(row).spans {
        let style: ContentStyle = as_preferred(span.style).into_crossterm();
        let _ = write!(codes, "{}", style.apply(&span.content));
    }
    codes
}

impl Surface {
    pub fn new(keyboard: Option<File>) -> Self {
        Self { keyboard: keyboard.map(Arc::new), shown: Shown::Nothing, has_mouse: false }
    }

    pub fn has_keyboard(&self) -> bool {
        self.keyboard.is_some()
    }

    /// The keyboard, while its keys arrive one by one.
    pub fn listening_keyboard(&self) -> Option<Arc<File>> {
        self.keyboard.clone().filter(|_| modes::is_held())
    }

    /// Takes the terminal at first, and again after a suspension.
    pub fn hold(&mut self) {
        if !modes::is_held() {
            self.take();
        }
    }

    pub fn take(&mut self) {
        modes::take(self.keyboard.as_deref());
        (self.shown, self.has_mouse) = (Shown::Nothing, false);
    }

    /// For the line editor. Echo stays off, so that no key shows twice. [`Self::take`] ends it.
    pub fn lend(&mut self, scrollback: &str) {
        self.hold();
        self.use_mouse(false);
        self.draw_rows(scrollback, Vec::new());
        write(SHOW_CURSOR_AND_UNMARK_PASTES.as_bytes());
    }

    /// Erases what is live, and leaves the terminal as it was found.
    pub fn release(&mut self) {
        modes::give_back();
    }

    pub fn discard_typed_keys(&self) {
        if let Some(keyboard) = &self.keyboard {
            let _ = tcflush(keyboard, QueueSelector::IFlush);
        }
    }

    pub fn use_mouse(&mut self, is_wanted: bool) {
        let is_wanted = is_wanted && self.has_keyboard() && PREFERENCES.has_mouse;
        if std::mem::replace(&mut self.has_mouse, is_wanted) != is_wanted {
            write(if is_wanted { MOUSE_ON } else { MOUSE_OFF }.as_bytes());
        }
    }

    /// Prints `scrollback` for good, and puts `rows` in place of the live rows.
    pub fn draw_rows(&mut self, scrollback: &str, rows: Vec<Row>) {
        modes::use_alternate_screen(false);
        let rows: Vec<String> = rows.into_iter().map(encode).collect();
        let mut codes = format!("{WRAP_OFF}\x1b[2K{}", rows.join("\r\n\x1b[2K"));
        let _ = match rows.len() {
            0 => write!(codes, "{ERASE_DOWN}{WRAP_ON}"),
            1 => write!(codes, "\x1b[J\r{WRAP_ON}"),
            count => write!(codes, "\x1b[J\r\x1b[{}A{WRAP_ON}", count - 1),
        };
        let size = size();
        let is_shown = matches!(&self.shown, Shown::Rows { codes: old, size: old_size } if *old == codes && *old_size == size);
        if !is_shown || !scrollback.is_empty() {
            let start = if scrollback.is_empty() { "\r" } else { ERASE_DOWN };
            write(format!("{BEGIN_FRAME}{start}{scrollback}{codes}{END_FRAME}").as_bytes());
        }
        self.shown = Shown::Rows { codes, size };
    }

    /// Fills the alternate screen, and sends only the cells that changed.
    pub fn draw_screen(&mut self, rows: Vec<Row>) {
        let (width, height) = size();
        let mut screen = Buffer::empty(Rect::new(0, 0, width, height));
        for (y, mut row) in (0..height).zip(rows.into_iter().map(cleaned)) {
            row.spans.iter_mut().for_each(|span| span.style = as_preferred(span.style));
            screen.set_line(0, y, &row, width);
        }
        let mut codes = Vec::from(format!("{BEGIN_FRAME}{WRAP_OFF}"));
        let before = match std::mem::replace(&mut self.shown, Shown::Nothing) {
            Shown::Screen(before) if before.area == screen.area => before,
            other => {
                if matches!(other, Shown::Rows { .. }) {
                    write(ERASE_DOWN.as_bytes());
                }
                modes::use_alternate_screen(true);
                codes.extend(b"\x1b[2J");
                Buffer::empty(screen.area)
            }
        };
        if before != screen {
            let _ = CrosstermBackend::new(&mut codes).draw(before.diff(&screen).into_iter());
            codes.extend([WRAP_ON, END_FRAME].concat().bytes());
            write(&codes);
        }
        self.shown = Shown::Screen(screen);
    }
}
